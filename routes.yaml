# yaml-language-server: $schema=deploy/routes.schema.json
# Pointsman reloads this file when you save it. docs/config.md lists every key.

backends:
  # Any OpenAI-compatible endpoint. `make run` sets these variables.
  main:
    url: ${BACKEND_URL:-http://localhost:11434/v1}
    model: ${BACKEND_MODEL:-llama3.2:3b}
    api_key: ${BACKEND_API_KEY:-}
    flavor: ${BACKEND_FLAVOR:-openai}
  # Add a stronger model, and name it on the routes that deserve it:
  # large: {url: "https://api.openai.com/v1", model: gpt-4o, api_key: "${OPENAI_API_KEY}"}

prompts:
  programmer: You are a careful programmer. Give working code first, then a short explanation.

knowledge:
  manual: {paths: [README.md, "docs/*.md"]}   # or PDF, Word, Excel, PowerPoint, CSV, HTML

routing:
  default: chat                 # for whatever matches no other route

routes:
  - name: chat
    # Open WebUI's own requests for titles, tags and follow-ups, but not a question about a file.
    when: {regex: '^### Task:\s+(Generate|Suggest|Predict|Analyze|Summarize|You are)'}
    backend: main

  - name: code
    preset: code                # built-in examples of this kind of request
    when: {keywords: [traceback, segfault]}   # a rule wins outright
    backend: main
    prompt: programmer
    params: {temperature: 0.2}

  - name: writing
    preset: writing
    backend: main
    params: {temperature: 0.9}

  - name: pointsman
    when: {keywords: [pointsman, routes.yaml]}
    utterances:
      - how do I add a route to this gateway?
      - which metrics does the gateway export?
      - how do I set a fallback backend?
      - why did my request go to the wrong route?
    backend: main
    knowledge: {source: manual, top_k: 4}     # answers from the passages that it finds

  - name: hours
    utterances:                 # a handful of your own examples is enough
      - when are you open?
      - what are your opening hours?
      - are you open on Saturday?
      - what time do you close today?
    reply: We are open from 9 to 5, Monday to Friday.

tests:                          # run them with `pointsman test`
  - {text: "Write a Python function that reverses a string", route: code}
  - {text: "Write a short poem about the sea", route: writing}
  - {text: "Until when are you open tonight?", route: hours}
  - {text: "How do I give a route a fallback backend?", route: pointsman}
  - {text: "What is the capital of Peru?", route: chat}
