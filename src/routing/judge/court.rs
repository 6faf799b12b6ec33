//! Calls the judge as seldom as it can: once for equal briefs, and not at all while it keeps failing.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::StatusCode;
use moka::future::Cache;
use tokio::time::{Instant, timeout};

use super::Verdict;
use crate::{
    config::{Config, Judge, Model, RouteId},
    openai::ChatRequest,
    telemetry::Trace,
    upstream::Link,
};

const MAX_FAILURES: u32 = 3;
const PAUSE: Duration = Duration::from_secs(15);

pub struct Court {
    link: Link,
    /// By the hash of the whole brief, which is all that a verdict depends on.
    verdicts: Cache<blake3::Hash, Arc<Verdict>>,
    breaker: Mutex<Breaker>,
}

#[derive(Default)]
struct Breaker {
    failures: u32,
    closed_until: Option<Instant>,
}

impl Court {
    pub fn new(link: Link, cache_size: usize) -> Self {
        let weigh = |_: &blake3::Hash, verdict: &Arc<Verdict>| verdict.size() as u32;
        Self {
            link,
            verdicts: Cache::builder().max_capacity(cache_size as u64).weigher(weigh).build(),
            breaker: Mutex::default(),
        }
    }

    /// The verdict and whether it is fresh, or words that complete "the judge …".
    pub async fn hear(
        &self,
        config: &Config,
        judge: &Judge,
        brief: ChatRequest,
        shortlist: &[RouteId],
        trace: &Arc<Trace>,
    ) -> Result<(Arc<Verdict>, bool), &'static str> {
        let key = blake3::hash(&brief.clone().into_body());
        let count = |outcome: &str| trace.metrics.judge_calls.with_label_values(&[outcome]).inc();
        let asking = async {
            if !self.admits() {
                count("skipped");
                return Err("is being skipped, because it kept failing");
            }
            let (started, before) = (Instant::now(), trace.usage());
            let model = Model { prompt: None, ..judge.model.clone() };
            let (outcome, result) = match timeout(judge.timeout, self.link.ask(&model, brief, trace)).await {
                Err(_) => ("timeout", Err("did not answer in time")),
                Ok(Err(error)) => {
                    tracing::warn!("the judge failed: {error}");
                    (if error.status == StatusCode::BAD_REQUEST { "rejected" } else { "error" }, Err("failed"))
                }
                Ok(Ok(turn)) => match Verdict::parse(&turn.content, config, judge, shortlist) {
                    Some(verdict) => ("ok", Ok(Arc::new(verdict))),
                    None => ("unusable", Err("gave an unusable verdict")),
                },
            };
            count(outcome);
            trace.metrics.judged(started.elapsed(), before, trace.usage());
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
                trace.metrics.routing_failures.with_label_values(&["judge"]).inc();
                Err(*why)
            }
        }
    }

    /// After a pause, one call is let through to see whether the judge is back.
    fn admits(&self) -> bool {
        match &mut self.breaker().closed_until {
            Some(until) if Instant::now() < *until => false,
            Some(until) => {
                *until = Instant::now() + PAUSE;
                true
            }
            None => true,
        }
    }

    fn note(&self, has_failed: bool) {
        let mut breaker = self.breaker();
        breaker.failures = if has_failed { breaker.failures.saturating_add(1) } else { 0 };
        breaker.closed_until = (breaker.failures >= MAX_FAILURES).then(|| Instant::now() + PAUSE);
        if breaker.failures == MAX_FAILURES {
            tracing::warn!("the judge keeps failing, and is tried only every {} s until it answers", PAUSE.as_secs());
        }
    }

    fn breaker(&self) -> MutexGuard<'_, Breaker> {
        self.breaker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
