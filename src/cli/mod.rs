//! The command line, with one file for each command.

mod check;
mod eval;
mod examples;
mod init;
mod live;
mod output;
mod route;
mod serve;
mod test;
mod vectors;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use clap::{Parser, Subcommand};

use crate::{
    config::{self, Location},
    error::Fault,
    knowledge::read_pdf_for_parent,
    telemetry::{Verbosity, start_logging},
};

#[derive(Parser)]
#[command(version, about, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The config file
    #[arg(short, long, global = true, env = "POINTSMAN_CONFIG", default_value = "routes.yaml", value_name = "FILE")]
    config: PathBuf,
    /// The store, in place of `store.uri`: a folder, or s3://bucket/prefix
    #[arg(long, global = true, env = "POINTSMAN_STORE", value_name = "URI", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    store: Option<String>,
    /// The address to serve on, in place of `server.listen`
    #[arg(long, global = true, env = "POINTSMAN_LISTEN", value_name = "ADDR", value_parser = config::address)]
    listen: Option<SocketAddr>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve,
    /// Write a starter routes.yaml
    Init {
        /// Write it for a coding agent, and print that agent's own settings
        #[arg(long = "for", value_name = "AGENT")]
        agent: Option<init::Agent>,
    },
    /// Check the config, without network or encoder
    Check {
        /// Also send each backend a few tiny requests, and connect to each tool server
        #[arg(long)]
        live: bool,
    },
    /// Explain where one message would go
    Route(route::Options),
    /// Run the config's `tests`
    Test,
    /// Score the routing on labelled cases
    Eval(eval::Options),
    /// Add, list, remove, export and suggest learned examples
    #[command(subcommand)]
    Examples(examples::Command),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Run by the gateway itself, for each PDF
    #[command(hide = true)]
    ReadPdf,
    /// Run by `make vectors`
    #[command(hide = true)]
    PackVectors { file: PathBuf },
}

/// Runs the `pointsman` command with this process's arguments. Call it before starting any thread.
pub fn run() -> ExitCode {
    config::supply_variables(crate::store::withhold_foreign_variables());
    match execute(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(fault) => {
            output::complain(&format!("error: {fault}"));
            ExitCode::FAILURE
        }
    }
}

fn execute(Arguments { command, config, store, listen }: Arguments) -> Result<(), Fault> {
    let _logging =
        start_logging(if matches!(command, Command::Serve) { Verbosity::Server } else { Verbosity::Command })?;
    // Two providers are linked, and rustls will not choose between them.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let location = Location { path: config, listen, store };
    match command {
        Command::Init { agent } => init::run(&location.path, agent),
        Command::Check { live: false } => check::run(&location).map(drop),
        Command::Check { live: true } => block_on(live::run(&check::run(&location)?)),
        Command::Schema => output::print_json(&config::schema()),
        Command::ReadPdf => read_pdf_for_parent().map_err(|error| Fault(error.to_string())),
        Command::PackVectors { file } => block_on(vectors::run(&file)),
        Command::Serve => block_on(serve::run(location)),
        Command::Route(options) => block_on(route::run(&location, options)),
        Command::Examples(command) => block_on(examples::run(&location, command)),
        Command::Test => block_on(test::run(&location)),
        Command::Eval(options) => block_on(eval::run(&location, options)),
    }
}

fn block_on(command: impl Future<Output = Result<(), Fault>>) -> Result<(), Fault> {
    // LanceDB's query planner recurses deeply.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build();
    let runtime = runtime.map_err(|error| Fault(format!("cannot start: {error}")))?;
    let result = runtime.block_on(Box::pin(command));
    // LanceDB's tasks panic when the ones that they wait for are cancelled.
    std::panic::set_hook(Box::new(|_| ()));
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}
