//! The `guard` stage, which comes before all others and never fails open.

use super::{Decider, Decision, Stage, Target, text::without_marks, windows};
use crate::{
    config::{Route, RouteId, Scope},
    encoder::EncodeError,
    wire::{Message, Role},
};

impl Decider<'_> {
    pub(super) async fn guard(&self) -> Result<Option<Decision>, EncodeError> {
        let (messages, routes) = (self.query.request.messages(), &self.config.routes);
        // A backend reads neighbouring user messages as one, so all since the last reply are the latest.
        let before = &messages[..self.query.request.latest_user_position().unwrap_or(0)];
        let (earlier, latest) =
            messages.split_at(before.iter().rposition(|it| it.role == Role::Assistant).unwrap_or(0));
        let now = match self.first_rule(&self.query.request.latest_user_text(), |_, route, _| route.guard) {
            Some(matched) => Some(by_rule(matched)),
            None => self.guard_among(latest, |_| true).await?,
        };
        // Any guard but one that calls no model would send a kept conversation elsewhere.
        let is_final = now.as_ref().and_then(Decision::route).is_some_and(|id| routes[id].has_fixed_reply());
        if is_final || !self.router.has_sticky_guards {
            return Ok(now);
        }
        let kept = self
            .guard_among(earlier, |route| route.sticky)
            .await?
            .filter(|kept| kept.route() != now.as_ref().and_then(Decision::route));
        Ok(kept
            .map(|kept| Decision {
                reason: format!("an earlier turn keeps the conversation here: {}", kept.reason),
                ..kept
            })
            .or(now))
    }

    /// The guard that catches the first user message which any `eligible` one catches.
    async fn guard_among(
        &self,
        messages: &[Message],
        eligible: fn(&Route) -> bool,
    ) -> Result<Option<Decision>, EncodeError> {
        let is_eligible = |route: &Route| route.guard && eligible(route);
        for message in messages.iter().filter(|message| matches!(message.role, Role::User | Role::Note)) {
            let text = message.text();
            let matched = self.first_rule(&text, |_, route, rule| {
                is_eligible(route) && rule.reads_text() && rule.scope == Scope::Latest
            });
            let decision = match matched {
                Some(matched) => Some(by_rule(matched)),
                None => self.guard_by_meaning(&text, &is_eligible).await?,
            };
            if decision.is_some() {
                return Ok(decision);
            }
        }
        Ok(None)
    }

    async fn guard_by_meaning(
        &self,
        latest: &str,
        is_eligible: &(dyn Fn(&Route) -> bool + Sync),
    ) -> Result<Option<Decision>, EncodeError> {
        let can_match = self.router.guards_by_meaning.iter().any(|id| is_eligible(&self.config.routes[*id]));
        if !can_match || latest.trim().is_empty() {
            return Ok(None);
        }
        // Ignored blocks are read too: anyone can type their tags.
        let stripped = self.without_ignored(latest);
        let untagged = without_marks(latest, &self.config.routing.ignore_tags);
        let mut windows =
            [windows::ends(stripped.trim()), windows::ends(untagged.trim()), windows::sentences(untagged.trim())]
                .concat();
        let mut seen = std::collections::HashSet::new();
        windows.retain(|window| !window.text.is_empty() && seen.insert(window.text));
        let scored = self.read(&windows.iter().map(|window| window.text).collect::<Vec<_>>()).await?;
        let matches = windows.iter().zip(scored).filter_map(|(window, scores)| {
            let best = scores.best?;
            let is_match = is_eligible(&self.config.routes[best.route]) && self.accepts(&best, window.penalty);
            is_match.then_some((best, scores))
        });
        Ok(matches.max_by(|a, b| a.0.confidence.total_cmp(&b.0.confidence)).map(|(best, scores)| {
            let reason = self.closest(best.route, &scores);
            Decision {
                scores: Some(scores),
                ..Decision::new(Target::Route(best.route), Stage::Guard, best.confidence, reason)
            }
        }))
    }
}

fn by_rule((route, reason): (RouteId, String)) -> Decision {
    Decision::new(Target::Route(route), Stage::Guard, 1.0, reason)
}
