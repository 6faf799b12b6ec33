//! The `semantic` stage: what one message means, taken by itself.

use std::sync::{Arc, atomic::Ordering};

use super::{
    Decider, Decision, Stage, Target,
    scorer::{Candidate, Scores, probability},
    text::head,
    windows,
};
use crate::{config::RouteId, encoder::EncodeError};

/// The best window of a message.
#[derive(Clone)]
pub struct Reading {
    pub scores: Arc<Scores>,
    pub best: Candidate,
    pub accepted: bool,
}

impl Decider<'_> {
    /// `None` if the message has no text, or no route can be matched by meaning.
    pub(super) async fn reading(&self, message: &str) -> Result<Option<Reading>, EncodeError> {
        let text = self.without_ignored(message);
        if text.trim().is_empty() {
            return Ok(None);
        }
        let windows = windows::ends(text.trim());
        let scored = self.read(&windows.iter().map(|window| window.text).collect::<Vec<_>>()).await?;
        let readings = windows.iter().zip(scored).filter_map(|(window, scores)| {
            let reading = self.judged(scores, window.penalty)?;
            Some((reading.best.evidence - window.penalty, reading))
        });
        Ok(readings.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, reading)| reading))
    }

    pub(super) fn judged(&self, scores: Arc<Scores>, penalty: f32) -> Option<Reading> {
        let best = scores.candidates(|route| self.query.allows(route)).next()?;
        Some(Reading { accepted: self.accepts(&best, penalty), best, scores })
    }

    pub(super) async fn read(&self, texts: &[&str]) -> Result<Vec<Arc<Scores>>, EncodeError> {
        let Some(reader) = &self.router.reader else { return Ok(Vec::new()) };
        let (scores, remembered) = reader.read(texts).await?;
        self.computed.fetch_or(!remembered, Ordering::Relaxed);
        Ok(scores)
    }

    pub(super) fn accepts(&self, candidate: &Candidate, penalty: f32) -> bool {
        match self.config.routes[candidate.route].min_confidence {
            Some(least) => candidate.confidence >= least,
            None => candidate.evidence > penalty,
        }
    }

    /// The best route if it is good enough, and else the default.
    pub(super) fn semantic(&self, reading: &Reading) -> Decision {
        let (best, default) = (reading.best, self.config.routing.default);
        let route = &self.config.routes[best.route];
        if reading.accepted {
            return Decision::new(
                Target::Route(best.route),
                Stage::Semantic,
                best.confidence,
                self.closest(best.route, &reading.scores),
            );
        }
        let reason = match route.min_confidence {
            Some(least) => format!("the best route, `{}`, is under its min_confidence of {least}", route.name),
            None => format!("no route is close enough. The best is `{}`", route.name),
        };
        let own = if best.route == default { best.confidence } else { 0.0 };
        Decision::new(Target::Route(default), Stage::Default, own + probability(-best.evidence), reason)
    }

    pub(super) fn closest(&self, route: RouteId, scores: &Scores) -> String {
        const QUOTED_WORDS: usize = 16;
        match self.router.nearest(scores).find(|(example, _)| example.route == route) {
            Some((example, _)) => {
                let quoted = head(&example.text, QUOTED_WORDS);
                format!(
                    "closest to \"{}{}\"",
                    quoted.replace('\n', " "),
                    if quoted.len() < example.text.len() { "…" } else { "" }
                )
            }
            None => "closest to the route's utterances as a whole".into(),
        }
    }
}
