//! `pointsman eval`.

mod answers;
mod fit;
mod grading;
mod report;
mod share;
mod text;
mod tradeoff;
mod trials;

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};

use pointsman_base::error::Fault;
use pointsman_config::{Case, Cases, Location, RouteId, read_cases};
use pointsman_context::telemetry::progress;
use pointsman_engine::gateway::Gateway;
use pointsman_routing::{Caller, Decision};

use super::output::{print, print_json};
use crate::offline;

const CONCURRENCY: usize = 16;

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
    /// For `make bench-constants`
    #[arg(long, hide = true)]
    trials: bool,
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

pub struct CaseResult<'a> {
    pub case: &'a Case,
    pub decision: Decision,
    /// Sorted. One, unless the request was found to hold several.
    routes: Vec<RouteId>,
    /// The best candidate and its confidence, whether or not it was accepted.
    best: Option<(RouteId, f32)>,
}

impl CaseResult<'_> {
    pub fn is_right(&self) -> bool {
        self.routes == self.case.routes
    }
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    // Read first, so that a bad file is reported before the encoder loads.
    let config = location.load().0?;
    let cases = match read_cases(&options.cases, &config)? {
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
    let gateway = offline::gateway(location.load().0?).await?;
    if options.trials {
        return trials::run(&gateway, &cases).await;
    }
    let snapshot = gateway.snapshot();
    let outcomes = decide_all(&gateway, &cases).await?;
    let mut report = report::Report::new(&snapshot.config, &outcomes);
    report.fit = options.fit.then(|| fit::suggest(&snapshot.config, &outcomes));
    if options.json { print_json(&report) } else { print(&text::render(&report)) }
}

pub async fn decide_all<'a>(gateway: &Gateway, cases: &'a [Case]) -> Result<Vec<CaseResult<'a>>, Fault> {
    let bar = progress("deciding", cases.len());
    let caller = Caller::default();
    let snapshot = gateway.snapshot();
    let decide = async |case: &'a Case| {
        let mut decision = snapshot.decide(&case.request, &caller, &gateway.trace()).await?;
        if decision.degraded {
            return Err(Fault(format!("a case could not be decided: {}", decision.reason)));
        }
        let routes = decision.routes();
        let best = decision.scores.take().and_then(|scores| scores.candidates(|_| true).next());
        bar.inc(1);
        Ok(CaseResult { case, decision, routes, best: best.map(|best| (best.route, best.confidence)) })
    };
    let outcomes = stream::iter(cases).map(decide).buffered(CONCURRENCY).try_collect().await;
    bar.finish_and_clear();
    outcomes
}
