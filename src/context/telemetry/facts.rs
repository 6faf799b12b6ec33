//! What has happened to one request so far.

use std::{sync::Arc, time::Instant};

use http::StatusCode;
use serde_json::json;

use pointsman_wire::Usage;

use super::{Account, Bill, Purpose, ToolAccount, milliseconds};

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
    pub has_stand_in: bool,
    pub first_token: Option<Instant>,
    pub accounts: Vec<Account>,
    /// How many of them are in the metrics and the ledger.
    pub settled: usize,
    pub bill: Bill,
    pub tools: Vec<ToolAccount>,
    /// The route that answered for one that failed.
    pub rescuer: Option<Arc<str>>,
    pub grounded: Option<Grounded>,
    /// `hit` or `miss`, on a route with a response cache.
    pub cache: Option<&'static str>,
    pub status: Option<StatusCode>,
    pub error: Option<String>,
    pub cause: Option<String>,
}

impl Facts {
    pub fn usage(&self, counts: impl Fn(&Account) -> bool) -> Usage {
        self.accounts.iter().filter(|account| counts(account)).fold(Usage::default(), |total, it| total.plus(it.usage))
    }

    pub fn dropped(&self) -> Option<String> {
        (!self.dropped.is_empty()).then(|| self.dropped.join(", "))
    }

    /// `None` if the request was in no trial, or the response cache answered it.
    pub(super) fn close_trial(&mut self, has_failed: bool, is_whole: bool) -> Option<String> {
        let mut trial = self.bill.trial.take().filter(|_| self.bill.reused.is_none())?;
        let is_stood_in_for = self.grounded.is_none() && self.backend.as_ref().is_some_and(|it| *it != trial.planned);
        trial.failed = has_failed || self.rescuer.is_some() || is_stood_in_for;
        if is_whole && !trial.failed {
            let answers = || self.accounts.iter().filter(|account| account.purpose.answers());
            trial.ms = Some(milliseconds(answers().map(|account| account.took).sum()));
            trial.cost = answers().map(Account::cost).sum();
        }
        serde_json::to_string(&trial).ok()
    }

    pub(super) fn details(&self) -> Option<String> {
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

    /// Of the calls that have a price.
    pub(super) fn cost(&self) -> f64 {
        self.accounts.iter().filter_map(Account::cost).fold(0.0, |total, cost| total + cost)
    }

    pub(super) fn unpriced_calls(&self) -> usize {
        self.accounts.iter().filter(|it| it.was_sent && it.cost().is_none()).count()
    }
}
