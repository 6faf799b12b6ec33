//! The `guard` stage, which comes before all others and never fails open.

use super::{Decider, Decision, Stage, Target, text::without_marks, windows};
use crate::encoder::EncodeError;

impl Decider<'_> {
    pub(super) async fn guard(&self, latest: &str) -> Result<Option<Decision>, EncodeError> {
        if let Some((route, reason)) = self.first_rule(latest, |_, route, _| route.guard) {
            return Ok(Some(Decision::new(Target::Route(route), Stage::Guard, 1.0, reason)));
        }
        if !self.router.guards_by_meaning || latest.trim().is_empty() {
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
            let is_match = self.config.routes[best.route].guard && self.accepts(&best, window.penalty);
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
