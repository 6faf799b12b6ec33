//! Asks the linker for a smaller binary, where it knows how. Much of what a gateway holds in memory is its own pages.

use std::{env, fs, path::PathBuf, process::Command};

/// Unoptimised generic code repeats itself, and unpacked relocations are 20 MB that every start reads.
const OPTIONS: [&str; 2] = ["-Wl,--icf=all", "-Wl,-z,pack-relative-relocs"];

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    if env::var("TARGET").is_ok_and(|target| target.contains("linux") && env::var("HOST") == Ok(target)) {
        for option in OPTIONS.iter().filter(|option| works(option) == Some(true)) {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
}

/// Whether an empty program links with the option, and then runs.
fn works(option: &str) -> Option<bool> {
    let program = PathBuf::from(env::var_os("OUT_DIR")?).join("empty");
    fs::write(program.with_extension("rs"), "fn main() {}").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.arg(program.with_extension("rs")).arg("-o").arg(&program).arg(format!("-Clink-arg={option}"));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS").ok()?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Some(rustc.output().ok()?.status.success() && Command::new(program).output().ok()?.status.success())
}
