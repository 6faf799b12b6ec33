//! Turns what has happened to a request into the ledger's rows.

use serde_json::json;

use crate::{
    accounts::{Account, Purpose, RequestSummary, milliseconds},
    telemetry::{Facts, Trace},
};

impl Facts {
    /// Each account is counted once, however often this is called.
    pub fn settle(&mut self, trace: &Trace, summary: Option<RequestSummary>) {
        let settled = std::mem::replace(&mut self.settled, self.accounts.len());
        if settled < self.accounts.len() || summary.is_some() {
            self.attribution.settle(&trace.id, &self.accounts[settled..], summary, &trace.metrics);
        }
    }

    /// `None` if the request was in no trial, or the response cache answered it.
    pub fn close_trial(&mut self, has_failed: bool, is_whole: bool) -> Option<String> {
        let mut trial = self.attribution.trial.take().filter(|_| self.attribution.reused.is_none())?;
        let is_stood_in_for = self.grounded.is_none() && self.backend.as_ref().is_some_and(|it| *it != trial.planned);
        trial.failed = has_failed || self.rescuer.is_some() || is_stood_in_for;
        if is_whole && !trial.failed {
            let answers = || self.accounts.iter().filter(|account| account.purpose.answers());
            trial.ms = Some(milliseconds(answers().map(|account| account.took).sum()));
            trial.cost = answers().map(|account| account.cost).sum();
        }
        serde_json::to_string(&trial).ok()
    }

    /// `None` if the row's own call is the whole story.
    pub fn details(&self) -> Option<String> {
        let is_plain_call = |call: &Account| call.purpose == Purpose::Answer && call.outcome == "ok";
        let is_plain = self.accounts.len() <= 1 && self.accounts.iter().all(is_plain_call);
        (!is_plain || !self.tools.is_empty() || self.error.is_some()).then(|| {
            let details = json!({
                "backend": self.backend, "on_error": self.rescuer, "error": self.error,
                "tokens": self.usage(|_| true).total(), "cost": self.cost(), "unpriced_calls": self.unpriced_calls(),
                "attempts": self.accounts, "tool_calls": self.tools,
            });
            details.to_string()
        })
    }
}
