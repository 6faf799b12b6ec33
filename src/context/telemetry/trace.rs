//! What the work on one request reports as it goes.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use parking_lot::{Mutex, MutexGuard};

use pointsman_base::error::ApiError;
use pointsman_wire::Usage;

use super::{
    Account, Bill, Encodings, Ending, Hops, Metrics, Purpose, Span, ToolAccount, Trial,
    facts::{Facts, Grounded},
};
use crate::gate::Clearance;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub struct Trace {
    pub id: HeaderValue,
    pub metrics: Arc<Metrics>,
    pub span: Span,
    pub started: Instant,
    /// Set for a request that may be recorded, or that is being replayed.
    pub encodings: OnceLock<Encodings>,
    facts: Mutex<Facts>,
    pub clearance: Clearance,
    /// The gateways that the request has come through.
    pub hops: Hops,
}

impl Trace {
    pub fn new(id: HeaderValue, hops: Hops, metrics: Arc<Metrics>, span: Span) -> Self {
        Self {
            id,
            metrics,
            span,
            started: Instant::now(),
            encodings: OnceLock::new(),
            facts: Mutex::default(),
            clearance: Clearance::default(),
            hops,
        }
    }

    /// For calls that no client asked for.
    pub fn internal(metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self::new(Self::fresh_id(), Hops::default(), metrics, Span::default()))
    }

    /// For a shadow's copy of this request. No key pays for it.
    pub fn for_copy(&self, route: &Arc<str>, trial: Trial) -> Arc<Self> {
        let mut copy = Self::new(self.id.clone(), self.hops.clone(), self.metrics.clone(), Span::default());
        copy.clearance = self.clearance.copy();
        copy.bill(|bill| (bill.route, bill.trial) = (Some(route.clone()), Some(Trial { copy: true, ..trial }.into())));
        Arc::new(copy)
    }

    pub fn end_copy(&self, has_failed: bool) {
        let mut facts = self.facts();
        let trial = facts.close_trial(has_failed, true);
        facts.settle(self, Some(Ending { served: None, trial }));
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

    /// Whether the answer is by the backends of the route that was decided on, and by no fallback, rescuer or guard.
    pub fn went_as_planned(&self) -> bool {
        let facts = self.facts();
        !facts.has_stand_in && facts.rescuer.is_none() && self.clearance.taken_over_by().is_none()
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
        facts.bill.reused = found;
    }

    pub fn cache_outcome(&self) -> Option<&'static str> {
        self.facts().cache
    }

    /// What ties a call to a tool to this request.
    pub fn outgoing_headers(&self, span: &Span) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(REQUEST_ID, self.id.clone());
        span.pass_on(&mut headers);
        headers
    }

    pub fn bill(&self, change: impl FnOnce(&mut Bill)) {
        change(&mut self.facts().bill);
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

    /// What a reply that the gateway composes reports: its models' finished calls.
    pub fn usage(&self) -> Usage {
        self.facts().usage(|account| account.outcome == "ok" && account.purpose != Purpose::Embedding)
    }

    /// The same without the judge's and the like.
    pub fn answer_usage(&self) -> Usage {
        self.facts().usage(|account| account.outcome == "ok" && account.purpose == Purpose::Answer)
    }

    /// What any backend in the place of the one that answered would have been charged for.
    pub fn answering_usage(&self) -> Usage {
        self.facts().usage(|account| matches!(account.outcome, "ok" | "cancelled") && account.purpose.answers())
    }

    /// What the request counts for against a limit.
    pub fn tokens_spent(&self) -> u64 {
        self.facts().usage(|_| true).total()
    }

    pub fn cost(&self) -> f64 {
        self.facts().cost()
    }

    /// A low-level reason, for the operator's log and not for the client.
    pub fn caused_by(&self, cause: String) {
        self.facts().cause = Some(cause);
    }

    pub fn succeeded(&self) {
        self.facts().status.get_or_insert(StatusCode::OK);
    }

    pub fn failed(&self, error: &ApiError) {
        let mut facts = self.facts();
        facts.status = Some(error.status);
        facts.error = Some(error.message.clone());
    }

    pub(super) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock()
    }
}

impl Facts {
    pub fn settle(&mut self, trace: &Trace, ending: Option<Ending>) {
        let settled = std::mem::replace(&mut self.settled, self.accounts.len());
        if settled < self.accounts.len() || ending.is_some() {
            self.bill.settle(&trace.id, &self.accounts[settled..], ending, &trace.metrics);
        }
    }
}

/// Calls that belong to no routed request are counted too.
impl Drop for Trace {
    fn drop(&mut self) {
        self.facts().settle(self, None);
    }
}
