# shellcheck shell=bash
# Finds or installs the programs that building and testing need. Sourced from the top of the checkout.

LOCAL="${POINTSMAN_LOCAL:-$PWD/.local}"
export POINTSMAN="${CARGO_TARGET_DIR:-$PWD/target}/release/pointsman"
mkdir -p "$LOCAL"

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else have sudo && sudo "$@"; fi
}

apt_install() {
  have apt-get || return 1
  as_root apt-get install -y -qq "$@" >/dev/null 2>&1 ||
    { as_root apt-get update -qq && as_root apt-get install -y -qq "$@" >/dev/null; }
}

# conda_install NAME PACKAGES: into a folder of its own under $LOCAL.
conda_install() {
  local prefix="$LOCAL/$1" manager
  for manager in micromamba mamba conda; do
    have "$manager" || continue
    say "Installing $1 from conda-forge into $prefix, with $manager"
    rm -rf "$prefix"
    "$manager" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >/dev/null && return
  done
  return 1
}

# from_conda PROGRAM PACKAGE: puts PROGRAM on the PATH.
from_conda() {
  local prefix="$LOCAL/$1"
  [ -x "$prefix/bin/$1" ] || conda_install "$1" "$2" || true
  [ -x "$prefix/bin/$1" ] && export PATH="$PATH:$prefix/bin"
}

# from_debian PROGRAM PACKAGE: the same from a Debian package, unpacked and not installed, so that no service starts.
from_debian() {
  local prefix="$LOCAL/debian"
  is_unpacked() { [ -x "$prefix/usr/bin/$1" ] || [ -x "$prefix/usr/sbin/$1" ]; }
  if ! is_unpacked "$1" && have apt-get; then
    say "Unpacking $2 from the system's packages into $prefix"
    mkdir -p "$prefix"
    (cd "$prefix" && { apt-get download -qq "$2" || { as_root apt-get update -qq && apt-get download -qq "$2"; }; } &&
      dpkg --extract "$2"_*.deb . && rm "$2"_*.deb) || true
  fi
  is_unpacked "$1" && export PATH="$PATH:$prefix/usr/bin:$prefix/usr/sbin"
}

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

need_protoc() {
  [ -n "${PROTOC:-}" ] && return
  # LanceDB's build also needs protoc's own .proto files, which Debian packages apart.
  has_protoc() { have protoc && protoc -o /dev/null google/protobuf/empty.proto 2>/dev/null; }
  has_protoc && return
  if [ ! -x "$LOCAL/protoc/bin/protoc" ]; then
    say "protoc is missing, and LanceDB needs it to build. Installing it"
    apt_install protobuf-compiler libprotobuf-dev ||
      { have dnf && as_root dnf install -y protobuf-compiler protobuf-devel; } ||
      { have pacman && as_root pacman -S --noconfirm protobuf; } ||
      { have brew && brew install protobuf; } || true
    has_protoc && return
  fi
  from_conda protoc libprotobuf || fail "cannot install protoc. Install it with its include files, then try again"
  export PROTOC="$LOCAL/protoc/bin/protoc"
}

need_toolchain() {
  have cargo || fail "Rust is missing. Install it from https://rustup.rs, then try again"
  need_protoc
  [ -x "$POINTSMAN" ] || say "The first build takes about 30 minutes on 2 cores"
}
