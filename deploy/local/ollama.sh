# shellcheck shell=bash
# A private Ollama under $LOCAL, which ends with the script that started it. Sourced after tools.sh.

TINY_SOURCE=HuggingFaceTB/SmolLM2-135M-Instruct
TINY_MODEL=smollm2-135m

ollama_answers() { curl --silent --fail --max-time 2 --noproxy '*' "$1/api/version" >/dev/null; }

# Sets OLLAMA_URL.
start_ollama() {
  local build='ollama'
  [ "$(uname)" = Linux ] && ! have nvidia-smi && build='ollama=*=cpu*'
  have ollama || from_conda ollama "$build" || { have brew && brew install ollama; } || return 1
  local log="$LOCAL/ollama.$$.log" address=''
  HOME="$LOCAL" OLLAMA_MODELS="$LOCAL/models" OLLAMA_HOST=127.0.0.1:0 OLLAMA_CONTEXT_LENGTH=8192 ollama serve >"$log" 2>&1 &
  # shellcheck disable=SC2064
  trap "kill $! 2>/dev/null; rm -f $(printf %q "$log")" EXIT
  for _ in $(seq 300); do
    address=$(sed -n 's/.*Listening on \(127\.0\.0\.1:[0-9]*\).*/\1/p' "$log")
    [ -n "$address" ] && ollama_answers "http://$address" && export OLLAMA_URL="http://$address" && return
    sleep 0.2
  done
  tail -n 5 "$log" >&2
  return 1
}

at_ollama() { HOME="$LOCAL" OLLAMA_HOST="$OLLAMA_URL" ollama "$@"; }

# Needs only Hugging Face. The model is large enough to show the protocol, and too small to be right.
import_tiny_model() {
  at_ollama show "$TINY_MODEL" >/dev/null 2>&1 && return
  say "Downloading $TINY_SOURCE (270 MB)"
  local folder="$LOCAL/import" file
  mkdir -p "$folder/model"
  for file in config.json generation_config.json special_tokens_map.json tokenizer.json tokenizer_config.json model.safetensors; do
    curl --fail --location --silent --show-error --retry 3 --connect-timeout 10 --output "$folder/model/$file" \
      "${HF_ENDPOINT:-https://huggingface.co}/$TINY_SOURCE/resolve/main/$file" || return 1
  done
  # Left alone, this model can run on for thousands of tokens.
  printf 'FROM ./model\nPARAMETER num_predict 256\n' >"$folder/Modelfile"
  (cd "$folder" && at_ollama create "$TINY_MODEL" -f Modelfile >create.log 2>&1) || { tail -n 3 "$folder/create.log" >&2; return 1; }
  rm -rf "$folder"
}
