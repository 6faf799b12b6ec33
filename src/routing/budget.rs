//! The `budget` stage: a key that has spent its budget goes on through the route named for that.

use super::{Decider, Decision, Stage, Target};

impl Decider<'_> {
    /// Guards hold whatever they cost, and a fixed reply costs nothing.
    pub(super) fn within_budget(&self, decision: Decision) -> Decision {
        let Some(cheaper) = self.query.caller.diverted_to else { return decision };
        let is_free = |route| self.query.allows(route) && self.config.routes[route].has_fixed_reply();
        if decision.stage == Stage::Guard || (decision.intents.is_empty() && decision.route().is_some_and(is_free)) {
            return decision;
        }
        let reason = format!("the key's budget is spent, or else it would go to `{}`", decision.label(self.config));
        Decision { scores: decision.scores, ..Decision::new(Target::Route(cheaper), Stage::Budget, 1.0, reason) }
    }
}
