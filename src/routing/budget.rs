//! The `budget` stage: a request whose budget is spent goes on through the route named for that.

use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Action, Route};

use super::{Decider, Decision, Stage, Target};

impl Decider<'_> {
    /// Guards hold whatever they cost, and a fixed reply costs nothing.
    pub(super) fn within_budget(&self, decision: Decision) -> Result<Decision, ApiError> {
        let Some(cheaper) = self.query.caller.diverted_to else { return Ok(decision) };
        let routes = &self.config.routes;
        let is_free = |route| self.query.allows(route) && routes[route].has_fixed_reply();
        if decision.stage == Stage::Guard || (decision.intents.is_empty() && decision.route().is_some_and(is_free)) {
            return Ok(decision);
        }
        let mut meant = decision.routes().into_iter().filter(|id| *id != cheaper).map(|id| &routes[id]);
        if let Some(route) = meant.find(|route| self.keeps_its_text(route) && !stays_within(&routes[cheaper], route)) {
            let message = format!(
                "This key, its user or its team has spent its budget, and the route `{}` lets its requests go to no other backend.",
                route.name
            );
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", message).without_retry());
        }
        let reason = format!("a budget is spent, or else it would go to `{}`", decision.label(self.config));
        Ok(Decision { scores: decision.scores, ..Decision::new(Target::Route(cheaper), Stage::Budget, 1.0, reason) })
    }

    fn keeps_its_text(&self, route: &Route) -> bool {
        let latest = self.query.request.latest_user_text();
        let mut for_private_data = route.rules.iter().filter(|rule| rule.contains.is_some());
        route.keeps_to_its_backends || for_private_data.any(|rule| self.subject.holds(rule, &latest, false).is_some())
    }
}

/// Whether `cheaper` sends a request only where `meant` would.
fn stays_within(cheaper: &Route, meant: &Route) -> bool {
    let own: Vec<_> =
        meant.actions().into_iter().flat_map(Action::answering_models).flat_map(|it| &it.backends).collect();
    let stays = |action: &Action| match action {
        Action::Reply(_) => true,
        Action::Forward(model) => model.backends.iter().all(|backend| own.iter().any(|it| it.name == backend.name)),
        _ => false,
    };
    cheaper.actions().into_iter().all(stays) && cheaper.shadow.is_none() && cheaper.on_error.is_none()
}
