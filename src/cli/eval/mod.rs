//! `pointsman eval`.

mod fit;
mod report;
mod text;

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};

use super::output::{print, print_json};
use crate::{
    config::{Case, Location, RouteId, read_cases},
    error::Fault,
    gateway::{Gateway, Snapshot},
    routing::{Caller, Decision, Query},
    telemetry::progress,
};

const CONCURRENCY: usize = 16;

#[derive(clap::Args)]
pub struct Options {
    /// CSV or JSON Lines, with `text` or `messages`, `route` or `routes`, and an optional `tag`
    cases: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Suggest thresholds from half of the cases, and score them on the other half
    #[arg(long)]
    fit: bool,
}

pub struct Outcome<'a> {
    pub case: &'a Case,
    pub decision: Decision,
    /// Sorted. One, unless the request was found to hold several.
    routes: Vec<RouteId>,
    /// The best candidate and its confidence, whether or not it was accepted.
    best: Option<(RouteId, f32)>,
}

impl Outcome<'_> {
    pub fn is_right(&self) -> bool {
        self.routes == self.case.routes
    }
}

pub async fn run(location: &Location, options: Options) -> Result<(), Fault> {
    // Read first, so that a bad file is reported before the encoder loads.
    let cases = read_cases(&options.cases, &location.load().0?)?;
    let snapshot = Gateway::offline(location).await?.snapshot();
    let outcomes = decide_all(&snapshot, &cases).await?;
    let mut report = report::Report::new(&snapshot.config, &outcomes);
    report.fit = options.fit.then(|| fit::suggest(&snapshot.config, &outcomes));
    if options.json { print_json(&report) } else { print(&text::render(&report)) }
}

pub async fn decide_all<'a>(snapshot: &Snapshot, cases: &'a [Case]) -> Result<Vec<Outcome<'a>>, Fault> {
    let (bar, caller) = (progress("deciding", cases.len()), Caller::default());
    let decide = async |case: &'a Case| {
        let mut decision = snapshot.router.decide(Query { request: &case.request, caller: &caller }).await?;
        if decision.degraded {
            return Err(Fault(format!("a case could not be decided: {}", decision.reason)));
        }
        let mut routes: Vec<RouteId> =
            decision.intents.iter().map(|intent| intent.route).chain(decision.route()).collect();
        routes.sort_unstable();
        routes.dedup();
        let best = decision.scores.take().and_then(|scores| scores.candidates(|_| true).next());
        bar.inc(1);
        Ok(Outcome { case, decision, routes, best: best.map(|best| (best.route, best.confidence)) })
    };
    let outcomes = stream::iter(cases).map(decide).buffered(CONCURRENCY).try_collect().await;
    bar.finish_and_clear();
    outcomes
}
