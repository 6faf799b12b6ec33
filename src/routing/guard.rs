//! The `guard` stage, which comes before all others and never fails open.

use pointsman_config::{Route, RouteId, Scope};
use pointsman_encoder::EncodeError;
use pointsman_wire::{Message, Role};

use super::{Decider, Decision, Stage, Target, semantic::CORRECTED, text::without_marks, windows};

impl Decider<'_> {
    pub(super) async fn guard(&self) -> Result<Option<Decision>, EncodeError> {
        let messages = self.query.request.messages();
        let routes = &self.config.routes;
        // A backend reads neighbouring user messages as one, so all since the last reply are the latest.
        let before = &messages[..self.query.request.latest_user_position().unwrap_or(0)];
        let (earlier, latest) =
            messages.split_at(before.iter().rposition(|it| it.role == Role::Assistant).unwrap_or(0));
        let text = self.query.request.latest_user_text();
        if let Some(private) = self.first_rule(&text, |_, route, _| route.seal.is_some()) {
            return self.blocked(&text, latest).await.map(|blocked| blocked.or(Some(by_rule(private))));
        }
        let now = match self.first_rule(&text, |_, route, _| route.guard && route.seal.is_none()) {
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

    /// Only a guard that calls no model may take private data from its own. A remote encoder is not shown it.
    async fn blocked(&self, text: &str, latest: &[Message]) -> Result<Option<Decision>, EncodeError> {
        match self.first_rule(text, |_, route, _| route.guard && route.has_fixed_reply()) {
            Some(matched) => Ok(Some(by_rule(matched))),
            None if self.router.reader.as_ref().is_some_and(|reader| !reader.encoder.is_local()) => Ok(None),
            None => self.guard_among(latest, Route::has_fixed_reply).await,
        }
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
        let stripped = self.request_in(latest);
        let routes = &self.config.routes;
        let is_eligible = |route: RouteId| is_eligible(&routes[route]);
        let caught =
            |route, confidence, reason: &str| Decision::new(Target::Route(route), Stage::Guard, confidence, reason);
        match self.correction_of(&stripped) {
            Some(route) if is_eligible(route) => return Ok(Some(caught(route, 1.0, CORRECTED))),
            // A correction vouches only for what was read of it.
            Some(route) if !routes[route].guard && stripped.len() == latest.len() => return Ok(None),
            _ => {}
        }
        if !self.router.guards_by_meaning.iter().copied().any(is_eligible) || latest.trim().is_empty() {
            return Ok(None);
        }
        // Ignored blocks are read too: anyone can type their tags.
        let untagged = without_marks(latest, &self.config.routing.ignore_tags);
        let mut windows =
            [windows::ends(stripped.trim()), windows::ends(untagged.trim()), windows::sentences(untagged.trim())]
                .concat();
        let mut seen = std::collections::HashSet::new();
        windows.retain(|window| !window.text.is_empty() && seen.insert(window.text));
        let scored = self.read(&windows).await?;
        let matches = windows.iter().zip(&scored).flat_map(|(window, scores)| {
            let guards = scores.guards().filter(|it| is_eligible(it.route) && self.accepts(it, window.penalty));
            guards.map(move |guard| (guard, scores))
        });
        if let Some((guard, scores)) = matches.max_by(|a, b| a.0.confidence.total_cmp(&b.0.confidence)) {
            let decision = caught(guard.route, guard.confidence, &self.closest(guard.route, scores));
            return Ok(Some(Decision { scores: Some(scores.clone()), ..decision }));
        }
        let Some(first) = scored.first() else { return Ok(None) };
        let lesson = self.lesson_for(&windows::ends(stripped.trim()), first).await?.filter(|it| is_eligible(it.0));
        Ok(lesson.map(|(route, likeness)| caught(route, likeness, "closest to a learned example")))
    }
}

fn by_rule((route, reason): (RouteId, String)) -> Decision {
    Decision::new(Target::Route(route), Stage::Guard, 1.0, reason)
}
