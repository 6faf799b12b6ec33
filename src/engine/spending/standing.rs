//! Where keys, teams and users stand against their budgets: for callers, for the console and for Prometheus.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use pointsman_config::{Caps, Config, Period};
use pointsman_context::{
    accounts::{Calendar, Payer},
    telemetry::MAX_KEY_SERIES,
};
use pointsman_routing::Caller;

use super::{Budgets, without_noise};
use crate::people::time_text;

/// A key's or a team's budget, with what is spent of it.
pub struct Standing {
    pub name: Arc<str>,
    pub amount: f64,
    pub per: Period,
    pub spent: f64,
}

impl Standing {
    fn share(&self) -> f64 {
        if self.amount > 0.0 { self.spent / self.amount } else { 1.0 }
    }
}

impl Budgets {
    /// `GET /v1/usage`.
    pub async fn usage_of(&self, caller: &Caller, config: &Config) -> Value {
        let mut usage = json!({"key": null, "user": null, "team": null, "routes": null});
        if let Some(name) = &caller.user {
            usage["user"] = json!({"name": name});
        }
        let Some(key) = &caller.key else { return usage };
        self.others.await_first_reading().await;
        for (payer, caps) in Payer::with_caps(key, caller.user.as_deref()) {
            let (field, name) = match payer {
                Payer::User { name, .. } => ("user", name),
                Payer::Key(name) => ("key", Some(name)),
                Payer::Team(name) => ("team", Some(name)),
            };
            usage[field] = self.described(name, payer, caps);
        }
        let routes = key.routes.as_ref().map(|all| Vec::from_iter(all.iter().map(|id| &config.routes[*id].name)));
        usage["routes"] = json!(routes);
        if !key.is_signed_in() {
            usage["key"]["expires"] = json!(key.expires_ms.map(time_text));
        }
        usage
    }

    fn described(&self, name: Option<&str>, payer: Payer, caps: Caps) -> Value {
        let counted = self.gateway.services.metrics.ledger.spent().counted_as(payer);
        let budget = caps.budget.map(|budget| {
            let spent = self.spent_by(counted, budget.per);
            json!({
                "amount": budget.amount, "per": budget.per, "spent": spent,
                "remaining": without_noise((budget.amount - spent).max(0.0)),
                "resets": format!("{}T00:00:00Z", Calendar::now().next(budget.per)),
            })
        });
        let mut fields = json!({
            "name": name, "budget": budget,
            "requests_per_minute": caps.requests_per_minute, "tokens_per_minute": caps.tokens_per_minute,
        });
        // A member needs to know what is left of the team's budget, and no more of what the others spend.
        if !matches!(payer, Payer::Team(_)) {
            fields["spent"] = self.spent_in_periods(counted);
        }
        fields
    }

    /// For `GET /admin/keys`.
    pub async fn add_spending(&self, keys: &mut [Value]) {
        self.others.await_first_reading().await;
        for key in keys {
            key["spent"] = self.spent_in_periods(Payer::Key(key["name"].as_str().unwrap_or_default()));
        }
    }

    fn spent_in_periods(&self, payer: Payer) -> Value {
        Map::from_iter(Period::ALL.map(|period| (period.name().into(), json!(self.spent_by(payer, period))))).into()
    }

    fn spent_by(&self, payer: Payer, period: Period) -> f64 {
        let calendar = Calendar::now();
        without_noise(self.gateway.services.metrics.ledger.spent().by(payer, period, calendar))
    }

    /// Among very many, only those that have spent most of their budgets.
    pub fn of_keys(&self) -> Vec<Standing> {
        let snapshot = self.gateway.snapshot();
        let standing = |name: &Arc<str>, amount, per| Standing {
            name: name.clone(),
            amount,
            per,
            spent: self.spent_by(Payer::Key(name), per),
        };
        let listed = snapshot.config.server.api_keys.distinct();
        let listed = listed.filter_map(|key| key.caps.budget.map(|it| standing(&key.name, it.amount, it.per)));
        let stored = snapshot.keyring.all().into_iter();
        let stored =
            stored.filter_map(|key| key.terms.budget.as_ref().map(|it| standing(&key.name, it.amount, it.per)));
        let mut all: Vec<Standing> = listed.chain(stored).collect();
        if all.len() > MAX_KEY_SERIES {
            all.sort_unstable_by(|a, b| b.share().total_cmp(&a.share()));
            all.truncate(MAX_KEY_SERIES);
        }
        all
    }

    pub fn of_teams(&self) -> Vec<Standing> {
        let config = self.gateway.snapshot().config.clone();
        let teams = config.server.teams.values().filter_map(|team| {
            let budget = team.caps.budget?;
            let spent = self.spent_by(Payer::Team(&team.name), budget.per);
            Some(Standing { name: team.name.clone(), amount: budget.amount, per: budget.per, spent })
        });
        teams.collect()
    }

    /// Sets the gauges, at each scrape that is shown them.
    pub fn measure(&self) {
        let metrics = &self.gateway.services.metrics;
        for (gauge, all) in [(&metrics.budget_used, self.of_keys()), (&metrics.team_budget_used, self.of_teams())] {
            gauge.reset();
            for standing in all {
                gauge.with_label_values(&[&*standing.name]).set(standing.share());
            }
        }
    }
}
