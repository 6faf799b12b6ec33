#!/usr/bin/env bash
# `make test`, `make lint` and the benchmarks. Each installs what it needs under .local.
set -euo pipefail
cd "$(dirname "$0")/.."
. deploy/local/tools.sh
. deploy/local/ollama.sh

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

# The programs that write the tests' documents.
need_producers() {
  have chromium || apt_install --no-install-recommends chromium fonts-dejavu-core || fail "the tests need chromium on the PATH"
  { have soffice && have pdflatex; } ||
    apt_install --no-install-recommends libreoffice-{writer,calc,impress} texlive-latex-base fonts-noto-core fonts-wqy-microhei ||
    fail "the tests need LibreOffice, pdfTeX, and fonts for Arabic, Hebrew, Chinese and Japanese"
}

# Optimising the tests themselves would take far longer than they do.
unit_tests() {
  local name own options=()
  while read -r name; do
    own="profile.release.package.$name"
    options+=(--config "$own.opt-level=0" --config "$own.overflow-checks=true")
  done < <(sed -n 's/^name = "\(pointsman.*\)"/\1/p' Cargo.lock)
  cargo test --locked --release --workspace --lib "${options[@]}"
}

build_integration_tests() {
  it=$(cargo rustc --locked --release --test it --message-format json-render-diagnostics -- -C opt-level=0 |
    sed -n 's|.*"executable":"\([^"]*/it-[^"]*\)".*|\1|p')
}

# These wait for every built-in text to be embedded anew, and the encoder gives way to any other program.
NEED_IDLE_CORES=(encoders::a_swapped_encoder learning::an_example_changes_routing)

integration_tests() {
  "$it" "${NEED_IDLE_CORES[@]/#/--skip=}" || return
  # The proxy's tests again, with each backend behind TLS and offering HTTP/2.
  TEST_BACKENDS=tls "$it" accounts:: backends:: failover:: faults:: outcomes:: requests:: streams::
}

# The tests often leave a core idle, in which Clippy can do its work. `make lint` gives its verdict.
# It holds Cargo's lock for long, so it must start after the tests' last build.
start_clippy() {
  if [ -n "${CLIPPY_BESIDE_TESTS:-}" ]; then
    nice -n 19 cargo clippy --locked --release --workspace --all-features --all-targets -- -D warnings >/dev/null 2>&1 &
  fi
}

# The Python tests that mostly wait run beside all the others.
all_tests() {
  local beside=(python/test_{clouds,keys,live_checks,matrix,mcp_restarts,mending,replicas,silences,stand_ins,store,store_faults,store_upkeep,agent_sessions}.py)
  local running status=0
  "$it" "${NEED_IDLE_CORES[@]}"
  (cd tests && pytest -q "${beside[@]}" >"$LOCAL/beside.log" 2>&1) &
  running=$!
  unit_tests && start_clippy && integration_tests && (cd tests && pytest -q "${beside[@]/#/--ignore=}") || status=$?
  wait "$running" || status=$?
  cat "$LOCAL/beside.log"
  return "$status"
}

task=${1:-test}
export PATH="$LOCAL/python/bin:$PATH"
need_toolchain

case "$task" in
  test | python)
    # The downloads run beside the build, which takes far longer.
    cargo build --locked --release &
    building=$!
    python_environment python tests/python/requirements.txt
    have promtool || from_debian promtool prometheus || fail "the tests need Prometheus and its promtool"
    need weed seaweedfs
    have llama-server || from_conda llama-server 'llama.cpp=9222=cpu*' || fail "the tests need llama-server, of llama.cpp"
    export PATH="$PATH:/usr/sbin"
    have nginx || from_debian nginx nginx || fail "the tests need nginx"
    need valkey-server valkey-server
    need docker-compose docker-compose
    have systemd-analyze || from_debian systemd-analyze systemd || fail "the tests need systemd-analyze"
    need_producers
    node_environment
    python_environment old-mcp tests/python/requirements-old-mcp.txt
    export OLD_MCP_PYTHON="$LOCAL/old-mcp/bin/python"
    start_ollama || fail "the tests need Ollama. Install it, or install micromamba so that it can be fetched"
    import_tiny_model || fail "cannot set up the tests' model"
    wait "$building"
    if [ "$task" = test ]; then build_integration_tests; fi
    export DIST="$LOCAL/dist"
    rm -rf "$DIST" && bash deploy/dist/build.sh "$DIST"
    export OLLAMA_MODEL=$TINY_MODEL
    if [ "$task" = test ]; then all_tests; else cd tests && pytest -q "${@:2}"; fi
    ;;
  lint)
    python_environment python tests/python/requirements.txt
    cargo fmt --all --check
    cargo clippy --locked --release --workspace --all-features --all-targets -- -D warnings
    ruff format --check --config tests/pyproject.toml .
    ruff check --config tests/pyproject.toml .
    mypy --config-file tests/pyproject.toml
    node_environment
    cp tests/node/eslint.config.mjs "$NODE_FOLDER"
    "$NODE_FOLDER/node_modules/.bin/eslint" --config "$NODE_FOLDER/eslint.config.mjs" src/server/console tests/node
    "$NODE_FOLDER/node_modules/.bin/tsc" --noEmit --strict --allowJs --checkJs --target es2024 --module es2022 src/server/console/main.js
    shellcheck -x .ci/run tests/{run,kernels}.sh deploy/{local,dist}/*.sh deploy/dist/debian/p*
    need actionlint actionlint
    actionlint .github/workflows/*.yml
    ;;
  bench)
    [ -d "${3:-}" ] || fail "name the folder of suites, as in: make bench SUITES=FOLDER. docs/benchmarks.md describes it"
    python_environment peers tests/bench/requirements.txt
    if [[ "$2" =~ ^(decisions|overhead|client|paths|conversations|soak|store|ledger|cache|replay|discover|shadow|people)$ ]]; then
      export PATH="$PATH:/usr/sbin"
      { have nginx && have wrk; } || apt_install nginx-light wrk || fail "this needs wrk, and nginx with its echo module"
    fi
    if [[ "$2" =~ ^(pdfs|documents)$ ]]; then need_producers; fi
    if [[ "$2" =~ ^(store|people)$ ]]; then need weed seaweedfs; fi
    if [ "$2" = contains ]; then node_environment; fi
    if [[ "$2" =~ ^(drop_in|people)$ ]]; then need_producers && python_environment open-webui tests/bench/requirements-open-webui.txt; fi
    if [[ "$2" =~ ^(overhead|drop_in)$ ]]; then python_environment litellm tests/bench/requirements-litellm.txt; fi
    if [ "$2" = paths ]; then python_environment smg tests/bench/requirements-smg.txt; fi
    build=(cargo build --locked --release)
    if [ "$2" = client ]; then build+=(--features hyper-client); fi
    if [ "$2" = constants ]; then build+=(--workspace); fi
    "${build[@]}"
    export LITELLM="$LOCAL/litellm/bin/litellm" SMG="$LOCAL/smg/bin/smg" OPEN_WEBUI="$LOCAL/open-webui/bin/open-webui"
    PYTHONPATH=tests/python "$LOCAL/peers/bin/python" "tests/bench/$2.py" "${@:3}"
    ;;
  *) fail "unknown task: $1" ;;
esac
