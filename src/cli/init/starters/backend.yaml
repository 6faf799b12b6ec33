  NAME:
    url: ${BACKEND_URL:-http://localhost:11434/v1}
    model: ${BACKEND_MODEL:-DEFAULT}
    api_key: ${BACKEND_API_KEY:-}
