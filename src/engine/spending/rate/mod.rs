//! Each key's requests and tokens per minute.
//!
//! An allowance is kept as the time at which it will be whole again. Spending moves that time forward, and is
//! refused if it would then lie more than a minute ahead.

mod shared;

use std::{collections::HashMap, sync::Arc, time::Instant};

use http::{HeaderName, StatusCode};
use parking_lot::Mutex;

use pointsman_base::error::ApiError;
use pointsman_config::{ApiKey, ServerSettings};
use pointsman_context::{RequestContext, telemetry::Metrics};

use shared::Shared;

const MINUTE_MS: f64 = 60_000.0;

/// Milliseconds' worth of the allowance of requests, and of that of tokens.
type Costs = [f64; 2];

pub struct Limiter {
    started: Instant,
    local: Mutex<HashMap<Arc<str>, Costs>>,
    shared: Shared,
}

/// Tokens that were taken on an estimate. The true count replaces it when this is dropped.
pub struct Reservation {
    limiter: Arc<Limiter>,
    name: Arc<str>,
    per_token: f64,
    estimate: u64,
    keeps_estimate: bool,
    context: Arc<RequestContext>,
}

impl Limiter {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { started: Instant::now(), local: Mutex::default(), shared: Shared::new(metrics) }
    }

    /// For a request that has yet to look something up in the store. Its tokens are not known until then.
    pub async fn count_request(&self, config: &ServerSettings, key: &ApiKey) -> Result<(), ApiError> {
        self.spend(config, key, [cost_of_one(key.requests_per_minute), 0.0]).await
    }

    /// With `is_counted`, `count_request` has been called for it.
    pub async fn admit(
        self: &Arc<Self>,
        config: &ServerSettings,
        key: &ApiKey,
        is_counted: bool,
        prompt_tokens: impl FnOnce() -> usize,
        context: &Arc<RequestContext>,
    ) -> Result<Option<Box<Reservation>>, ApiError> {
        let per_request = if is_counted { 0.0 } else { cost_of_one(key.requests_per_minute) };
        let per_token = cost_of_one(key.tokens_per_minute);
        let estimate = if per_token > 0.0 { prompt_tokens().max(1) as u64 } else { 0 };
        self.spend(config, key, [per_request, per_token * estimate as f64]).await?;
        Ok((estimate > 0).then(|| {
            Box::new(Reservation {
                limiter: self.clone(),
                name: key.name.clone(),
                per_token,
                estimate,
                keeps_estimate: false,
                context: context.clone(),
            })
        }))
    }

    async fn spend(&self, config: &ServerSettings, key: &ApiKey, costs: Costs) -> Result<(), ApiError> {
        if costs == [0.0, 0.0] {
            return Ok(());
        }
        self.shared.point_at(config.shared_limits.as_deref());
        let waits = match Box::pin(self.shared.spend(&key.name, costs, false)).await {
            // Also counted here, so that an outage does not hand out a fresh allowance.
            Some([0.0, 0.0]) => self.spend_locally(&key.name, costs, true),
            Some(waits) => waits,
            None => self.spend_locally(&key.name, costs, false),
        };
        match waits {
            [0.0, 0.0] => Ok(()),
            [requests, tokens] if requests >= tokens => Err(exceeded(key.requests_per_minute, "requests", requests)),
            [_, tokens] => Err(exceeded(key.tokens_per_minute, "tokens", tokens)),
        }
    }

    /// How long each allowance must be waited for. Unless both are zero, nothing is spent. `shared.lua` is its twin.
    fn spend_locally(&self, name: &Arc<str>, costs: Costs, is_forced: bool) -> Costs {
        let now = self.started.elapsed().as_secs_f64() * 1000.0;
        let mut local = self.local.lock();
        let whole_at = local.entry(name.clone()).or_default();
        let owed = whole_at.map(|time| (time - now).max(0.0));
        // A request that is larger than the whole allowance passes once all of that is there.
        let wait = |kind: usize| {
            if is_forced || costs[kind] == 0.0 {
                0.0
            } else {
                (owed[kind] + costs[kind].min(MINUTE_MS) - MINUTE_MS).floor().max(0.0)
            }
        };
        let waits = [wait(0), wait(1)];
        if waits == [0.0, 0.0] {
            *whole_at = [0, 1].map(|kind| now + owed[kind] + costs[kind]);
        }
        waits
    }
}

impl Reservation {
    /// For work that the gateway does itself, of which there is no account.
    pub fn keep_estimate(&mut self) {
        self.keeps_estimate = true;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.keeps_estimate {
            return;
        }
        let spent = self.context.trace.usage(|_| true).total();
        let costs = [0.0, (spent as f64 - self.estimate as f64) * self.per_token];
        self.limiter.spend_locally(&self.name, costs, true);
        let limiter = self.limiter.clone();
        let name = self.name.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { limiter.shared.spend(&name, costs, true).await });
        }
    }
}

fn cost_of_one(limit: Option<u32>) -> f64 {
    limit.map_or(0.0, |limit| MINUTE_MS / f64::from(limit))
}

fn exceeded(limit: Option<u32>, what: &str, wait_ms: f64) -> ApiError {
    let milliseconds = wait_ms as u64 + 1;
    let seconds = (wait_ms as u64 + 1).div_ceil(1000);
    let message =
        format!("This key is limited to {} {what} a minute. Try again in {seconds} s.", limit.unwrap_or_default());
    let headers = [("retry-after", seconds), ("retry-after-ms", milliseconds)]
        .map(|(name, value)| (HeaderName::from_static(name), value.into()));
    ApiError { headers: headers.into(), ..ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message) }
}
