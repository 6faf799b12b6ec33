//! The `semantic` stage: what one message means, taken by itself.

use std::sync::{Arc, atomic::Ordering};

use super::{
    Decider, Decision, Stage, Target,
    context::CLEAR,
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
    pub penalty: f32,
}

impl Reading {
    fn strength(&self) -> f32 {
        self.best.evidence - self.penalty
    }
}

impl Decider<'_> {
    /// `None` if the message has no text, or no route can be matched by meaning.
    pub(super) async fn reading(&self, message: &str) -> Result<Option<Reading>, EncodeError> {
        self.read_message(message, false).await
    }

    /// The same for the latest message. Following a conversation takes the transformer's vectors, and guards have
    /// had them made already, so only the rest begin with the quick stage.
    pub(super) async fn latest_reading(&self, message: &str) -> Result<Option<Reading>, EncodeError> {
        self.read_message(message, !self.has_history() && self.router.guards_by_meaning.is_empty()).await
    }

    async fn read_message(&self, message: &str, may_glance: bool) -> Result<Option<Reading>, EncodeError> {
        let text = self.without_ignored(message);
        let Some(reader) = self.router.reader.as_ref().filter(|_| !text.trim().is_empty()) else { return Ok(None) };
        // The shortest costs the least, and is the likeliest to be the request.
        let mut windows = windows::ends(text.trim());
        windows.sort_by_key(|window| window.text.len());
        // A message may quote one task inside another, so a match with a broad route ends nothing early.
        let is_whole = windows.len() == 1;
        let is_final = |reading: &Reading| is_whole || !reader.scorer.is_broad(reading.best.route);
        if let Some(window) = windows.first().filter(|_| may_glance && reader.scorer.has_quick_stage()) {
            let (scores, remembered) = reader.glance(window.text).await?;
            self.computed.fetch_or(!remembered, Ordering::Relaxed);
            if let Some(reading) = scores
                .and_then(|scores| self.judged(scores, window.penalty))
                .filter(|reading| self.settles(reading) && is_final(reading))
            {
                return Ok(Some(reading));
            }
        }
        let mut best: Option<Reading> = None;
        for window in windows {
            let reading = self.read(&[window.text]).await?.pop().and_then(|scores| self.judged(scores, window.penalty));
            best = best.into_iter().chain(reading).max_by(|a, b| a.strength().total_cmp(&b.strength()));
            if best.as_ref().is_some_and(|best| best.accepted && best.strength() > CLEAR && is_final(best)) {
                break;
            }
        }
        Ok(best)
    }

    /// A `min_confidence` and the judge's threshold are measured against the full scorer, unless this clears them.
    fn settles(&self, quick: &Reading) -> bool {
        let needed = self.config.routing.judge.as_ref().map_or(0.0, |judge| judge.unsure_below);
        quick.strength() > 1.0
            && quick.best.confidence >= needed
            && self.config.routes[quick.best.route].min_confidence.is_none()
    }

    pub(super) fn judged(&self, scores: Arc<Scores>, penalty: f32) -> Option<Reading> {
        let best = match self.query.caller.is_limited() {
            true => scores.candidates(|route| self.query.allows(route)).next()?,
            false => scores.best?,
        };
        Some(Reading { accepted: self.accepts(&best, penalty), best, scores, penalty })
    }

    pub(super) async fn read(&self, texts: &[&str]) -> Result<Vec<Arc<Scores>>, EncodeError> {
        let Some(reader) = &self.router.reader else { return Ok(Vec::new()) };
        let (scores, fresh) = reader.read(texts, self.query.trace).await?;
        if fresh > 0 {
            self.computed.store(true, Ordering::Relaxed);
            self.query.trace.metrics.encoded.inc_by(fresh as u64);
        }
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
            Some((example, _)) if example.is_learned => "closest to a learned example".into(),
            Some((example, _)) => {
                let quoted = head(&example.text, QUOTED_WORDS);
                let quoted = if quoted.contains('\n') { &quoted.replace('\n', " ") } else { quoted };
                ["closest to \"", quoted, if quoted.len() < example.text.len() { "…\"" } else { "\"" }].concat()
            }
            None => "closest to the route's utterances as a whole".into(),
        }
    }
}
