#!/bin/sh
# Links against the glibc in $OLD_GLIBC. rustc reads this file's name to learn that it takes a C compiler's options.
# Two things would need a newer one: the system's libgcc_s, which is not shipped, and the packed relocations of src/build.rs.
exec cc -fuse-ld=lld -B"$(rustc --print target-libdir)/../bin/gcc-ld" \
  --sysroot="$OLD_GLIBC" -B"$OLD_GLIBC/usr/lib64" -L"$OLD_GLIBC/lib64" -L"$OLD_GLIBC/usr/lib64" "$@" \
  -Wl,--allow-shlib-undefined,-z,nopack-relative-relocs
