//! The record of one request. It is settled exactly once, when the response body is dropped.

use std::{net::IpAddr, sync::Arc, time::Duration};

use http::StatusCode;

use pointsman_base::clock::unix_time;

use crate::{
    RequestContext,
    accounts::{RequestSummary, Served, milliseconds},
    telemetry::{Entry, Facts, NONE},
};

/// nginx's code for a client that left before the reply was complete.
const CLIENT_LEFT: &str = "499";

/// A decision, as it is counted and logged.
pub struct Routed {
    pub route: Arc<str>,
    pub stage: &'static str,
    pub confidence: f64,
    pub reason: String,
    pub cached: bool,
    pub took: Duration,
}

pub struct Record {
    pub context: Arc<RequestContext>,
    /// The protocol that the client speaks. `None` for a record that is not listed.
    api: Option<&'static str>,
    client: IpAddr,
    /// Set only with `log_text`.
    pub text: Option<String>,
    /// Likewise: whether the user had said anything before that, and the judge's reasoning and plan.
    pub has_history: bool,
    pub reasoning: Option<String>,
    pub plan: Option<String>,
    /// When the whole body had arrived.
    pub received: Option<Duration>,
    routed: Option<Routed>,
}

impl Record {
    pub fn start(context: Arc<RequestContext>, api: &'static str, client: IpAddr) -> Self {
        context.trace.metrics.in_flight.inc();
        let mut record = Self::unlisted(context, client);
        record.api = Some(api);
        record
    }

    /// For a request that no model answers, such as a dry run. It is neither counted nor logged.
    pub fn unlisted(context: Arc<RequestContext>, client: IpAddr) -> Self {
        Self {
            context,
            api: None,
            client,
            text: None,
            has_history: false,
            reasoning: None,
            plan: None,
            received: None,
            routed: None,
        }
    }

    pub fn is_listed(&self) -> bool {
        self.api.is_some()
    }

    pub fn decided(&mut self, routed: Routed) {
        let metrics = &self.context.trace.metrics;
        metrics.decisions.with_label_values(&[&routed.route, routed.stage]).inc();
        metrics.routing_duration.with_label_values(&[routed.stage]).observe(routed.took.as_secs_f64());
        metrics.confidence.with_label_values(&[&*routed.route]).observe(routed.confidence);
        self.context.trace.attribute(|attribution| {
            attribution.route = Some(routed.route.clone());
            attribution.stage = Some(routed.stage);
        });
        self.routed = Some(routed);
    }

    pub fn routed(&self) -> Option<&Routed> {
        self.routed.as_ref()
    }

    fn count(&self, facts: &Facts, status: &str, duration: Duration) {
        let metrics = &self.context.trace.metrics;
        let route = self.routed.as_ref().map_or(NONE, |routed| &routed.route);
        let backend = facts.backend.as_deref().unwrap_or(NONE);
        metrics.request_duration.with_label_values(&[route, backend]).observe(duration.as_secs_f64());
        if let Some(first_token) = facts.first_token.map(|instant| instant - self.context.trace.started) {
            metrics.first_token.with_label_values(&[route, backend]).observe(first_token.as_secs_f64());
        }
        if let Some(grounded) = facts.grounded.as_ref().filter(|_| status == "200" && facts.rescuer.is_none()) {
            metrics.knowledge_answers.with_label_values(&[&grounded.route, grounded.path]).inc();
            let saved = grounded.whole_tokens.saturating_sub(grounded.tokens);
            metrics.tokens_saved.with_label_values(&[&*grounded.route]).inc_by(saved as u64);
        }
        metrics.requests.with_label_values(&[route, backend, status]).inc();
        metrics.in_flight.dec();
    }

    fn describe_span(&self, facts: &Facts, status: &str) {
        let span = &self.context.trace.span;
        let routed = self.routed.as_ref();
        span.set("http.response.status_code", || status.parse::<i64>().ok());
        span.set("pointsman.request_id", || self.context.trace.id.to_str().ok().map(String::from));
        span.set("pointsman.route", || routed.map(|routed| routed.route.clone()));
        span.set("pointsman.stage", || routed.map(|routed| routed.stage));
        span.set("pointsman.confidence", || routed.map(|routed| routed.confidence));
        span.set("pointsman.backend", || facts.backend.clone());
        if status.starts_with('5') {
            span.fail(status);
        }
    }

    fn log(&self, facts: &Facts, status: u16, duration: Duration) {
        // Anyone can cause a refusal, and so could fill the disk.
        let is_refusal = self.routed.is_none() && facts.accounts.is_empty() && status != 200;
        let Some(unlogged) = (if is_refusal { self.context.trace.metrics.refusal_lines.admit() } else { Some(0) })
        else {
            return;
        };
        let routed = self.routed.as_ref();
        let usage = Some(facts.usage(|_| true)).filter(|usage| usage.total() > 0);
        tracing::info!(
            request_id = self.context.trace.id.to_str().ok(),
            status,
            api = self.api,
            client = %self.client,
            key = facts.attribution.whom.key.as_deref(),
            team = facts.attribution.whom.team.as_deref(),
            model = facts.attribution.model.as_deref(),
            route = routed.map(|routed| &*routed.route),
            stage = routed.map(|routed| routed.stage),
            confidence = routed.map(|routed| routed.confidence),
            reason = routed.map(|routed| routed.reason.as_str()),
            cached = routed.map(|routed| routed.cached),
            response_cache = facts.cache,
            backend = facts.backend.as_deref(),
            dropped = facts.dropped(),
            on_error = facts.rescuer.as_deref(),
            path = facts.grounded.as_ref().map(|grounded| grounded.path),
            receiving_ms = self.received.map(milliseconds),
            routing_ms = routed.map(|routed| milliseconds(routed.took)),
            first_token_ms = facts.first_token.map(|instant| milliseconds(instant - self.context.trace.started)),
            duration_ms = milliseconds(duration),
            prompt_tokens = usage.map(|usage| usage.prompt),
            completion_tokens = usage.map(|usage| usage.completion),
            cached_tokens = usage.map(|usage| usage.cache_read).filter(|tokens| *tokens > 0),
            usage_estimated = facts.accounts.iter().any(|account| account.is_estimated).then_some(true),
            attempts = listed(&facts.accounts),
            tool_calls = listed(&facts.tools),
            error = facts.error.as_deref(),
            cause = facts.cause.as_deref(),
            unlogged = Some(unlogged).filter(|count| *count > 0),
            text = self.text.as_deref(),
            reasoning = self.reasoning.as_deref(),
            plan = self.plan.as_deref(),
            "request"
        );
    }
}

fn listed(items: &[impl serde::Serialize]) -> Option<String> {
    let mut json = (!items.is_empty()).then(|| Vec::with_capacity(256 * items.len()))?;
    serde_json::to_writer(&mut json, items).ok()?;
    String::from_utf8(json).ok()
}

impl Drop for Record {
    fn drop(&mut self) {
        let Some(api) = self.api else { return };
        let context = self.context.clone();
        let trace = &context.trace;
        let duration = self.context.trace.started.elapsed();
        let mut facts = trace.facts();
        let code = facts.status;
        let label = code.as_ref().map_or(CLIENT_LEFT, StatusCode::as_str);
        let status = label.parse().unwrap_or_default();
        let summary = self.routed.as_ref().map(|routed| RequestSummary {
            trial: facts.close_trial(code.is_some_and(|code| !code.is_success()), code.is_some()),
            served: Some(Served {
                status,
                api,
                confidence: routed.confidence,
                reason: routed.reason.clone(),
                took: duration,
                details: facts.details(),
            }),
        });
        facts.settle(trace, summary);
        self.count(&facts, label, duration);
        self.describe_span(&facts, label);
        self.log(&facts, status, duration);
        if let Some(Routed { route, stage, confidence, reason, .. }) = self.routed.take() {
            trace.metrics.recent.push(Entry {
                id: trace.id.clone(),
                time: unix_time(),
                api,
                key: facts.attribution.whom.key.clone(),
                team: facts.attribution.whom.team.clone(),
                user: facts.attribution.whom.user.clone(),
                model: facts.attribution.model.clone(),
                route,
                stage,
                confidence,
                reason,
                backend: facts.backend.take(),
                on_error: facts.rescuer.take(),
                status,
                error: facts.error.take(),
                duration_ms: milliseconds(duration),
                tokens: facts.usage(|_| true).total(),
                cost: facts.cost(),
                unpriced_calls: facts.unpriced_calls(),
                attempts: facts.accounts.clone(),
                tool_calls: std::mem::take(&mut facts.tools),
                text: self.text.take(),
                has_history: self.has_history,
            });
        }
    }
}
