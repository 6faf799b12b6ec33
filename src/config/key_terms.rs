//! The terms of a key in the store. They name a team and routes, so each config resolves them anew.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    ApiKey, Budget, Caps, Config, Period, did_you_mean,
    resolve::{spending, values},
};

/// They are stored, so a field's name and meaning must never change.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyTerms {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetTerms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_minute: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_per_minute: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routes: Option<Box<[String]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<bool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetTerms {
    pub amount: f64,
    pub per: Period,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<Box<str>>,
}

impl BudgetTerms {
    /// Reads `20/month`.
    pub fn parse(text: &str) -> Option<Self> {
        let (amount, per) = text.split_once('/')?;
        let per = Period::ALL.into_iter().find(|period| period.name().eq_ignore_ascii_case(per.trim()))?;
        Some(Self { amount: amount.trim().parse().ok()?, per, then: None })
    }
}

impl Config {
    /// What this config lacks only ever narrows what the key may do. The error says why it cannot be used at all.
    pub fn key_with(&self, name: &Arc<str>, terms: &KeyTerms) -> Result<ApiKey, String> {
        let team = terms.team.as_deref().map(|team| {
            let missing = || format!("its team `{team}` is not in `server.teams`");
            self.server.teams.get(team).cloned().ok_or_else(missing)
        });
        let mut key = ApiKey::plain(name.clone(), team.transpose()?);
        if let Some(routes) = &terms.routes {
            key.keep_to(routes.iter().filter_map(|route| self.route_named(route)).collect());
        }
        let budget = terms.budget.as_ref().map(|BudgetTerms { amount, per, then }| Budget {
            amount: *amount,
            per: *per,
            then: then.as_deref().and_then(|route| self.route_named(route)),
        });
        if let Some(budget) = budget {
            spending::check_ledger(budget.per, &self.ledger)
                .map_err(|cause| format!("it has a budget, and {cause}"))?;
        }
        key.caps =
            Caps { budget, requests_per_minute: terms.requests_per_minute, tokens_per_minute: terms.tokens_per_minute };
        key.user = terms.user.clone();
        key.expires_ms = terms.expires_ms;
        key.is_recorded = terms.record != Some(false);
        Ok(key)
    }

    /// Holds new terms to all that a key in the config is held to.
    pub fn check_key(&self, name: &str, terms: &KeyTerms) -> Result<(), String> {
        values::key_name(name)?;
        if matches!(name, "." | "..") {
            return Err("a URL could not hold this name".into());
        }
        if let Some(team) = terms.team.as_deref().filter(|team| !self.server.teams.contains_key(*team)) {
            let hint = match self.server.teams.is_empty() {
                true => "Add it to `server.teams`".into(),
                false => did_you_mean(team, self.server.teams.keys().map(|name| &**name)),
            };
            return Err(format!("no team is named `{}`. {hint}", team.escape_debug()));
        }
        let key = self.key_with(&name.into(), terms)?;
        let then = terms.budget.as_ref().and_then(|budget| budget.then.as_deref());
        for route in terms.routes.iter().flatten().map(String::as_str).chain(then) {
            let Some(id) = self.route_named(route) else {
                let hint = did_you_mean(route, self.route_names());
                return Err(format!("no route is named `{}`. {hint}", route.escape_debug()));
            };
            if !key.allows(id) {
                return Err(format!("the route `{route}` must be among the key's routes, and among its team's"));
            }
        }
        if [terms.requests_per_minute, terms.tokens_per_minute].contains(&Some(0)) {
            return Err("a rate limit must be at least 1".into());
        }
        let Some(budget) = key.caps.budget else { return Ok(()) };
        if !(budget.amount.is_finite() && budget.amount >= 0.0) {
            return Err("a budget's amount must be a number of at least 0".into());
        }
        let gap = spending::gap_in_budget(key.routes.as_deref(), self);
        gap.map_or(Ok(()), |gap| Err(format!("the budget would not hold: {gap}")))
    }
}
