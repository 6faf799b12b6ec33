# Pointsman reloads this file when you save it. `pointsman check --live` tries the backends.

backends:
  # By default, a local Ollama. Agents need a long context: start it with OLLAMA_CONTEXT_LENGTH=65536.
  main:
    url: ${BACKEND_URL:-http://localhost:11434/v1}
    model: ${BACKEND_MODEL:-qwen3-coder:30b}
    api_key: ${BACKEND_API_KEY:-}
  small:
    url: ${BACKEND_URL:-http://localhost:11434/v1}
    model: ${BACKEND_MODEL:-qwen3-coder:30b}
    api_key: ${BACKEND_API_KEY:-}
  # A hosted model is one line, such as: main: {provider: anthropic, model: claude-sonnet-4-5}

routing:
  default: work

routes:
SIDE_ROUTES
  - name: questions           # give it a cheaper backend than `work` to save
    preset: [explain, chitchat]
    backend: small

  - name: work
    preset: code
    sticky: true              # follow-ups stay here, and so does the provider's cache
    backend: main
