# Pointsman reloads this file when you save it. `pointsman check` validates it.

backends:
  # Any OpenAI-compatible endpoint. By default, a local Ollama: run `ollama pull llama3.2:3b`.
  main:
    url: ${BACKEND_URL:-http://localhost:11434/v1}
    model: ${BACKEND_MODEL:-llama3.2:3b}
    api_key: ${BACKEND_API_KEY:-}
  # large: {url: "https://api.openai.com/v1", model: gpt-4o, api_key: "${OPENAI_API_KEY}"}

prompts:
  programmer: You are a careful programmer. Give working code first, then a short explanation.

routing:
  default: chat               # for whatever matches no other route

routes:
  - name: code
    preset: code              # built-in examples of this kind of request
    backend: main
    prompt: programmer
    params: {temperature: 0.2}

  - name: hours
    utterances:               # a handful of your own examples is enough
      - when are you open?
      - what are your opening hours?
      - are you open on Saturday?
      - what time do you close today?
    reply: We are open from 9 to 5, Monday to Friday.

  - name: chat
    backend: main

tests:                        # run them with `pointsman test`
  - {text: "why does my Python loop never end?", route: code}
  - {text: "until when are you open tonight?", route: hours}
  - {text: "what is the capital of Peru?", route: chat}
