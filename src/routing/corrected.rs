//! Where learned examples have their say outside the scorer's regression.

use pointsman_config::RouteId;
use pointsman_encoder::EncodeError;

use super::{
    Decider, Mode,
    message::is_elliptical,
    scorer::{Candidate, Scores, Source},
    semantic::{Basis, Reading},
    windows::Window,
};

/// Beats every margin.
const CERTAIN: f32 = 50.0;
/// A message's windows are compared with the long examples only if it is this like a part of one.
const WORTH_COMPARING: f32 = 0.35;

impl Decider<'_> {
    /// The route that a person gave this very text.
    pub(super) fn correction_of(&self, text: &str) -> Option<RouteId> {
        match self.mode {
            Mode::AsCorrected(route) => Some(route),
            _ => self.router.reader.as_ref()?.scorer.corrections.of(text, &self.router.gate),
        }
    }

    /// The reading of `text` in the light of the learned examples. `is_opening` if no turn comes before it.
    pub(super) async fn corrected(
        &self,
        text: &str,
        windows: &[Window<'_>],
        reading: Reading,
        is_opening: bool,
    ) -> Result<Reading, EncodeError> {
        if !is_opening && self.is_learned_follow_up(&reading.scores) {
            return Ok(Reading { accepted: false, basis: Basis::Conversation, ..reading });
        }
        let found = match self.correction_of(text) {
            Some(route) => Some((route, 1.0, Basis::Correction)),
            None => self.lesson_for(windows, &reading.scores).await?.map(|(route, it)| (route, it, Basis::Lesson)),
        };
        let Some((route, confidence, basis)) =
            found.filter(|(route, ..)| self.query.allows(*route) && !self.config.routes[*route].guard)
        else {
            return Ok(reading);
        };
        let best = Candidate { route, evidence: CERTAIN, confidence, otherwise: 0.0, is_preset: false };
        Ok(Reading { best, accepted: true, penalty: 0.0, basis, ..reading })
    }

    /// The route of a long example that is like the message in every part, and how like.
    pub(super) async fn lesson_for(
        &self,
        windows: &[Window<'_>],
        scores: &Scores,
    ) -> Result<Option<(RouteId, f32)>, EncodeError> {
        let corrections = self.router.reader.as_ref().map(|reader| &reader.scorer.corrections);
        let Some(corrections) = corrections.filter(|it| windows.len() > 1 && it.resemble(scores, WORTH_COMPARING))
        else {
            return Ok(None);
        };
        let scored = self.read(windows).await?;
        Ok(corrections.closest(&scored).filter(|(_, likeness)| *likeness >= self.constants().caution.stock_phrase))
    }

    /// "Yes please" means something else in each conversation, so what was learned of it holds for none.
    fn is_learned_follow_up(&self, scores: &Scores) -> bool {
        let is_stock_phrase = scores.follow_up >= self.constants().caution.stock_phrase;
        let learned = self.router.nearest(scores).next().filter(|(example, _)| example.source != Source::Config);
        learned.is_some_and(|(example, _)| is_stock_phrase || is_elliptical(&example.text))
    }
}
