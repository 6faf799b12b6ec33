//! What has happened to one request so far.

use std::{sync::Arc, time::Instant};

use http::StatusCode;

use pointsman_wire::Usage;

use crate::accounts::{Account, CostAttribution, ToolAccount};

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
pub(crate) struct Facts {
    pub backend: Option<Arc<str>>,
    /// What the translation for that backend left out.
    pub dropped: Vec<String>,
    pub has_stream: bool,
    pub has_stand_in: bool,
    pub first_token: Option<Instant>,
    pub accounts: Vec<Account>,
    /// How many of them are in the metrics and the ledger.
    pub settled: usize,
    pub attribution: CostAttribution,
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

    /// Of the calls that have a price.
    pub(crate) fn cost(&self) -> f64 {
        self.accounts.iter().filter_map(|account| account.cost).fold(0.0, |total, cost| total + cost)
    }

    pub(crate) fn unpriced_calls(&self) -> usize {
        self.accounts.iter().filter(|it| it.was_sent && it.cost.is_none()).count()
    }
}
