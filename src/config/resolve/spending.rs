//! `ledger`, and the keys' budgets.

use std::time::Duration;

use super::{Place, Resolver, file, values};
use crate::config::{ApiKey, KeyBudget, Ledger, Period, Recording, RouteId};

const DAY: Duration = Duration::from_secs(24 * 3600);

impl Resolver<'_> {
    pub(super) fn ledger(&mut self, written: Option<file::LedgerOrOff>) -> Ledger {
        let (is_on, written) = match written {
            Some(file::LedgerOrOff::On(ledger)) => (true, ledger),
            other => (other.is_none(), file::Ledger::default()),
        };
        let place = Place::top("ledger");
        let named = written.baseline.and_then(|name| self.backend_named(place.key("baseline"), &name));
        if let Some(backend) = named.as_ref().filter(|backend| backend.price.is_none()) {
            self.error(place.key("baseline"), format!("the backend `{}` needs a `price`", backend.name));
        }
        let answering = self.backends.values().flatten().filter(|backend| !backend.dialect.protocols.is_empty());
        let priced = answering.filter_map(|backend| Some((backend.price?.of_usual_call(), backend)));
        let dearest = priced.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, backend)| backend.clone());
        let keep = self.parsed(place.key("keep"), written.keep, values::duration, 90 * DAY);
        let record = written.record.map(|record| Recording {
            share: record.share.unwrap_or(1.0),
            keep: self.parsed(place.key("record").key("keep"), record.keep, values::duration, 7 * DAY),
            size: self.parsed(place.key("record").key("size"), record.size, values::size, 1 << 30),
        });
        Ledger { is_on, keep, baseline: named.or(dearest), record }
    }

    /// `routes` are those that the key is limited to.
    pub(super) fn budget(
        &mut self,
        place: &Place,
        written: file::KeyBudget,
        routes: Option<&[RouteId]>,
        ledger: &Ledger,
    ) -> KeyBudget {
        let then = written.then.and_then(|name| self.route_named(place.key("then"), &name));
        if then.zip(routes).is_some_and(|(then, routes)| !routes.contains(&then)) {
            self.error(place.key("then"), "add this route to the key's `routes`");
        }
        let days = if written.per == Period::Day { 1 } else { 31 };
        if !ledger.is_on || ledger.keep < days * DAY {
            self.error(
                place.clone(),
                format!("this is counted from the ledger, which must be on, with a `keep` of at least {days}d"),
            );
        }
        let unpriced = self.backends.values().flatten().filter(|backend| backend.price.is_none());
        let names: Vec<String> = unpriced.map(|backend| format!("`{}`", backend.name)).collect();
        if !names.is_empty() {
            let message = format!(
                "calls to {} do not count against this. Set a `price`, even one of 0, or run `pointsman prices`",
                names.join(", ")
            );
            self.diagnostics.warn(place.clone(), message);
        }
        KeyBudget { amount: written.amount, per: written.per, then }
    }

    /// During a rotation, either key would otherwise be a way round the budget.
    pub(super) fn check_shared_budget(&mut self, place: &Place, key: &ApiKey, earlier: &[std::sync::Arc<ApiKey>]) {
        if earlier.iter().any(|other| other.name == key.name && other.budget != key.budget) {
            self.error(
                place.clone(),
                format!("the keys named `{}` spend together, so give them the same `budget`", key.name),
            );
        }
    }
}
