//! How right a router is on labelled cases.

mod fit;
mod report;
mod share;

use futures::{StreamExt, TryStreamExt, stream};

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::{Case, RouteId};
use pointsman_context::telemetry::progress;
use pointsman_wire::Request;

use crate::Decision;
pub use fit::suggest;
pub use report::Report;
pub use share::Share;

const CONCURRENCY: usize = 16;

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

pub async fn decide_all(
    cases: &[Case],
    decide: impl AsyncFn(&Request) -> Result<Decision, ApiError>,
) -> Result<Vec<CaseResult<'_>>, Fault> {
    let bar = progress("deciding", cases.len());
    let deciding = stream::iter(cases).map(async |case| {
        let mut decision = decide(&case.request).await?;
        if decision.degraded {
            return Err(Fault(format!("a case could not be decided: {}", decision.reason)));
        }
        let routes = decision.routes();
        let best = decision.scores.take().and_then(|scores| scores.candidates(|_| true).next());
        bar.inc(1);
        Ok(CaseResult { case, decision, routes, best: best.map(|best| (best.route, best.confidence)) })
    });
    let outcomes = deciding.buffered(CONCURRENCY).try_collect().await;
    bar.finish_and_clear();
    outcomes
}
