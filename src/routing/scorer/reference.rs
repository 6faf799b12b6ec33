//! The built-in texts that every message is also compared with. They are model-written.

use std::sync::LazyLock;

use pointsman_config::example_lines;
use pointsman_context::storage::Vector;
use pointsman_similarity::{
    CompactRows,
    matrix::{Rows, centred, largest, mean},
};

/// Requests on all kinds of topic. They show the regression on utterances what "none of these" looks like.
pub static BACKGROUND: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("background.txt")));
/// More of them, in many languages, that belong to no preset.
pub static EVERYDAY: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("everyday.txt")));
static PLEASANTRIES: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("small_talk.txt")));
/// Customers' uses of the words that attacks on a prompt use. Only guards are compared with them.
static NEAR_MISSES: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("harmless.txt")));
pub static FOLLOW_UPS: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("follow_ups.txt")));

pub struct Reference {
    /// The mean of the background. Measured from here, unrelated texts are at right angles under any encoder.
    origin: Vec<f32>,
    pub background: Rows,
    pub stock: Stock<CompactRows>,
    follow_ups: CompactRows,
}

/// One for each of these lists.
pub type Stock<T> = [T; 3];
pub const REQUESTS: usize = 0;
pub const SMALL_TALK: usize = 1;
pub const HARMLESS: usize = 2;

/// A row of built-in texts, and its cosine with a text.
pub type Match = (usize, f32);

impl Reference {
    pub fn texts() -> impl Iterator<Item = &'static str> {
        [&BACKGROUND, &EVERYDAY, &PLEASANTRIES, &NEAR_MISSES, &FOLLOW_UPS]
            .into_iter()
            .flat_map(|list| list.iter())
            .map(String::as_str)
    }

    /// `vectors` are those of `texts`.
    pub fn new(vectors: &[Vector]) -> Self {
        let width = vectors.first().map_or(0, |vector| vector.len());
        let origin = mean(width, vectors[..BACKGROUND.len()].iter().map(|vector| &**vector));
        let (requests, rest) = vectors.split_at(BACKGROUND.len() + EVERYDAY.len());
        let (small_talk, rest) = rest.split_at(PLEASANTRIES.len());
        let (harmless, follow_ups) = rest.split_at(NEAR_MISSES.len());
        let compact = |vectors: &[Vector]| CompactRows::collect(width, vectors.iter().map(|it| centred(it, &origin)));
        Self {
            background: Rows::collect(width, requests[..BACKGROUND.len()].iter().map(|it| centred(it, &origin))),
            stock: [requests, small_talk, harmless].map(compact),
            follow_ups: compact(follow_ups),
            origin,
        }
    }

    /// The everyday requests, with their centred vectors.
    pub fn requests(&self) -> impl Iterator<Item = (&'static str, Vec<f32>)> {
        let texts = BACKGROUND.iter().chain(EVERYDAY.iter());
        texts.enumerate().map(|(row, text)| (text.as_str(), self.stock[REQUESTS].row(row)))
    }

    pub fn dimensions(&self) -> usize {
        self.origin.len()
    }

    pub fn centred(&self, vector: &[f32]) -> Vec<f32> {
        centred(vector, &self.origin)
    }

    pub fn small_talk_likeness(&self, vector: &[f32]) -> f32 {
        largest(self.stock[SMALL_TALK].times(&self.centred(vector)))
    }

    pub fn follow_up(&self, centred: &[f32]) -> f32 {
        largest(self.follow_ups.times(centred))
    }
}

pub fn closest(rows: &CompactRows, centred: &[f32]) -> Match {
    rows.times(centred).into_iter().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
}
