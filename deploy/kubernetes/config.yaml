# An edit reaches the pods within about a minute, and they reload it without a restart.
apiVersion: v1
kind: ConfigMap
metadata: {name: pointsman}
data:
  routes.yaml: |
    server:
      api_keys: [{name: client, key: "${API_KEY}", requests_per_minute: 600}]
      admin_key: ${ADMIN_KEY}
      admin_listen: 0.0.0.0:9090
      shared_limits: ${REDIS_URL:-}
      shutdown: {delay: 5s, timeout: 110s}
    store: {uri: "${STORE_URI}"}
    backends:
      large: {url: "https://api.openai.com/v1", model: gpt-4o, api_key: "${OPENAI_API_KEY}"}
      small: {url: "https://api.openai.com/v1", model: gpt-4o-mini, api_key: "${OPENAI_API_KEY}"}
    models:
      gpt-4o: {backend: large}
      gpt-4o-mini: {backend: small}
    routing: {default: chat, other_models: refuse}
    routes:
      - {preset: code, backend: large, fallback: [small]}
      - {name: chat, backend: small}
