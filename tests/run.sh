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

need() { have "$1" || from_conda "$1" "$2" || fail "the tests need $1. Install it, or install micromamba so that it can be fetched"; }

python_environment python tests/python/requirements.txt
export PATH="$LOCAL/python/bin:$PATH"
need_toolchain

case "${1:-test}" in
  test | python)
    have promtool || from_debian promtool prometheus || fail "the tests need Prometheus and its promtool"
    need weed seaweedfs
    need valkey-server valkey-server
    need docker-compose docker-compose
    have systemd-analyze || from_debian systemd-analyze systemd || fail "the tests need systemd-analyze"
    python_environment old-mcp tests/python/requirements-old-mcp.txt
    export OLD_MCP_PYTHON="$LOCAL/old-mcp/bin/python"
    cargo build --locked
    if [ "${1:-test}" = test ]; then cargo test --locked; fi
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
    shellcheck -x .ci/run tests/run.sh deploy/local/*.sh
    ;;
  bench)
    python_environment peers tests/bench/requirements.txt
    cargo build --locked
    "$LOCAL/peers/bin/python" "tests/bench/$2.py" "${@:3}"
    ;;
  *) fail "unknown task: $1" ;;
esac
