# Questions about a company's policies. A small model tries with a few passages, and a large one reads the
# whole documents only when those are not enough. The company is made up, and its policies and cases are model-written.
#   pointsman eval cases.csv --judge large
backends:
  small: {url: "${BACKEND_URL:-http://localhost:11434/v1}", model: "${BACKEND_MODEL:-llama3.2:3b}"}
  large:
    url: ${LARGE_URL:-https://api.openai.com/v1}
    model: ${LARGE_MODEL:-gpt-4o}
    api_key: ${OPENAI_API_KEY:-}
    context_window: 128000

knowledge:
  policies: {paths: [documents/]}

routes:
  - name: policy
    backend: small
    knowledge: {source: policies, top_k: 2, long_context: large, gate: "${GATE:-answer}"}
