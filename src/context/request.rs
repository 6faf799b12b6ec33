//! What all the work on one request shares.

use std::sync::{Arc, OnceLock};

use http::HeaderMap;

use crate::{
    ClientCredentials, Encodings, Hops,
    accounts::{RequestSummary, Trial},
    gate::Clearance,
    telemetry::{Metrics, REQUEST_ID, Span, Trace},
};

pub struct RequestContext {
    /// What has happened so far.
    pub trace: Trace,
    /// Where the request's text may go.
    pub clearance: Clearance,
    /// The gateways that the request has come through.
    pub hops: Hops,
    /// Set for a request that may be recorded, or that is being replayed.
    pub encodings: OnceLock<Encodings>,
    /// Set only if some backend has `auth: client`. A copy never has them.
    pub credentials: OnceLock<ClientCredentials>,
}

impl RequestContext {
    pub fn new(trace: Trace, hops: Hops) -> Arc<Self> {
        Self::with(trace, Clearance::default(), hops)
    }

    fn with(trace: Trace, clearance: Clearance, hops: Hops) -> Arc<Self> {
        Arc::new(Self { trace, clearance, hops, encodings: OnceLock::new(), credentials: OnceLock::new() })
    }

    /// For calls that no client asked for.
    pub fn internal(metrics: Arc<Metrics>) -> Arc<Self> {
        Self::new(Trace::new(Trace::fresh_id(), metrics, Span::default()), Hops::default())
    }

    /// For a shadow's copy of this request. It may go only where the request may, and no key pays for it.
    pub fn for_copy(&self, route: &Arc<str>, trial: Trial) -> Arc<Self> {
        let trace = Trace::new(self.trace.id.clone(), self.trace.metrics.clone(), Span::default());
        let model = self.trace.facts().attribution.model.clone();
        trace.attribute(|attribution| {
            attribution.model = model;
            attribution.route = Some(route.clone());
            attribution.trial = Some(Trial { copy: true, ..trial }.into());
        });
        Self::with(trace, self.clearance.copy(), self.hops.clone())
    }

    /// A copy has no `Record` to settle it.
    pub fn end_copy(&self, has_failed: bool) {
        let mut facts = self.trace.facts();
        let trial = facts.close_trial(has_failed, true);
        facts.settle(&self.trace, Some(RequestSummary { served: None, trial }));
    }

    /// What ties a call to a tool to this request.
    pub fn outgoing_headers(&self, span: &Span) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(REQUEST_ID, self.trace.id.clone());
        span.pass_on(&mut headers);
        headers
    }
}

/// Calls that belong to no routed request are counted too.
impl Drop for RequestContext {
    fn drop(&mut self) {
        self.trace.facts().settle(&self.trace, None);
    }
}
