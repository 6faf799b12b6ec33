#!/usr/bin/env bash
# `make dist`: one release binary as a wheel, an archive and, where dpkg is, a Debian package.
set -euo pipefail
cd "$(dirname "$0")/../.."
. deploy/local/tools.sh

OUT="${1:-dist}"
GLIBC=2.28

is_at_least() { printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet; }

# Sets `options` so that the binary needs no more than $GLIBC. A symbol's version is bound at the link, so only that
# step needs the old library, and the rest of the build is shared with `make run`.
use_old_glibc() {
  local machine own
  machine=$(uname -m) own=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
  # Not named SYSROOT: aws-lc watches that variable, and all that depends on it would be built again.
  export OLD_GLIBC="$LOCAL/sysroot/$machine-conda-linux-gnu/sysroot"
  [ -d "$OLD_GLIBC" ] || conda_install sysroot "sysroot_linux-${machine/x86_/}=$GLIBC" ||
    fail "cannot fetch glibc $GLIBC to link against. Install micromamba, then try again"
  # From 2.38 on, the headers rename some functions, so the dependencies' C code needs the old ones too.
  if is_at_least "$own" 2.38; then
    export CFLAGS="--sysroot=$OLD_GLIBC" CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/old-glibc"
  fi
  options=(--compatibility "manylinux_${GLIBC/./_}" -- -C "linker=$PWD/deploy/dist/old-glibc-gcc.sh")
}

pack_debian() {
  local root="$work/debian" architecture
  architecture=$(dpkg --print-architecture)
  install -D "$files/pointsman" "$root/usr/bin/pointsman"
  install -Dm644 "$files/completions/pointsman.bash" "$root/usr/share/bash-completion/completions/pointsman"
  install -Dm644 "$files/completions/pointsman.zsh" "$root/usr/share/zsh/vendor-completions/_pointsman"
  install -Dm644 "$files/completions/pointsman.fish" "$root/usr/share/fish/vendor_completions.d/pointsman.fish"
  install -Dm644 LICENSE-MIT "$root/usr/share/doc/pointsman/copyright"
  install -Dt "$root/DEBIAN" deploy/dist/debian/{postinst,prerm}
  mkdir -p "$root/lib/systemd/system" "$root/etc/pointsman"
  sed 's|/usr/local/bin|/usr/bin|' deploy/systemd/pointsman.service >"$root/lib/systemd/system/pointsman.service"
  # With BACKEND_URL set, `init` does not look for this machine's models.
  BACKEND_URL=any "$files/pointsman" init -c "$root/etc/pointsman/routes.yaml" >/dev/null
  echo /etc/pointsman/routes.yaml >"$root/DEBIAN/conffiles"
  sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@GLIBC@/$GLIBC/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" \
    deploy/dist/debian/control >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$OUT/pointsman_${version}_$architecture.deb" >/dev/null
  packed+=("pointsman_${version}_$architecture.deb")
}

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
need_toolchain
python_environment maturin deploy/dist/requirements.txt
options=(--auditwheel check)
[ "$(uname)" != Linux ] || use_old_glibc
"$LOCAL/maturin/bin/maturin" build --release --locked --out "$work" "${options[@]}"

wheel=$(basename "$work"/*.whl)
python3 -m zipfile --extract "$work/$wheel" "$work/wheel"
version=$(cut -d- -f2 <<<"$wheel")
name="pointsman-$version-$(rustc --print host-tuple)"
files="$work/$name"
mkdir -p "$OUT" "$files/completions"
install "$work"/wheel/*.data/scripts/pointsman "$files"
cp README.md LICENSE-* "$files"
for shell in bash zsh fish; do "$files/pointsman" completions "$shell" >"$files/completions/pointsman.$shell"; done

mv "$work/$wheel" "$OUT"
packed=("$wheel" "$name.tar.gz")
tar -czf "$OUT/$name.tar.gz" -C "$work" "$name" &
archiving=$!
if have dpkg-deb; then pack_debian; fi
wait "$archiving"
(cd "$OUT" && shasum -a 256 "${packed[@]}" | tee "$name.sha256")
