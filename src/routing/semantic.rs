//! The `semantic` stage: what one message means, taken by itself.

use std::sync::{Arc, atomic::Ordering};

use pointsman_config::RouteId;
use pointsman_encoder::{EncodeError, Priority, Urgency};

use super::{
    Decider, Decision, Stage, Target,
    reader::Pieces,
    scorer::{Candidate, Scorer, Scores, Source},
    text::head,
    windows::{self, Window},
};

/// What a message is taken to mean.
#[derive(Clone)]
pub struct Reading {
    pub scores: Arc<Scores>,
    pub best: Candidate,
    pub accepted: bool,
    pub penalty: f32,
    pub basis: Basis,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Scores,
    /// A person gave this very message its route.
    Correction,
    /// A long learned example is like it in every part.
    Lesson,
    /// It means nothing by itself.
    Conversation,
}

/// From this width on, a route counts as broad.
const HALF_BROAD: f32 = 0.5;
pub const CORRECTED: &str = "a person gave this message its route";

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

    /// The same for the latest message.
    pub(super) async fn latest_reading(&self, message: &str) -> Result<Option<Reading>, EncodeError> {
        let reading = self.read_message(message, !self.has_history()).await;
        if let Some(reader) = self.router.reader.as_ref().filter(|_| self.computed.load(Ordering::Relaxed)) {
            reader.encoder.scripts().note(&self.request_in(message));
        }
        reading
    }

    async fn read_message(&self, message: &str, is_opening: bool) -> Result<Option<Reading>, EncodeError> {
        let text = self.request_in(message);
        let text = text.trim();
        let Some(reader) = self.router.reader.as_ref().filter(|_| !text.is_empty()) else { return Ok(None) };
        let windows = windows::ends(text);
        let pieces = &mut Pieces::default();
        let mut middle = Vec::new();
        let mut reading = None;
        if reader.scorer.has_topics() {
            middle = windows::middle(text, &windows);
            reading = self.best_window(&windows, &middle, pieces).await?;
        }
        let is_read_whole = reading.is_some() && matches!(windows[..], [only] if only.text.len() == text.len());
        if !is_read_whole {
            reading = self.with_whole(&reader.scorer, text, [&windows, &middle], pieces, reading).await?;
        }
        let Some(reading) = reading else { return Ok(None) };
        self.corrected(text, &windows, reading, is_opening).await.map(Some)
    }

    /// Presets and broad routes go by the message as a whole. `window` is the reading of its best window.
    async fn with_whole<'t>(
        &self,
        scorer: &Scorer,
        text: &'t str,
        [windows, middle]: [&[Window<'t>]; 2],
        pieces: &mut Pieces,
        window: Option<Reading>,
    ) -> Result<Option<Reading>, EncodeError> {
        let may_be_broad = scorer.has_broad_routes() && !window.as_ref().is_some_and(|it| self.is_final(scorer, it));
        let digest = windows::digest(text);
        let whole = match scorer.kinds() {
            _ if may_be_broad => Window::spanning(&digest, &[windows, middle].concat(), 0.0),
            Some(_) if scorer.has_topics() => Window::spanning(&digest, windows, 0.0),
            // With no windows to share pieces with, one short excerpt is cheaper.
            Some(_) => Window::alone(&digest, 0.0),
            None if window.is_some() => return Ok(window),
            None => windows::in_reading_order(windows)[0],
        };
        let Some(whole) = self.read_with(&[whole], pieces).await?.pop() else { return Ok(None) };
        let by_subject = self.judged(Scores::without_presets(whole.clone()), 0.0).filter(|_| may_be_broad);
        let scores = match window.filter(|it| by_subject.is_none_or(|whole| it.strength() > whole.strength())) {
            Some(window) if !whole.has_presets() => return Ok(Some(window)),
            Some(window) => Arc::new(whole.with_topics_of(&window.scores, window.penalty)),
            None => whole,
        };
        Ok(Some(self.judged(scores.clone(), 0.0).unwrap_or_else(|| self.unmatched(scores))))
    }

    /// A message may quote one subject inside another, so a match with a broad route ends nothing early.
    fn is_final(&self, scorer: &Scorer, window: &Reading) -> bool {
        let is_narrow = scorer.width(window.best.route) < HALF_BROAD;
        is_narrow && window.accepted && window.strength() > self.constants().reading.clear
    }

    /// The window that some route matches best. The `middle` is read last, and only if no end is a clear match.
    async fn best_window(
        &self,
        ends: &[Window<'_>],
        middle: &[Window<'_>],
        pieces: &mut Pieces,
    ) -> Result<Option<Reading>, EncodeError> {
        let Some(reader) = &self.router.reader else { return Ok(None) };
        let own = &self.constants().reading;
        let is_part = ends.len() + middle.len() > 1;
        let ends = windows::in_reading_order(ends);
        let mut best: Option<Reading> = None;
        // The middle's pieces are encoded in one batch.
        for (step, some) in ends.chunks(1).chain([middle]).enumerate() {
            for (window, scores) in some.iter().zip(self.read_with(some, pieces).await?) {
                let scores = if is_part { Scores::without_presets(scores) } else { scores };
                let width = scores.best.filter(|_| is_part).map_or(0.0, |best| reader.scorer.width(best.route));
                let penalty = match step < ends.len() {
                    true => window.penalty * own.window_penalty + width * own.part_penalty,
                    false => own.middle_penalty + width * (own.broad_middle_penalty - own.middle_penalty),
                };
                let reading = self.judged(scores, penalty);
                best = best.into_iter().chain(reading).max_by(|a, b| a.strength().total_cmp(&b.strength()));
            }
            if best.as_ref().is_some_and(|best| self.is_final(&reader.scorer, best)) {
                break;
            }
        }
        Ok(best)
    }

    pub(super) fn judged(&self, scores: Arc<Scores>, penalty: f32) -> Option<Reading> {
        let candidates = || scores.candidates(|route| self.query.allows(route));
        let mut best = if self.query.caller.is_limited() { candidates().next()? } else { scores.best? };
        if !best.is_preset && scores.has_presets() && !self.accepts(&best, penalty) {
            best = candidates().find(|it| it.is_preset).filter(|it| self.accepts(it, penalty)).unwrap_or(best);
        }
        Some(Reading { accepted: self.accepts(&best, penalty), best, scores, penalty, basis: Basis::Scores })
    }

    /// For a text that no route of the caller's could match.
    fn unmatched(&self, scores: Arc<Scores>) -> Reading {
        let route = self.config.routing.default;
        let best = Candidate { route, evidence: f32::MIN, confidence: 0.0, otherwise: 1.0, is_preset: false };
        Reading { scores, best, accepted: false, penalty: 0.0, basis: Basis::Scores }
    }

    pub(super) async fn read(&self, windows: &[Window<'_>]) -> Result<Vec<Arc<Scores>>, EncodeError> {
        self.read_with(windows, &mut Pieces::default()).await
    }

    async fn read_with(&self, windows: &[Window<'_>], pieces: &mut Pieces) -> Result<Vec<Arc<Scores>>, EncodeError> {
        let Some(reader) = &self.router.reader else { return Ok(Vec::new()) };
        let (scores, fresh) = reader.read(windows, pieces, self.urgency(), self.query.context).await?;
        if fresh > 0 {
            self.computed.store(true, Ordering::Relaxed);
            self.texts_scored.fetch_add(fresh, Ordering::Relaxed);
        }
        Ok(scores)
    }

    /// The more of the encoder a request has had, the further back it waits.
    fn urgency(&self) -> Urgency {
        const FIRST_FEW_TEXTS: usize = 8;
        let priority = match self.texts_scored.load(Ordering::Relaxed) {
            FIRST_FEW_TEXTS.. => Priority::History,
            _ if self.has_history() => Priority::Conversation,
            _ => Priority::Opening,
        };
        Urgency { priority, deadline: self.query.caller.decide_by }
    }

    pub(super) fn accepts(&self, candidate: &Candidate, penalty: f32) -> bool {
        match self.config.routes[candidate.route].min_confidence {
            Some(least) => candidate.confidence >= least,
            None => candidate.evidence > penalty + self.router.evidence_needed(candidate.route),
        }
    }

    /// The best route if it is good enough, and else the default.
    pub(super) fn semantic(&self, reading: &Reading) -> Decision {
        let best = reading.best;
        let default = self.config.routing.default;
        let route = &self.config.routes[best.route];
        let reason = match (reading.basis, route.min_confidence) {
            (Basis::Correction, _) => CORRECTED.into(),
            (Basis::Lesson, _) => "closest to a learned example".into(),
            (Basis::Conversation, _) => "a follow-up, in a conversation that is on no route".into(),
            _ if reading.accepted => self.closest(best.route, &reading.scores),
            (_, Some(least)) => format!("the best route, `{}`, is under its min_confidence of {least}", route.name),
            _ if best.route == default => "no route is close enough".into(),
            _ => format!("no route is close enough. The best is `{}`", route.name),
        };
        if reading.accepted {
            return Decision::new(Target::Route(best.route), Stage::Semantic, best.confidence, reason);
        }
        let own = if best.route == default { best.confidence } else { 0.0 };
        Decision::new(Target::Route(default), Stage::Default, own + best.otherwise, reason)
    }

    pub(super) fn closest(&self, route: RouteId, scores: &Scores) -> String {
        const QUOTED_WORDS: usize = 16;
        match self.router.nearest(scores).find(|(example, _)| example.route == route) {
            Some((example, _)) if example.source.is_private() => "closest to a learned example".into(),
            Some((example, _)) if example.source == Source::Written => "closest to an example by the teacher".into(),
            Some((example, _)) => {
                let quoted = head(&example.text, QUOTED_WORDS);
                let quoted = if quoted.contains('\n') { &quoted.replace('\n', " ") } else { quoted };
                ["closest to \"", quoted, if quoted.len() < example.text.len() { "…\"" } else { "\"" }].concat()
            }
            None => "closest to the route's utterances as a whole".into(),
        }
    }
}
