//! What the work on one request reports as it goes.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Instant,
};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{Account, Metrics, Purpose, Span, ToolAccount};
use crate::{
    config::{Backend, Route},
    error::ApiError,
    wire::Usage,
};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// The label for no route, or no backend.
pub(super) const NONE: &str = "none";

pub struct Trace {
    pub id: HeaderValue,
    pub metrics: Arc<Metrics>,
    pub span: Span,
    pub started: Instant,
    facts: Mutex<Facts>,
    /// Set once the request is known to hold private data.
    only_backend: OnceLock<Arc<str>>,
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
pub(super) struct Facts {
    pub backend: Option<Arc<str>>,
    /// What the translation for that backend left out.
    pub dropped: Vec<String>,
    pub has_stream: bool,
    pub first_token: Option<Instant>,
    pub accounts: Vec<Account>,
    /// How many of them are in the metrics.
    pub counted: usize,
    pub tools: Vec<ToolAccount>,
    /// The route that answered for one that failed.
    pub rescuer: Option<Arc<str>>,
    pub grounded: Option<Grounded>,
    pub status: Option<StatusCode>,
    pub error: Option<String>,
    pub cause: Option<String>,
}

impl Trace {
    pub fn new(id: HeaderValue, metrics: Arc<Metrics>, span: Span) -> Arc<Self> {
        Arc::new(Self {
            id,
            metrics,
            span,
            started: Instant::now(),
            facts: Mutex::default(),
            only_backend: OnceLock::new(),
        })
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

    /// If the route is sealed, no call for this request goes to another backend from here on.
    pub fn keep_within(&self, route: &Route) {
        if let Some(backend) = route.backend().filter(|_| route.is_sealed) {
            self.only_backend.get_or_init(|| backend.name.clone());
        }
    }

    pub fn is_confined(&self) -> bool {
        self.only_backend.get().is_some()
    }

    pub fn may_reach(&self, backend: &Backend) -> bool {
        self.only_backend.get().is_none_or(|only| *only == backend.name)
    }

    pub fn answering_with(&self, backend: &Arc<str>, dropped: Vec<String>) {
        let mut facts = self.facts();
        (facts.backend, facts.dropped) = (Some(backend.clone()), dropped);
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
        let mut facts = self.facts();
        (facts.rescuer, facts.error, facts.backend) = (Some(route.clone()), Some(error.message.clone()), None);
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

    /// What ties a call to a tool to this request.
    pub fn outgoing_headers(&self, span: &Span) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(REQUEST_ID, self.id.clone());
        span.pass_on(&mut headers);
        headers
    }

    pub fn called(&self, account: Account) {
        self.facts().accounts.push(account);
    }

    pub fn ran(&self, tool: ToolAccount) {
        self.facts().tools.push(tool);
    }

    /// What a reply that the gateway composes reports: its models' finished calls.
    pub fn usage(&self) -> Usage {
        self.facts().usage(|account| account.outcome == "ok" && account.purpose != Purpose::Embedding)
    }

    /// What the request counts for against a limit.
    pub fn tokens_spent(&self) -> u64 {
        self.facts().usage(|_| true).total()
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
        (facts.status, facts.error) = (Some(error.status), Some(error.message.clone()));
    }

    pub(super) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Facts {
    pub fn usage(&self, counts: impl Fn(&Account) -> bool) -> Usage {
        self.accounts.iter().filter(|account| counts(account)).fold(Usage::default(), |total, it| total.plus(it.usage))
    }

    pub fn dropped(&self) -> Option<String> {
        (!self.dropped.is_empty()).then(|| self.dropped.join(", "))
    }

    pub fn count_accounts(&mut self, route: &str, metrics: &Metrics) {
        let counted = std::mem::replace(&mut self.counted, self.accounts.len());
        self.accounts[counted..].iter().for_each(|account| metrics.count_tokens(route, account));
    }
}

/// Calls that belong to no routed request are counted too.
impl Drop for Trace {
    fn drop(&mut self) {
        self.facts().count_accounts(NONE, &self.metrics);
    }
}
