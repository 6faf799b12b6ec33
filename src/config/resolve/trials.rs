//! A route's `split` and `shadow`.

use indexmap::IndexMap;

use super::{Place, Resolver, file};
use crate::{Action, Model, Route, Shadow, Split};

impl Resolver<'_> {
    /// The route's action on its first side, and its `split`.
    pub(super) fn splitting(
        &mut self,
        place: &Place,
        mut route: file::Route,
        weights: IndexMap<String, f64>,
    ) -> Option<(Action, Split)> {
        let own = place.key("split");
        let total = weights.values().sum::<f64>();
        if route.backend.is_some() || route.reply.is_some() || route.choose.is_some() {
            return self.accept(own, Err("this takes the place of `backend`, of `choose` and of `reply`"));
        }
        if !(2..=Split::MAX_SIDES).contains(&weights.len()) {
            return self.accept(own, Err(format!("list from 2 to {} backends, each with its share", Split::MAX_SIDES)));
        }
        if weights.values().any(|weight| *weight < 0.0) || !total.is_normal() {
            return self.accept(own, Err("no share can be negative, and one must be above zero"));
        }
        let chains = weights.keys().map(|name| {
            self.chain(own.key(name), name, route.fallback.as_deref().map(|names| (place.key("fallback"), names)))
        });
        let chains: Vec<_> = chains.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
        route.backend = weights.keys().next().cloned();
        let action = self.action(place, route)?;
        let sides = chains.iter().zip(weights.values()).map(|(chain, weight)| (chain[0].clone(), weight / total));
        let split = Split::new(sides.collect(), chains.iter().map(|chain| action.with_backends(chain)).collect());
        Some((action, split))
    }

    pub(super) fn shadow(&mut self, place: Place, written: file::Shadow, route: &Route) -> Option<Shadow> {
        let backends = self.chain(place.key("backend"), &written.backend, Some((place.clone(), &[])))?;
        self.needs_own_key(place.key("backend"), &backends[0], "a shadow");
        let model = self.accept(place.clone(), route.model().ok_or("this applies only to a route with a backend"))?;
        if !matches!(route.action, Action::Forward(_)) {
            self.diagnostics.warn(place, "the shadow gets none of this route's tools or documents");
        }
        let share = written.share.unwrap_or(1.0);
        let max_in_flight = written.max_in_flight.unwrap_or(32);
        Some(Shadow { model: Model { backends, ..model.clone() }, share, max_in_flight })
    }
}
