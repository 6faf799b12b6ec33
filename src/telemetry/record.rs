//! The account of one chat request. It is settled exactly once, when the response body is dropped.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{Metrics, Span, recent::Entry};
use crate::{
    config::Backend,
    error::ApiError,
    openai::{Usage, unix_time},
};

/// nginx's code for a client that left before the reply was complete.
const CLIENT_LEFT: &str = "499";
const NONE: &str = "none";
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// What the work on a request reports as it goes.
pub struct Trace {
    pub id: HeaderValue,
    pub metrics: Arc<Metrics>,
    pub span: Span,
    events: Mutex<Events>,
}

/// How a route answered from documents. Tokens are estimates of the documents' share of the prompts.
#[derive(Clone)]
pub struct Grounded {
    pub route: Arc<str>,
    pub path: &'static str,
    pub tokens: usize,
    /// What the long-context path alone would have sent. Zero for a route that has none.
    pub whole_tokens: usize,
}

#[derive(Default)]
struct Events {
    backend: Option<Arc<str>>,
    first_token: Option<Instant>,
    usage: Vec<(Arc<Backend>, Usage)>,
    /// An estimate of the output for which no backend gave a count.
    unreported: u64,
    /// The route that answered for one that failed.
    rescuer: Option<Arc<str>>,
    grounded: Option<Grounded>,
    status: Option<StatusCode>,
    error: Option<String>,
    cause: Option<String>,
}

impl Trace {
    pub fn new(id: HeaderValue, metrics: Arc<Metrics>, span: Span) -> Arc<Self> {
        Arc::new(Self { id, metrics, span, events: Mutex::default() })
    }

    /// For calls that no client asked for.
    pub fn internal(metrics: Arc<Metrics>) -> Arc<Self> {
        Self::new(Self::fresh_id(), metrics, Span::default())
    }

    pub fn fresh_id() -> HeaderValue {
        let (mut id, mut bits) = (*b"req_00000000000000000000000000000000", fastrand::u128(..));
        for digit in &mut id[4..] {
            (*digit, bits) = (b"0123456789abcdef"[bits as usize & 15], bits >> 4);
        }
        HeaderValue::from_bytes(&id).unwrap_or(HeaderValue::from_static("req"))
    }

    pub fn answering_with(&self, backend: &Arc<str>) {
        self.events().backend = Some(backend.clone());
    }

    pub fn backend(&self) -> Option<Arc<str>> {
        self.events().backend.clone()
    }

    pub fn output_began(&self) {
        self.events().first_token.get_or_insert_with(Instant::now);
    }

    pub fn usage(&self) -> Usage {
        self.events().total_usage()
    }

    pub fn rescued(&self, route: &Arc<str>, error: &ApiError) {
        let mut events = self.events();
        (events.rescuer, events.error, events.backend) = (Some(route.clone()), Some(error.message.clone()), None);
    }

    pub fn rescuer(&self) -> Option<Arc<str>> {
        self.events().rescuer.clone()
    }

    pub fn grounded(&self, grounded: Grounded) {
        self.events().grounded = Some(grounded);
    }

    pub fn grounding(&self) -> Option<Grounded> {
        self.events().grounded.clone()
    }

    /// What ties a call to a backend or a tool to this request.
    pub fn outgoing_headers(&self, span: &Span) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(REQUEST_ID, self.id.clone());
        span.pass_on(&mut headers);
        headers
    }

    pub fn used(&self, backend: &Arc<Backend>, usage: Usage) {
        self.events().usage.push((backend.clone(), usage));
    }

    pub fn unreported(&self, tokens: u64) {
        self.events().unreported += tokens;
    }

    /// What the request counts for against a limit. `prompt` is an estimate, for backends that report nothing.
    pub fn tokens_spent(&self, prompt: u64) -> u64 {
        let events = self.events();
        // A client that leaves early has still had its prompt read.
        let is_prompt_uncounted = events.unreported > 0 || (events.status.is_none() && events.usage.is_empty());
        events
            .total_usage()
            .total_tokens
            .saturating_add(events.unreported + if is_prompt_uncounted { prompt } else { 0 })
    }

    /// A low-level reason, for the operator's log and not for the client.
    pub fn caused_by(&self, cause: String) {
        self.events().cause = Some(cause);
    }

    pub fn succeeded(&self) {
        self.events().status.get_or_insert(StatusCode::OK);
    }

    pub fn failed(&self, error: &ApiError) {
        let mut events = self.events();
        (events.status, events.error) = (Some(error.status), Some(error.message.clone()));
    }

    fn events(&self) -> MutexGuard<'_, Events> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Events {
    fn total_usage(&self) -> Usage {
        self.usage.iter().fold(Usage::default(), |total, (_, usage)| total.plus(*usage))
    }
}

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
    pub trace: Arc<Trace>,
    /// Set only with `log_text`.
    pub text: Option<String>,
    /// The judge's reasoning and plan, likewise.
    pub reasoning: Option<String>,
    pub plan: Option<String>,
    /// The name of the client's key.
    pub key: Option<Arc<str>>,
    routed: Option<Routed>,
    started: Instant,
}

impl Record {
    pub fn start(trace: Arc<Trace>) -> Self {
        trace.metrics.in_flight.inc();
        Self { trace, text: None, reasoning: None, plan: None, key: None, routed: None, started: Instant::now() }
    }

    pub fn decided(&mut self, routed: Routed) {
        let metrics = &self.trace.metrics;
        metrics.decisions.with_label_values(&[&routed.route, routed.stage]).inc();
        metrics.routing_duration.with_label_values(&[routed.stage]).observe(routed.took.as_secs_f64());
        metrics.confidence.with_label_values(&[&*routed.route]).observe(routed.confidence);
        self.routed = Some(routed);
    }

    pub fn routed(&self) -> Option<&Routed> {
        self.routed.as_ref()
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let (metrics, events, routed) = (&self.trace.metrics, self.trace.events(), self.routed.as_ref());
        let route = routed.map_or(NONE, |routed| &routed.route);
        let backend = events.backend.as_deref().unwrap_or(NONE);
        let status = events.status.as_ref().map_or(CLIENT_LEFT, StatusCode::as_str);
        let duration = self.started.elapsed();
        let first_token = events.first_token.map(|instant| instant - self.started);
        metrics.request_duration.with_label_values(&[route, backend]).observe(duration.as_secs_f64());
        if let Some(first_token) = first_token {
            metrics.first_token.with_label_values(&[route, backend]).observe(first_token.as_secs_f64());
        }
        let mut total_cost = 0.0;
        for (backend, usage) in &events.usage {
            if let Some(price) = backend.price {
                let cost =
                    (usage.prompt_tokens as f64 * price.input + usage.completion_tokens as f64 * price.output) / 1e6;
                metrics.cost.with_label_values(&[route, &backend.name]).inc_by(cost);
                total_cost += cost;
            }
            let backend = &*backend.name;
            metrics.tokens.with_label_values(&[route, backend, "prompt"]).inc_by(usage.prompt_tokens);
            metrics.tokens.with_label_values(&[route, backend, "completion"]).inc_by(usage.completion_tokens);
        }
        if let Some(grounded) = events.grounded.as_ref().filter(|_| status == "200" && events.rescuer.is_none()) {
            metrics.knowledge_answers.with_label_values(&[&grounded.route, grounded.path]).inc();
            let saved = grounded.whole_tokens.saturating_sub(grounded.tokens);
            metrics.tokens_saved.with_label_values(&[&*grounded.route]).inc_by(saved as u64);
        }
        metrics.requests.with_label_values(&[route, backend, status]).inc();
        metrics.in_flight.dec();
        let usage = (!events.usage.is_empty()).then(|| events.total_usage());
        let span = &self.trace.span;
        span.set("http.response.status_code", || status.parse::<i64>().ok());
        span.set("pointsman.request_id", || self.trace.id.to_str().ok().map(String::from));
        span.set("pointsman.route", || routed.map(|routed| routed.route.clone()));
        span.set("pointsman.stage", || routed.map(|routed| routed.stage));
        span.set("pointsman.confidence", || routed.map(|routed| routed.confidence));
        span.set("pointsman.backend", || events.backend.clone());
        if status.starts_with('5') {
            span.fail(status);
        }
        tracing::info!(
            request_id = self.trace.id.to_str().ok(),
            status = status.parse::<u16>().ok(),
            key = self.key.as_deref(),
            route = routed.map(|routed| &*routed.route),
            stage = routed.map(|routed| routed.stage),
            confidence = routed.map(|routed| routed.confidence),
            reason = routed.map(|routed| routed.reason.as_str()),
            cached = routed.map(|routed| routed.cached),
            backend = events.backend.as_deref(),
            on_error = events.rescuer.as_deref(),
            path = events.grounded.as_ref().map(|grounded| grounded.path),
            routing_ms = routed.map(|routed| milliseconds(routed.took)),
            first_token_ms = first_token.map(milliseconds),
            duration_ms = milliseconds(duration),
            prompt_tokens = usage.map(|usage| usage.prompt_tokens),
            completion_tokens = usage.map(|usage| usage.completion_tokens),
            error = events.error.as_deref(),
            cause = events.cause.as_deref(),
            text = self.text.as_deref(),
            reasoning = self.reasoning.as_deref(),
            plan = self.plan.as_deref(),
            "request"
        );
        let (backend, status) = (events.backend.clone(), status.parse().unwrap_or_default());
        if let Some(Routed { route, stage, confidence, reason, .. }) = self.routed.take() {
            let (id, time, duration_ms, text) =
                (self.trace.id.clone(), unix_time(), milliseconds(duration), self.text.take());
            let tokens = usage.map_or(0, |usage| usage.total_tokens);
            metrics.recent.push(Entry {
                id,
                time,
                route,
                stage,
                confidence,
                reason,
                backend,
                status,
                duration_ms,
                tokens,
                cost: total_cost,
                text,
            });
        }
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
