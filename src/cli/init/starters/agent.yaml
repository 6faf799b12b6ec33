# Pointsman reloads this file when you save it. `pointsman check --live` tries the backends.

backends:
BACKENDS
  # Agents need a long context. Start a local Ollama with OLLAMA_CONTEXT_LENGTH=65536.

routing:
  default: work
  teacher: main               # writes examples for any route that you add with a `description`

routes:
SIDE_ROUTES
  - name: questions           # give it a cheaper backend than `work` to save
    preset: [explain, chitchat]
    backend: small

  - name: work
    preset: code
    sticky: true              # follow-ups stay here, and so does the provider's cache
    backend: main
