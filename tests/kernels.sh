#!/usr/bin/env bash
# `make test-kernels`: the BERT engine's tests on emulated CPUs, for the kernels that this one may lack.
# It needs Debian on x86-64, and micromamba or conda.
set -euo pipefail
cd "$(dirname "$0")/.."
. deploy/local/tools.sh

export CARGO_TARGET_DIR="$LOCAL/kernels/target"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# build_tests TARGET: prints the path of a static program.
build_tests() {
  RUSTFLAGS="-C target-feature=+crt-static" cargo test --locked --release --no-run --package pointsman-bert \
    --target "$1" --message-format json-render-diagnostics | sed -n 's|.*"executable":"\([^"]*\)".*|\1|p'
}

# expect_passed INSTRUCTIONS LOG: the log says that they were tested, and gives the tests' exit code as Linux does.
expect_passed() {
  if ! grep -q "the bits are right with $1" "$2" || ! grep -q "exitcode=0x00000000" "$2"; then
    cat "$2"
    fail "the tests did not pass with $1"
  fi
  say "The tests pass with $1"
}

under_qemu() {
  local tests
  { have qemu-aarch64 && have aarch64-linux-gnu-gcc; } ||
    apt_install --no-install-recommends qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  # Arm's standard library comes with a compiler of its own version.
  [ -x "$LOCAL/rust-arm/bin/cargo" ] || conda_install rust-arm rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
  tests=$(PATH="$LOCAL/rust-arm/bin:$PATH" CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    build_tests aarch64-unknown-linux-gnu)
  env -i HOME="$scratch" "$(command -v qemu-aarch64)" -cpu neoverse-n1 "$tests" --nocapture >"$scratch/arm.log" &&
    echo exitcode=0x00000000 >>"$scratch/arm.log"
  expect_passed arm-dot "$scratch/arm.log"
}

# QEMU has no AVX-512. Bochs has, and emulates a whole machine, so it boots a Linux whose only program is the tests.
under_bochs() {
  local linux="$LOCAL/kernels/linux" disc="$scratch/disc" package
  { have bochs && have xorriso && have cpio && [ -d /usr/lib/ISOLINUX ]; } ||
    apt_install --no-install-recommends bochs bochs-term bochsbios vgabios xorriso cpio isolinux syslinux-common
  if [ ! -d "$linux" ]; then
    package=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/ *Depends: //p')
    (cd "$scratch" && apt-get download -qq "$package" && dpkg --extract ./*.deb "$linux")
  fi
  mkdir "$disc"
  cp "$(build_tests x86_64-unknown-linux-gnu)" "$scratch/init"
  (cd "$scratch" && echo init | cpio --quiet --create --format newc >"$disc/initrd")
  cp "$linux"/boot/vmlinuz-* "$disc/linux"
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$disc"
  # Linux is kept from CPU features that the tests do not need. It restarts by a triple fault, which ends Bochs.
  echo "default linux initrd=initrd console=ttyS0 quiet clearcpuid=xsaves,xsavec,fsrm,pku panic=-1 reboot=t -- --nocapture" \
    >"$disc/isolinux.cfg"
  xorriso -as mkisofs -quiet -o "$scratch/disc.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table "$disc"
  cat >"$scratch/bochsrc" <<EOF
cpu: model=corei7_icelake_u, ips=200000000, reset_on_triple_fault=0
memory: guest=512, host=512
ata0-master: type=cdrom, path=$scratch/disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=$scratch/x86.log
display_library: term
sound: driver=dummy
panic: action=fatal
EOF
  # Debian's build starts in its debugger. The machine stops when the tests end, because they are its first process.
  printf 'continue\nquit\n' |
    env -i HOME="$scratch" TERM=vt100 timeout 300 "$(command -v bochs)" -q -f "$scratch/bochsrc" >"$scratch/bochs.log" 2>&1 || true
  [ -s "$scratch/x86.log" ] || fail "Bochs did not boot: $(tail "$scratch/bochs.log")"
  expect_passed avx512-vnni "$scratch/x86.log"
}

under_qemu
under_bochs
