#!/usr/bin/env bash
# `make run`: builds the gateway, finds a model for it, and serves routes.yaml.
set -euo pipefail
cd "$(dirname "$0")/../.."
. deploy/local/tools.sh
. deploy/local/ollama.sh

CAPABLE_MODEL=llama3.2:3b

installed_chat_model() {
  curl --silent --noproxy '*' "$OLLAMA_URL/api/tags" | grep -o '"name":"[^"]*"' | cut -d'"' -f4 |
    grep -viE "embed|minilm|bge-|$TINY_MODEL" | head -n 1
}

pull_capable_model() {
  have ollama && curl --silent --output /dev/null --max-time 5 https://registry.ollama.ai/v2/ &&
    say "Pulling $CAPABLE_MODEL (2 GB)" && at_ollama pull "$CAPABLE_MODEL"
}

use_ollama() {
  local model="${BACKEND_MODEL:-$(installed_chat_model)}"
  if [ -z "$model" ]; then
    if pull_capable_model; then
      model=$CAPABLE_MODEL
    else
      have ollama && import_tiny_model || return 1
      model=$TINY_MODEL
      say "Ollama's library cannot be reached, so the model is a tiny one. Expect poor answers"
    fi
  fi
  export BACKEND_URL="$OLLAMA_URL/v1" BACKEND_MODEL="$model" BACKEND_FLAVOR=ollama
  say "Model: $model, on $1 at $OLLAMA_URL"
}

choose_model() {
  if [ -n "${BACKEND_URL:-}" ]; then
    say "Model: ${BACKEND_MODEL:-$CAPABLE_MODEL (set BACKEND_MODEL for another)}, at the endpoint in BACKEND_URL"
    return
  fi
  OLLAMA_URL="${OLLAMA_HOST:-127.0.0.1:11434}"
  [[ $OLLAMA_URL == *://* || $OLLAMA_URL =~ :[0-9]+$ ]] || OLLAMA_URL="$OLLAMA_URL:11434"
  [[ $OLLAMA_URL == *://* ]] || OLLAMA_URL="http://$OLLAMA_URL"
  ollama_answers "$OLLAMA_URL" && use_ollama "the running Ollama" && return
  start_ollama && use_ollama "a private Ollama in $LOCAL" && return
  say "No model could be set up, so only fixed replies and /v1/route will work."
  say "To attach one, install Ollama, or run: BACKEND_URL=https://api.openai.com/v1 BACKEND_MODEL=gpt-4o-mini BACKEND_API_KEY=... make run"
}

need_toolchain
cargo build --locked --release
choose_model
"$POINTSMAN" serve
