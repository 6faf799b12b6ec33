//! The requests and tokens per minute of each user, key and team.
//!
//! An allowance is kept as the time at which it will be whole again. Spending moves that time forward, and is
//! refused if it would then lie more than a minute ahead.

mod local;
mod shared;

use std::sync::Arc;

use http::{HeaderName, StatusCode};

use pointsman_base::error::ApiError;
use pointsman_config::{ApiKey, Caps, ServerSettings};
use pointsman_context::{RequestContext, accounts::Payer, telemetry::Metrics};
use pointsman_routing::Caller;

use local::Local;
use shared::Shared;

const MINUTE_MS: f64 = 60_000.0;

/// Milliseconds' worth of the allowance of requests, and of that of tokens.
type Costs = [f64; 2];

/// What a request takes of each of its payers' allowances.
#[derive(Clone, Copy)]
struct Amounts {
    requests: f64,
    tokens: f64,
}

impl Amounts {
    fn costs_under(self, caps: Caps) -> Costs {
        let cost_of_one = |limit: Option<u32>| limit.map_or(0.0, |limit| MINUTE_MS / f64::from(limit));
        [self.requests * cost_of_one(caps.requests_per_minute), self.tokens * cost_of_one(caps.tokens_per_minute)]
    }

    /// Only the payers that have a limit on them.
    fn charged_to<'a>(self, key: &'a ApiKey, user: Option<&'a str>) -> Vec<(Payer<'a>, Caps, Costs)> {
        let charges = Payer::with_caps(key, user).map(|(payer, caps)| (payer, caps, self.costs_under(caps)));
        charges.filter(|(.., costs)| *costs != [0.0, 0.0]).collect()
    }
}

pub struct Limiter {
    local: Local,
    shared: Shared,
}

/// Tokens that were taken on an estimate. The true count replaces it when this is dropped.
pub struct Reservation {
    limiter: Arc<Limiter>,
    key: Arc<ApiKey>,
    user: Option<Arc<str>>,
    estimate: f64,
    keeps_estimate: bool,
    context: Arc<RequestContext>,
}

impl Limiter {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { local: Local::new(), shared: Shared::new(metrics) }
    }

    /// For a request that has yet to look something up in the store. Its tokens are not known until then.
    pub async fn count_request(&self, config: &ServerSettings, caller: &Caller) -> Result<(), ApiError> {
        self.spend(config, caller, Amounts { requests: 1.0, tokens: 0.0 }).await
    }

    /// With `is_counted`, `count_request` has been called for it.
    pub async fn admit(
        self: &Arc<Self>,
        config: &ServerSettings,
        caller: &Caller,
        is_counted: bool,
        prompt_tokens: impl FnOnce() -> usize,
        context: &Arc<RequestContext>,
    ) -> Result<Option<Box<Reservation>>, ApiError> {
        let Some(key) = &caller.key else { return Ok(None) };
        let limits_tokens = Payer::with_caps(key, None).any(|(_, caps)| caps.tokens_per_minute.is_some());
        let estimate = if limits_tokens { prompt_tokens().max(1) as f64 } else { 0.0 };
        self.spend(config, caller, Amounts { requests: if is_counted { 0.0 } else { 1.0 }, tokens: estimate }).await?;
        Ok(limits_tokens.then(|| {
            Box::new(Reservation {
                limiter: self.clone(),
                key: key.clone(),
                user: caller.user.clone(),
                estimate,
                keeps_estimate: false,
                context: context.clone(),
            })
        }))
    }

    /// A request that one payer's limit refuses takes nothing from the others.
    async fn spend(&self, config: &ServerSettings, caller: &Caller, amounts: Amounts) -> Result<(), ApiError> {
        let Some(key) = &caller.key else { return Ok(()) };
        let charges = amounts.charged_to(key, caller.user.as_deref());
        if !charges.is_empty() {
            self.shared.point_at(config.shared_limits.as_deref());
        }
        for (position, &(payer, caps, costs)) in charges.iter().enumerate() {
            let error = match self.spend_for(payer, costs, false).await {
                [0.0, 0.0] => continue,
                [requests, tokens] if requests >= tokens => {
                    exceeded(payer, caps.requests_per_minute, "requests", requests)
                }
                [_, tokens] => exceeded(payer, caps.tokens_per_minute, "tokens", tokens),
            };
            for &(earlier, _, costs) in &charges[..position] {
                self.spend_for(earlier, costs.map(|cost| -cost), true).await;
            }
            return Err(error);
        }
        Ok(())
    }

    async fn spend_for(&self, payer: Payer<'_>, costs: Costs, is_forced: bool) -> Costs {
        match Box::pin(self.shared.spend(payer, costs, is_forced)).await {
            // Also counted here, so that an outage does not hand out a fresh allowance.
            Some([0.0, 0.0]) => self.local.spend(payer, costs, true),
            Some(waits) => waits,
            None => self.local.spend(payer, costs, is_forced),
        }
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
        let correction = Amounts { requests: 0.0, tokens: spent as f64 - self.estimate };
        for (payer, _, costs) in correction.charged_to(&self.key, self.user.as_deref()) {
            self.limiter.local.spend(payer, costs, true);
        }
        let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| self.limiter.shared.is_set()) else {
            return;
        };
        let limiter = self.limiter.clone();
        let key = self.key.clone();
        let user = self.user.take();
        runtime.spawn(async move {
            for (payer, _, costs) in correction.charged_to(&key, user.as_deref()) {
                limiter.shared.spend(payer, costs, true).await;
            }
        });
    }
}

fn exceeded(payer: Payer, limit: Option<u32>, what: &str, wait_ms: f64) -> ApiError {
    let milliseconds = wait_ms as u64 + 1;
    let seconds = milliseconds.div_ceil(1000);
    let limit = limit.unwrap_or_default();
    let message = format!("{} is limited to {limit} {what} a minute. Try again in {seconds} s.", payer.in_words());
    let headers = [("retry-after", seconds), ("retry-after-ms", milliseconds)]
        .map(|(name, value)| (HeaderName::from_static(name), value.into()));
    ApiError { headers: headers.into(), ..ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message) }
}
