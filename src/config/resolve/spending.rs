//! `ledger`, and budgets.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{Place, Resolver, file, values};
use crate::{
    Action, Backend, Budget, Config, EncoderSource, Ledger, ModelName, Period, Recording, Route, RouteId,
    diagnostics::Diagnostics,
};

const DAY: Duration = Duration::from_secs(24 * 3600);

impl Resolver<'_> {
    /// Its baseline is only the one that is named.
    pub(super) fn ledger(&mut self, written: Option<file::LedgerOrOff>) -> Ledger {
        let (is_on, written) = match written {
            Some(file::LedgerOrOff::On(ledger)) => (true, ledger),
            other => (other.is_none(), file::Ledger::default()),
        };
        let place = Place::top("ledger");
        let named = written.baseline.and_then(|name| self.backend_named(place.key("baseline"), &name));
        if let Some(backend) = named.as_ref().filter(|backend| backend.price.is_none() && self.wants_prices) {
            self.error(place.key("baseline"), format!("the backend `{}` needs a `price`", backend.name));
        }
        let keep = self.parsed(place.key("keep"), written.keep, values::duration, 90 * DAY);
        let record = written.record.map(|record| Recording {
            share: record.share.unwrap_or(1.0),
            keep: self.parsed(place.key("record").key("keep"), record.keep, values::duration, Recording::USUAL_KEEP),
            size: self.parsed(place.key("record").key("size"), record.size, values::size, 1 << 30),
        });
        Ledger { is_on, keep, baseline: named, record }
    }

    /// `place` is that of the key, the team or its users, and `routes` are those that they are limited to.
    pub(super) fn budget(
        &mut self,
        place: &Place,
        written: Option<file::Budget>,
        routes: Option<&[RouteId]>,
        ledger: &Ledger,
    ) -> Option<Budget> {
        let written = written?;
        let place = place.key("budget");
        let then = written.then.and_then(|name| self.route_named(place.key("then"), &name));
        if then.zip(routes).is_some_and(|(then, routes)| !routes.contains(&then)) {
            self.error(place.key("then"), "add this route to the key's `routes`, or to its team's");
        }
        self.accept(place, check_ledger(written.per, ledger));
        Some(Budget { amount: written.amount, per: written.per, then })
    }
}

pub fn check_ledger(per: Period, ledger: &Ledger) -> Result<(), String> {
    let days = match per {
        Period::Day => 1,
        Period::Week => 7,
        Period::Month => 31,
    };
    if ledger.is_on && ledger.keep >= days * DAY {
        return Ok(());
    }
    Err(format!("this is counted from the ledger, which must be on, with a `keep` of at least {days}d"))
}

/// The dearest backend that some route answers with. One that only judges, shadows or stands in for another would make
/// a saving out of nothing.
pub(super) fn usual_baseline(routes: &[Route]) -> Option<Arc<Backend>> {
    let models = routes.iter().flat_map(Route::actions).flat_map(Action::answering_models);
    let priced = models.filter_map(|model| Some((model.backend().price.as_ref()?.of_usual_call(), model.backend())));
    priced.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, backend)| backend.clone())
}

pub(super) fn refuse_gaps(config: &Config, diagnostics: &mut Diagnostics) {
    let server = Place::top("server");
    let mut check = |place: Place, budget: Option<Budget>, routes: &Option<Vec<RouteId>>| {
        if let Some(gap) = budget.and_then(|_| gap_in_budget(routes.as_deref(), config)) {
            diagnostics.error(place.key("budget"), gap);
        }
    };
    for (index, listed) in config.server.api_keys.iter().enumerate() {
        check(server.key("api_keys").item(index), listed.key.caps.budget, &listed.key.routes);
    }
    for team in config.server.teams.values() {
        let place = server.key("teams").key(&team.name);
        check(place.key("each_user"), team.each_user.budget, &team.routes);
        check(place, team.caps.budget, &team.routes);
    }
}

/// Why a budget would not hold for one who is limited to the `allowed` routes: they can cause calls that have no price.
pub fn gap_in_budget(allowed: Option<&[RouteId]>, config: &Config) -> Option<String> {
    let may_use = |(id, route): &(RouteId, &Route)| route.guard || allowed.is_none_or(|own| own.contains(id));
    let routes = config.routes.iter().enumerate().filter(may_use).map(|(_, route)| route);
    let judge = config.routing.judge.as_ref().map(|judge| &judge.model);
    let models = routes.flat_map(Route::actions).flat_map(Action::all_models).chain(judge);
    let own_names = config.backends.iter().filter(|it| it.is_pinnable() || !it.services.is_empty());
    let by_name = own_names.chain(config.models.iter().flat_map(ModelName::backends)).filter(|_| allowed.is_none());
    let encoder = if let EncoderSource::Remote { backend, .. } = &config.encoder.source { Some(backend) } else { None };
    let reached = models.flat_map(|model| &model.backends).chain(by_name).chain(encoder);
    let unpriced = reached.filter(|backend| !backend.has_prices() && !backend.is_self_hosted());
    let names: BTreeSet<String> = unpriced.map(|backend| format!("`{}`", backend.name)).collect();
    (!names.is_empty()).then(|| {
        format!(
            "calls to {} would not count against this. Add a `price`, even `{{input: 0, output: 0}}`, or run \
             `pointsman prices --write`",
            Vec::from_iter(names).join(", ")
        )
    })
}
