//! Turns a request's accounts into metrics and rows of the ledger.

use std::sync::Arc;

use http::HeaderValue;

use pointsman_base::clock::unix_time_ms;
use pointsman_wire::Usage;

use super::{Account, Baseline, LedgerCall, LedgerRow, RequestSummary, Trial, Whom};
use crate::telemetry::{Metrics, NONE};

/// Who a request's calls are put down to, and what they are measured against.
#[derive(Default)]
pub struct CostAttribution {
    pub whom: Whom,
    pub baseline: Option<Baseline>,
    /// The name that the client asked for, as far as it is fit for a log.
    pub model: Option<Arc<str>>,
    /// A budget applies, which a call with no price would get round.
    pub needs_prices: bool,
    /// The purpose of a request that is no conversation, such as one for embeddings. Routing can save nothing on it.
    pub relayed_as: Option<&'static str>,
    /// No route answers with a backend that has a price, so nothing can be saved either.
    pub lacks_baseline: bool,
    pub features: Option<Arc<[u8]>>,
    pub trial: Option<Box<Trial>>,
    /// The tokens of the stored reply that the request was given.
    pub(crate) reused: Option<Usage>,
    pub(crate) route: Option<Arc<str>>,
    pub(crate) stage: Option<&'static str>,
}

impl CostAttribution {
    /// `summary` is set once for a request that was routed, or for its copy, as it ends.
    pub(crate) fn settle(
        &self,
        id: &HeaderValue,
        accounts: &[Account],
        mut summary: Option<RequestSummary>,
        metrics: &Metrics,
    ) {
        let route = self.route.as_deref().unwrap_or(NONE);
        let time_ms = unix_time_ms();
        let enter = |call: Option<LedgerCall>, baseline_cost, summary: Option<RequestSummary>| {
            metrics.count_costs(&self.whom, route, call.as_ref().and_then(|call| call.cost), baseline_cost);
            metrics.ledger.push(LedgerRow {
                time_ms,
                request_id: id.clone(),
                whom: self.whom.clone(),
                model: self.model.clone(),
                route: self.route.clone(),
                stage: self.stage,
                call,
                baseline_cost,
                features: summary.as_ref().and_then(|_| self.features.clone()),
                summary: summary.unwrap_or_default(),
            });
        };
        let is_answer = |it: &Account| it.was_sent && it.purpose.answers();
        let answer = accounts.iter().rposition(is_answer);
        let followed = self.baseline.as_ref().zip(answer);
        let has_strayed =
            followed.is_some_and(|(baseline, at)| baseline.follow(&accounts[at].backend, &metrics.strayed));
        for (position, account) in accounts.iter().enumerate().filter(|(_, account)| account.was_sent) {
            metrics.count_tokens(route, account);
            let baseline_cost = match &self.baseline {
                _ if self.relayed_as.is_some() || self.lacks_baseline => account.cost,
                Some(baseline) => baseline.cost_of(account, has_strayed),
                None => account.cost.map(|_| 0.0),
            };
            enter(Some(self.call_of(account)), baseline_cost, summary.take_if(|_| answer == Some(position)));
        }
        if summary.is_some() {
            enter(None, self.baseline.as_ref().zip(self.reused).map(|(baseline, it)| baseline.cost_for(it)), summary);
        }
    }

    fn call_of(&self, account: &Account) -> LedgerCall {
        LedgerCall {
            backend: account.backend.name.clone(),
            purpose: self.relayed_as.filter(|_| account.purpose.answers()).unwrap_or(account.purpose.name()),
            outcome: account.outcome,
            usage: account.usage,
            units: account.units,
            is_estimated: account.is_estimated,
            cost: account.cost,
            first_byte: account.first_byte,
            took: account.took,
        }
    }
}
