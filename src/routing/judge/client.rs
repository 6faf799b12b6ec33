//! Calls the judge as seldom as it can: once for equal briefs, and not at all while it keeps failing.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use moka::future::Cache;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use pointsman_base::breaker::{Breaker, Policy};
use pointsman_config::{Config, Judge, Model, RouteId};
use pointsman_context::{RequestContext, accounts::Purpose};
use pointsman_upstream::Dispatcher;
use pointsman_wire::Request;

use super::Verdict;

const PAUSE: Duration = Duration::from_secs(15);

pub struct JudgeClient {
    dispatcher: Dispatcher,
    /// By the hash of the whole brief, which is all that a verdict depends on.
    verdicts: Cache<blake3::Hash, Arc<Verdict>>,
    breaker: Mutex<Breaker>,
}

impl JudgeClient {
    pub fn new(dispatcher: Dispatcher, cache_size: usize) -> Self {
        let weigh = |_: &blake3::Hash, verdict: &Arc<Verdict>| verdict.size() as u32;
        Self {
            dispatcher,
            verdicts: Cache::builder().max_capacity(cache_size as u64).weigher(weigh).build(),
            breaker: Mutex::new(Breaker::new(Policy { failures: 3, first_pause: PAUSE, longest_pause: PAUSE })),
        }
    }

    /// The verdict and whether it is fresh, or words that complete "the judge …".
    pub async fn verdict(
        &self,
        config: &Config,
        judge: &Judge,
        brief: Request,
        shortlist: &[RouteId],
        context: &Arc<RequestContext>,
    ) -> Result<(Arc<Verdict>, bool), &'static str> {
        let key = brief.fingerprint();
        let count = |outcome: &str| context.trace.metrics.judge_calls.with_label_values(&[outcome]).inc();
        let asking = async {
            if !self.breaker.lock().admits() {
                count("skipped");
                return Err("is being skipped, because it kept failing");
            }
            let started = Instant::now();
            let model = Model { prompt: None, ..judge.model.clone() };
            let (outcome, result) =
                match timeout(judge.timeout, self.dispatcher.ask(&model, brief, Purpose::Judge, context)).await {
                    Err(_) => ("timeout", Err("did not answer in time")),
                    Ok(Err(error)) => {
                        tracing::warn!("the judge failed: {error}");
                        (
                            if matches!(
                                error.status,
                                StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY
                            ) {
                                "rejected"
                            } else {
                                "error"
                            },
                            Err("failed"),
                        )
                    }
                    Ok(Ok(reply)) => match Verdict::parse(&reply.text(), config, judge, shortlist) {
                        Some(verdict) => ("ok", Ok(Arc::new(verdict))),
                        None => ("unusable", Err("gave an unusable verdict")),
                    },
                };
            count(outcome);
            context.trace.metrics.judged(started.elapsed());
            // A user's text can cause the other failures, and one user must not switch the judge off for all.
            self.note(matches!(outcome, "timeout" | "error"));
            result
        };
        match self.verdicts.entry(key).or_try_insert_with(asking).await {
            Ok(entry) => {
                if !entry.is_fresh() {
                    count("cached");
                }
                Ok((entry.value().clone(), entry.is_fresh()))
            }
            Err(why) => {
                context.trace.metrics.routing_failures.with_label_values(&["judge"]).inc();
                Err(*why)
            }
        }
    }

    fn note(&self, has_failed: bool) {
        if !has_failed {
            self.breaker.lock().succeeded();
        } else if self.breaker.lock().failed() {
            tracing::warn!("the judge keeps failing, and is tried only every {} s until it answers", PAUSE.as_secs());
        }
    }
}
