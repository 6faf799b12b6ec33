# Pointsman reloads this file when you save it. `pointsman check --live` tries the backends.

backends:
BACKENDS
  # Another is one line, such as: large: {provider: anthropic, model: claude-sonnet-5-5}

prompts:
  programmer: You are a careful programmer. Give working code first, then a short explanation.

routing:
  default: chat               # for whatever matches no other route
  teacher: STRONG             # writes examples for your own routes, once. Remove this line to do without

routes:
  - name: code
    preset: code              # built-in examples of this kind of request
    backend: STRONG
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
    backend: CHEAP

tests:                        # run them with `pointsman test`
  - {text: "why does my Python loop never end?", route: code}
  - {text: "until when are you open tonight?", route: hours}
  - {text: "what is the capital of Peru?", route: chat}
