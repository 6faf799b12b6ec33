//! What the work on one request reports as it goes. It only records, and its readers draw the conclusions.

use std::{sync::Arc, time::Instant};

use http::{HeaderName, HeaderValue, StatusCode};
use parking_lot::{Mutex, MutexGuard};

use pointsman_base::error::ApiError;
use pointsman_wire::Usage;

use super::{
    Metrics, Span,
    facts::{Facts, Grounded},
};
use crate::accounts::{Account, CostAttribution, ToolAccount};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub struct Trace {
    pub id: HeaderValue,
    pub metrics: Arc<Metrics>,
    pub span: Span,
    pub started: Instant,
    facts: Mutex<Facts>,
}

impl Trace {
    pub fn new(id: HeaderValue, metrics: Arc<Metrics>, span: Span) -> Self {
        Self { id, metrics, span, started: Instant::now(), facts: Mutex::default() }
    }

    pub fn id_text(&self) -> &str {
        self.id.to_str().unwrap_or_default()
    }

    pub fn fresh_id() -> HeaderValue {
        let mut id = *b"req_00000000000000000000000000000000";
        let mut bits = fastrand::u128(..);
        for digit in &mut id[4..] {
            *digit = b"0123456789abcdef"[bits as usize & 15];
            bits >>= 4;
        }
        HeaderValue::from_bytes(&id).unwrap_or(HeaderValue::from_static("req"))
    }

    /// A backend other than the one that was meant has answered.
    pub fn stood_in(&self) {
        self.facts().has_stand_in = true;
    }

    pub fn has_stand_in(&self) -> bool {
        self.facts().has_stand_in
    }

    pub fn answering_with(&self, backend: &Arc<str>, dropped: Vec<String>) {
        let mut facts = self.facts();
        facts.backend = Some(backend.clone());
        facts.dropped = dropped;
    }

    pub fn backend(&self) -> Option<Arc<str>> {
        self.facts().backend.clone()
    }

    pub fn dropped(&self) -> Option<String> {
        self.facts().dropped()
    }

    /// A backend has accepted the request, and begun a stream.
    pub fn stream_began(&self) {
        self.facts().has_stream = true;
    }

    pub fn has_stream(&self) -> bool {
        self.facts().has_stream
    }

    pub fn output_began(&self) {
        self.facts().first_token.get_or_insert_with(Instant::now);
    }

    pub fn rescued(&self, route: &Arc<str>, error: &ApiError) {
        tracing::debug!(request_id = self.id_text(), route = &**route, "on_error takes over: {}", error.message);
        let mut facts = self.facts();
        facts.rescuer = Some(route.clone());
        facts.error = Some(error.message.clone());
        facts.backend = None;
    }

    pub fn rescuer(&self) -> Option<Arc<str>> {
        self.facts().rescuer.clone()
    }

    pub fn grounded(&self, grounded: Grounded) {
        self.facts().grounded = Some(grounded);
    }

    pub fn grounding(&self) -> Option<Grounded> {
        self.facts().grounded.clone()
    }

    /// `found` has the tokens that the stored reply took.
    pub fn looked_up(&self, route: &str, found: Option<Usage>) {
        let outcome = if found.is_some() { "hit" } else { "miss" };
        let mut facts = self.facts();
        tracing::debug!(request_id = self.id_text(), "response cache: {outcome}");
        self.metrics.response_cache.with_label_values(&[route, outcome]).inc();
        facts.cache = Some(outcome);
        facts.attribution.reused = found;
    }

    pub fn cache_outcome(&self) -> Option<&'static str> {
        self.facts().cache
    }

    pub fn attribute(&self, change: impl FnOnce(&mut CostAttribution)) {
        change(&mut self.facts().attribution);
    }

    pub fn needs_prices(&self) -> bool {
        self.facts().attribution.needs_prices
    }

    pub fn called(&self, account: Account) {
        self.facts().accounts.push(account);
    }

    pub fn ran(&self, tool: ToolAccount) {
        tracing::debug!(
            request_id = self.id_text(),
            tool = tool.tool,
            cause = tool.cause,
            "the tool ran: {}",
            tool.outcome
        );
        self.facts().tools.push(tool);
    }

    /// The tokens of the calls for which `counts` is true.
    pub fn usage(&self, counts: impl Fn(&Account) -> bool) -> Usage {
        self.facts().usage(counts)
    }

    pub fn cost(&self) -> f64 {
        self.facts().cost()
    }

    /// A low-level reason, for the operator's log and not for the client.
    pub fn caused_by(&self, cause: String) {
        self.facts().cause = Some(cause);
    }

    pub fn cause(&self) -> Option<String> {
        self.facts().cause.clone()
    }

    pub fn succeeded(&self) {
        self.facts().status.get_or_insert(StatusCode::OK);
    }

    pub fn failed(&self, error: &ApiError) {
        let mut facts = self.facts();
        facts.status = Some(error.status);
        facts.error = Some(error.message.clone());
    }

    pub(crate) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock()
    }
}
