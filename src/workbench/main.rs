//! Tools for those who work on Pointsman. They are no part of the shipped binary, and need no store.

mod trials;
mod vectors;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Write the default encoder's vectors of the built-in texts. `make vectors` runs this
    PackVectors { file: PathBuf },
    /// Score labelled cases under each line of constants on standard input. `make bench-constants` runs this
    TryConstants { config: PathBuf, cases: PathBuf, labels: Option<PathBuf> },
}

#[tokio::main]
async fn main() -> ExitCode {
    // Two providers are linked, and rustls will not choose between them.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let outcome = match Command::parse() {
        Command::PackVectors { file } => vectors::run(&file).await,
        Command::TryConstants { config, cases, labels } => trials::run(config, &cases, labels.as_deref()).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(fault) => {
            eprintln!("error: {fault}");
            ExitCode::FAILURE
        }
    }
}
