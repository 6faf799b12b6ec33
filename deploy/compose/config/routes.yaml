server:
  api_keys: [{name: client, key: "${API_KEY}"}]
  admin_key: ${ADMIN_KEY}
store: {uri: /home/nonroot/store}
backends:
  local: {url: "http://ollama:11434/v1", model: "${MODEL:-llama3.2:3b}", flavor: ollama}
routing: {default: chat, other_models: refuse}
routes:
  - {preset: code, backend: local, params: {temperature: 0.2}}
  - {name: chat, backend: local}
