# API_KEY=... ADMIN_KEY=... docker compose up
# The gateway is then on port 8080, and Grafana on 3000.
name: pointsman
services:
  pointsman:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      API_KEY: ${API_KEY:?choose a key for clients}
      ADMIN_KEY: ${ADMIN_KEY:?choose a key for the console}
      MODEL: ${MODEL:-llama3.2:3b}
    ports: ["127.0.0.1:8080:8080"]
    # A folder, because a single mounted file never sees a save by rename.
    volumes: ["./config:/etc/pointsman:ro", "store:/home/nonroot"]
    depends_on: {pull: {condition: service_completed_successfully}}
    stop_grace_period: 45s
    restart: unless-stopped
  ollama:
    image: ollama/ollama
    volumes: ["models:/root/.ollama"]
    healthcheck: {test: [CMD, ollama, list], interval: 5s}
    restart: unless-stopped
  pull:
    image: ollama/ollama
    command: [pull, "${MODEL:-llama3.2:3b}"]
    environment: {OLLAMA_HOST: "ollama:11434"}
    depends_on: {ollama: {condition: service_healthy}}
  prometheus:
    image: prom/prometheus
    volumes: ["../prometheus:/etc/prometheus:ro"]
    secrets: [admin_key]
    restart: unless-stopped
  grafana:
    image: grafana/grafana
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true"}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/pointsman.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/pointsman.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/pointsman.json:ro
    restart: unless-stopped
volumes: {store: {}, models: {}}
secrets: {admin_key: {environment: ADMIN_KEY}}
