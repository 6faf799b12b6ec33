#!/usr/bin/env bash
# `make test`, `make lint` and the benchmarks. Each installs what it needs under .local.
set -euo pipefail
cd "$(dirname "$0")/.."
. deploy/local/tools.sh
. deploy/local/ollama.sh

# python_environment NAME REQUIREMENTS
python_environment() {
  local folder="$LOCAL/$1"
  if ! cmp -s "$2" "$folder/requirements.txt"; then
    say "Installing the Python packages of $2"
    python3 -m venv --clear "$folder" || { apt_install python3-venv && python3 -m venv --clear "$folder"; }
    "$folder/bin/pip" install --quiet --requirement "$2"
    cp "$2" "$folder/requirements.txt"
  fi
}

node_environment() {
  export NODE_FOLDER="$LOCAL/node-packages"
  have npm || from_conda npm nodejs || fail "the tests need Node.js 20 or later"
  if ! cmp -s tests/node/package.json "$NODE_FOLDER/installed.json"; then
    say "Installing the Node packages of tests/node/package.json"
    mkdir -p "$NODE_FOLDER" && cp tests/node/package.json "$NODE_FOLDER"
    npm install --silent --prefix "$NODE_FOLDER"
    cp tests/node/package.json "$NODE_FOLDER/installed.json"
  fi
}

need() { have "$1" || from_conda "$1" "$2" || fail "the tests need $1. Install it, or install micromamba so that it can be fetched"; }

python_environment python tests/python/requirements.txt
export PATH="$LOCAL/python/bin:$PATH"
need_toolchain

case "${1:-test}" in
  test | python)
    have promtool || from_debian promtool prometheus || fail "the tests need Prometheus and its promtool"
    need weed seaweedfs
    have llama-server || from_conda llama-server 'llama.cpp=9222=cpu*' || fail "the tests need llama-server, of llama.cpp"
    export PATH="$PATH:/usr/sbin"
    have nginx || from_debian nginx nginx || fail "the tests need nginx"
    need valkey-server valkey-server
    need docker-compose docker-compose
    have systemd-analyze || from_debian systemd-analyze systemd || fail "the tests need systemd-analyze"
    have chromium || apt_install --no-install-recommends chromium fonts-dejavu-core || fail "the tests need chromium on the PATH"
    node_environment
    python_environment old-mcp tests/python/requirements-old-mcp.txt
    export OLD_MCP_PYTHON="$LOCAL/old-mcp/bin/python"
    cargo build --locked
    if [ "${1:-test}" = test ]; then
      cargo test --locked
      # The proxy's tests again, with each backend behind TLS and offering HTTP/2.
      TEST_BACKENDS=tls cargo test --locked --test it -- accounts:: backends:: failover:: faults:: outcomes:: requests:: streams::
    fi
    start_ollama || fail "the tests need Ollama. Install it, or install micromamba so that it can be fetched"
    import_tiny_model || fail "cannot set up the tests' model"
    cd tests && OLLAMA_MODEL=$TINY_MODEL pytest -q "${@:2}"
    ;;
  lint)
    cargo fmt --check
    cargo clippy --locked --all-targets -- -D warnings
    ruff format --check --config tests/pyproject.toml .
    ruff check --config tests/pyproject.toml .
    mypy --config-file tests/pyproject.toml
    node_environment
    cp tests/node/eslint.config.mjs "$NODE_FOLDER"
    "$NODE_FOLDER/node_modules/.bin/eslint" --config "$NODE_FOLDER/eslint.config.mjs" src/server/console tests/node
    "$NODE_FOLDER/node_modules/.bin/tsc" --noEmit --strict --allowJs --checkJs --target es2024 --module es2022 src/server/console/main.js
    shellcheck -x .ci/run tests/run.sh deploy/local/*.sh
    ;;
  bench)
    [ -d "${3:-}" ] || fail "name the folder of suites, as in: make bench SUITES=FOLDER. docs/benchmarks.md describes it"
    python_environment peers tests/bench/requirements.txt
    if [ "$2" = overhead ] || [ "$2" = soak ] || [ "$2" = transport ]; then
      export PATH="$PATH:/usr/sbin"
      { have nginx && have wrk; } || apt_install nginx-light wrk || fail "this needs wrk, and nginx with its echo module"
    fi
    if [ "$2" = overhead ]; then python_environment litellm tests/bench/requirements-litellm.txt; fi
    cargo build --locked --release
    export POINTSMAN="${POINTSMAN/%debug\/pointsman/release/pointsman}" LITELLM="$LOCAL/litellm/bin/litellm"
    "$LOCAL/peers/bin/python" "tests/bench/$2.py" "${@:3}"
    ;;
  *) fail "unknown task: $1" ;;
esac
