//! `pointsman eval`.

mod answers;
mod grading;
mod misses;
pub mod text;
mod tradeoff;

use std::path::PathBuf;

use pointsman_base::error::Fault;
use pointsman_config::{Cases, Location, read_cases};
use pointsman_routing::{
    Caller,
    evaluation::{Report, decide_all, suggest},
};
use pointsman_wire::Request;

use super::output::{print, print_json};
use crate::offline;

#[derive(clap::Args)]
pub struct Options {
    /// CSV or JSON Lines, with `text` or `messages`, and a `route`, a `reference` answer or each backend's `scores`
    cases: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Suggest thresholds from half of the cases, and score them on the other half
    #[arg(long)]
    fit: bool,
    /// Also write the misses there, for `pointsman examples import`
    #[arg(long, value_name = "FILE.jsonl")]
    misses: Option<PathBuf>,

    /// For cases with reference answers: where the CSV goes
    #[arg(short, long, value_name = "FILE", default_value = "answers.csv")]
    output: PathBuf,
    /// For cases with reference answers: the backend that scores them [default: that of `routing.judge`]
    #[arg(long, value_name = "BACKEND")]
    judge: Option<String>,
    /// For outcomes: also draw quality against cost
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// For outcomes: the route whose `choose` is measured [default: the one that the file suits]
    #[arg(long)]
    route: Option<String>,
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    // Read first, so that a bad file is reported before the encoder loads.
    let config = location.load().0?;
    let cases = match read_cases(&options.cases, &config)? {
        Cases::Outcomes(_) | Cases::Answers(_) if options.misses.is_some() => {
            return Err(Fault::new("`--misses` needs cases with a `route`"));
        }
        Cases::Outcomes(_) if options.fit || options.judge.is_some() => {
            return Err(Fault::new("`--fit` and `--judge` do not apply to outcomes"));
        }
        Cases::Outcomes(outcomes) => return tradeoff::run(location, config, outcomes, &options).await,
        _ if options.plot.is_some() || options.route.is_some() => {
            return Err(Fault::new("`--plot` and `--route` need outcomes, which have each backend's `scores`"));
        }
        Cases::Answers(questions) => return answers::run(location, &questions, &options).await,
        Cases::Routes(_) if options.judge.is_some() => {
            return Err(Fault::new("`--judge` needs cases with a `reference` answer"));
        }
        Cases::Routes(cases) => cases,
    };
    if let Some(file) = &options.misses {
        misses::check(file, &options.cases)?;
    }
    let gateway = offline::deciding_gateway(location.load().0?).await?;
    let snapshot = gateway.snapshot();
    let caller = Caller::default();
    let decide = async |request: &Request| snapshot.decide(request, &caller, &gateway.internal_context()).await;
    let outcomes = decide_all(&cases, decide).await?;
    if let Some(file) = &options.misses {
        misses::write(file, &outcomes, &snapshot.config)?;
    }
    let mut report = Report::new(&snapshot.config, &outcomes);
    report.fit = options.fit.then(|| suggest(&snapshot.config, &outcomes));
    if options.json { print_json(&report) } else { print(&text::render(&report)) }
}
