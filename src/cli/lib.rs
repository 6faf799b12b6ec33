//! The command line, with one file for each command.

mod audit;
mod check;
mod compare;
mod discover;
mod documents;
mod eval;
mod examples;
mod forget;
mod grade;
mod init;
mod keys;
mod live;
mod offline;
mod output;
mod prices;
mod replay;
mod report;
mod route;
mod serve;
mod test;
mod tune;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, Subcommand};

use pointsman_base::error::Fault;
use pointsman_config::Location;
use pointsman_context::telemetry::{Verbosity, start_logging};
use pointsman_documents::read_for_parent;

const DEFAULT_CONFIG: &str = "routes.yaml";

#[derive(Parser)]
#[command(version, about, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The config file
    #[arg(short, long, global = true, env = "POINTSMAN_CONFIG", default_value = DEFAULT_CONFIG, value_name = "FILE")]
    config: PathBuf,
    /// The store, in place of `store.uri`: a folder, or s3://bucket/prefix
    #[arg(long, global = true, env = "POINTSMAN_STORE", value_name = "URI", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    store: Option<String>,
    /// The address to serve on, in place of `server.listen`
    #[arg(long, global = true, env = "POINTSMAN_LISTEN", value_name = "ADDR", value_parser = pointsman_config::address)]
    listen: Option<SocketAddr>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve,
    /// Write a routes.yaml for the models that this machine has
    Init {
        /// Write it for a coding agent, and print that agent's own settings
        #[arg(long = "for", value_name = "AGENT")]
        agent: Option<init::Agent>,
        /// Write it from this LiteLLM config, and list what does not carry over
        #[arg(long, value_name = "FILE", conflicts_with = "agent")]
        from_litellm: Option<PathBuf>,
    },
    /// Check the config, without network or encoder
    Check {
        /// Also send each backend some small requests, and connect to each tool server
        #[arg(long)]
        live: bool,
        /// Save what passed between the gateway and the backends, without secrets, for a bug report
        #[arg(long, value_name = "FILE", requires = "live")]
        save: Option<PathBuf>,
    },
    /// Explain where one message would go
    Route(route::Options),
    /// Run the config's `tests`
    Test,
    /// Score the routing on labelled cases, or show quality against cost on outcomes
    Eval(eval::Options),
    /// Have the teacher label traffic, show what that would gain, and apply it
    Tune(tune::Options),
    /// Ask several backends the same prompts, and write how well each did
    Grade(grade::Options),
    /// Look the backends' prices and context windows up in a public list
    Prices(prices::Options),
    /// Show what was spent and saved, and how splits and shadows compare
    Report(report::Options),
    /// Decide the recorded requests again under another config, and show what changes
    Replay(replay::Options),
    /// Propose routes for the recorded requests that matched none
    Discover(discover::Options),
    /// Add, list, change, rotate and revoke the keys in the store
    #[command(subcommand)]
    Keys(keys::Command),
    /// Show what admins have changed, and who did it
    Audit(audit::Options),
    /// Erase a key's, a user's or a request's text from the store
    Forget(forget::Options),
    /// List what a knowledge base holds, or show one file as a model gets it
    Documents(documents::Options),
    /// Add, import, list, remove and export learned examples, or have a model write some
    #[command(subcommand)]
    Examples(examples::Command),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Run by the gateway itself, for each PDF and office file
    #[command(hide = true)]
    ReadDocument { extension: String },
}

/// Runs the `pointsman` command with this process's arguments. Call it before starting any thread.
pub fn run() -> ExitCode {
    pointsman_config::supply_variables(pointsman_store::withhold_foreign_variables());
    // The arguments are read twice, because the file that they lead to may set some of them.
    pointsman_config::export_process_settings(&Arguments::parse().config);
    match execute(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(fault) => {
            output::complain(&format!("error: {fault}"));
            ExitCode::FAILURE
        }
    }
}

fn execute(Arguments { command, config, store, listen }: Arguments) -> Result<(), Fault> {
    let _logging = match command {
        // It listens to its libraries' log itself.
        Command::ReadDocument { .. } => None,
        Command::Serve => Some(start_logging(Verbosity::Server)?),
        _ => Some(start_logging(Verbosity::Command)?),
    };
    // Two providers are linked, and rustls will not choose between them.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let location = Location { path: config, listen, store };
    match command {
        Command::Init { from_litellm: Some(file), .. } => init::from_litellm(&location.path, &file),
        Command::Init { agent, .. } => block_on(init::run(&location.path, agent)),
        Command::Check { live: false, .. } => check::run(&location).map(drop),
        Command::Check { live: true, save } => block_on(live::run(&check::run(&location)?, save.as_deref())),
        Command::Schema => output::print_json(&pointsman_config::schema()),
        Command::Completions { shell } => output::print(&completions(shell)),
        Command::ReadDocument { extension } => read_for_parent(&extension).map_err(|error| Fault(error.to_string())),
        Command::Documents(options) => documents::run(&location, options),
        Command::Serve => block_on(serve::run(location)),
        Command::Route(options) => block_on(route::run(&location, options)),
        Command::Examples(command) => block_on(examples::run(&location, command)),
        Command::Grade(options) => block_on(grade::run(&location, options)),
        Command::Prices(options) => block_on(prices::run(&location, options)),
        Command::Report(options) => block_on(report::run(&location, options)),
        Command::Replay(options) => block_on(replay::run(&location, options)),
        Command::Discover(options) => block_on(discover::run(&location, options)),
        Command::Keys(command) => block_on(keys::run(&location, command)),
        Command::Audit(options) => block_on(audit::run(&location, options)),
        Command::Forget(options) => block_on(forget::run(&location, options)),
        Command::Tune(options) => block_on(tune::run(&location, options)),
        Command::Test => block_on(test::run(&location)),
        Command::Eval(options) => block_on(eval::run(&location, options)),
    }
}

fn completions(shell: clap_complete::Shell) -> String {
    let all = Arguments::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let public = clap::Command::new("pointsman").args(all.get_arguments()).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public.version(env!("CARGO_PKG_VERSION")), "pointsman", &mut script);
    String::from_utf8_lossy(&script).into()
}

fn block_on(command: impl Future<Output = Result<(), Fault>>) -> Result<(), Fault> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // LanceDB's query planner recurses deeply.
    runtime.enable_all().thread_stack_size(8 << 20);
    // A thread keeps its free memory until it ends. Background work takes the idle ones in turns, so with a longer time
    // those of a burst would never end.
    runtime.thread_keep_alive(Duration::from_millis(200));
    let runtime = runtime.build().map_err(|error| Fault(format!("cannot start: {error}")))?;
    let result = runtime.block_on(Box::pin(command));
    // LanceDB's tasks panic when the ones that they wait for are cancelled.
    std::panic::set_hook(Box::new(|_| ()));
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}
