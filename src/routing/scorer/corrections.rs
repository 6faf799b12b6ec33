//! What learned examples settle beside the regression: the very messages that were corrected, and long ones like them.
//!
//! No one part of a long message can be trusted to be its request. It may be a signature, or a template's opening.

use std::collections::HashMap;

use pointsman_config::RouteId;
use pointsman_context::gate::Gate;
use pointsman_sensitive::{is_masked, without_private_data};
use pointsman_similarity::matrix::dot;
use pointsman_wire::abridged;

use super::Scores;

/// How much of each end tells a message from others. The log keeps a little more.
const END_BYTES: usize = 900;
/// So much of a message is masked, which leaves more than its two ends.
const MASKED_BYTES: usize = 16_000;

/// A long message, as the centred vectors of its windows.
#[derive(Clone, PartialEq)]
pub struct Lesson {
    pub route: RouteId,
    pub windows: Vec<Vec<f32>>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Corrections {
    exact: HashMap<blake3::Hash, RouteId>,
    /// Whether any was taken from a recording or the log, with marks in the place of private data.
    has_masked: bool,
    pub lessons: Vec<Lesson>,
}

impl Corrections {
    pub fn add(&mut self, text: &str, route: RouteId) {
        self.exact.insert(fingerprint(text), route);
        self.has_masked |= is_masked(text);
    }

    /// The route that a person gave this very text, as it is or as it would be recorded.
    pub fn of(&self, text: &str, gate: &Gate) -> Option<RouteId> {
        if self.exact.is_empty() {
            return None;
        }
        let as_recorded = || fingerprint(&gate.masker().masked(&abridged(text, MASKED_BYTES)));
        self.exact.get(&fingerprint(text)).or_else(|| self.exact.get(&self.has_masked.then(as_recorded)?)).copied()
    }

    pub fn routes(&self) -> impl Iterator<Item = RouteId> {
        self.exact.values().copied().chain(self.lessons.iter().map(|lesson| lesson.route))
    }

    /// Whether any lesson has a window that is at least so like the text.
    pub fn resemble(&self, scores: &Scores, least: f32) -> bool {
        self.lessons.iter().flat_map(|lesson| &lesson.windows).any(|window| dot(window, &scores.vector) >= least)
    }

    /// The route of the lesson whose every window the message has a like one for, with the lowest such likeness.
    pub fn closest(&self, windows: &[impl AsRef<Scores>]) -> Option<(RouteId, f32)> {
        let likeness = |own: &Vec<f32>| windows.iter().map(|it| dot(own, &it.as_ref().vector)).fold(0.0, f32::max);
        let each = self.lessons.iter().map(|it| (it.route, it.windows.iter().map(likeness).fold(1.0, f32::min)));
        each.max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// A form in which a message may be stored. Two texts are one message if a guise of one is a counterpart of the other's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Guise {
    /// It is long, and may have been cut at any length.
    Cut(blake3::Hash),
    Masked(blake3::Hash),
    /// It has private data, and this is what it would be if masked.
    Unmasked(blake3::Hash),
}

impl Guise {
    /// Most texts have none, and their id alone tells them apart.
    pub fn all_of(text: &str) -> Vec<Self> {
        let cut = (text.len() > 2 * END_BYTES).then(|| Self::Cut(fingerprint(text)));
        let masked = is_masked(text).then(|| Self::Masked(fingerprint(text)));
        let unmasked =
            Some(without_private_data(text)).filter(|it| it != text).map(|it| Self::Unmasked(fingerprint(&it)));
        [cut, masked, unmasked].into_iter().flatten().collect()
    }

    pub fn counterpart(self) -> Self {
        match self {
            Self::Cut(hash) => Self::Cut(hash),
            Self::Masked(hash) => Self::Unmasked(hash),
            Self::Unmasked(hash) => Self::Masked(hash),
        }
    }
}

/// The same for texts that differ only in case, in spacing, or in a middle that nothing reads.
fn fingerprint(text: &str) -> blake3::Hash {
    let text = text.trim();
    let mut hasher = blake3::Hasher::new();
    let start = text.floor_char_boundary(END_BYTES);
    let end = text.ceil_char_boundary(text.len().saturating_sub(END_BYTES));
    let parts = if start < end { [&text[..start], &text[end..]] } else { [text, ""] };
    for word in parts.into_iter().flat_map(str::split_whitespace) {
        hasher.update(word.to_lowercase().as_bytes()).update(b" ");
    }
    hasher.finalize()
}
