//! Runs a config's own `tests`.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use pointsman_base::error::Fault;
use pointsman_config::Test;
use pointsman_context::{RequestContext, telemetry::Metrics};
use pointsman_routing::{Caller, Mode};

use super::Snapshot;

const AT_ONCE: usize = 8;

#[derive(Serialize)]
pub struct FailedTest {
    /// Its position in `tests`.
    pub test: usize,
    pub text: String,
    pub expected: Arc<str>,
    pub got: String,
    pub reason: String,
    /// The judge was not asked, and might have put it right.
    #[serde(skip)]
    pub needs_judge: bool,
}

impl Snapshot {
    /// In place of a route's name, for a request that would get an error.
    pub const REFUSED: &str = "(refused)";

    pub async fn failing_tests(&self, mode: Mode, metrics: &Arc<Metrics>) -> Result<Vec<FailedTest>, Fault> {
        let each = self.config.tests.iter().enumerate().map(|(at, test)| self.check(at, test, mode, metrics));
        let outcomes: Vec<_> = stream::iter(each.collect::<Vec<_>>()).buffered(AT_ONCE).try_collect().await?;
        Ok(outcomes.into_iter().flatten().collect())
    }

    async fn check(
        &self,
        at: usize,
        test: &Test,
        mode: Mode,
        metrics: &Arc<Metrics>,
    ) -> Result<Option<FailedTest>, Fault> {
        let caller = Caller { headers: test.headers.clone(), key: test.key.clone(), ..Caller::default() };
        let (got, reason, needs_judge) =
            match self.decide_as(mode, &test.request, &caller, &RequestContext::internal(metrics.clone())).await {
                Ok(it) if it.degraded => return Err(Fault(format!("a case could not be decided: {}", it.reason))),
                Ok(it) if it.routes() == [test.route] => return Ok(None),
                Ok(it) => (it.full_label(&self.config), it.reason, mode == Mode::WithoutJudge && it.was_judged),
                Err(error) if error.status.is_client_error() => (Self::REFUSED.into(), error.message, false),
                Err(error) => return Err(error.into()),
            };
        let text = test.request.latest_user_text().into();
        let expected = self.config.routes[test.route].name.clone();
        Ok(Some(FailedTest { test: at, text, expected, got, reason, needs_judge }))
    }
}
