//! Cuts a word into its likeliest pieces, as SentencePiece does.
//!
//! The library's own does the same with a tree that takes 250 MB more for a multilingual vocabulary.
//! `make bench-encoders` shows the memory.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use tokenizers::Token;

/// An unknown letter scores this much under the rarest piece.
const UNKNOWN_PENALTY: f64 = 10.0;

pub struct Unigram {
    /// With the logs of their probabilities.
    pub pieces: Vec<(Arc<str>, f64)>,
    pub ids: HashMap<Arc<str>, u32>,
    /// In letters.
    longest: usize,
    unknown: u32,
    unknown_score: f64,
}

#[derive(Deserialize)]
struct Published {
    vocab: Vec<(Arc<str>, f64)>,
    unk_id: u32,
    #[serde(default)]
    byte_fallback: bool,
}

/// The best way to cut a word up to some place: its score, and its last piece.
#[derive(Clone, Copy)]
struct Path {
    score: f64,
    start: usize,
    id: u32,
}

impl Unigram {
    /// `None` for any other kind of vocabulary, and for one that spells unknown letters in bytes.
    pub fn from_json(json: &str) -> Option<Self> {
        let Published { vocab: pieces, unk_id: unknown, byte_fallback } = serde_json::from_str(json).ok()?;
        if byte_fallback || unknown as usize >= pieces.len() {
            return None;
        }
        Some(Self {
            ids: pieces.iter().map(|(piece, _)| piece.clone()).zip(0..).collect(),
            longest: pieces.iter().map(|(piece, _)| piece.chars().count()).fold(1, usize::max),
            unknown_score: pieces.iter().map(|(_, score)| *score).fold(f64::INFINITY, f64::min) - UNKNOWN_PENALTY,
            unknown,
            pieces,
        })
    }

    pub fn tokenize(&self, word: &str) -> Vec<Token> {
        let paths = self.best_paths(word);
        let mut tokens = Vec::new();
        let mut end = word.len();
        while let Some(Path { mut start, id, .. }) = paths[end] {
            // Unknown letters in a row are one token.
            while let Some(before) = paths[start].filter(|before| id == self.unknown && before.id == id) {
                start = before.start;
            }
            tokens.push(Token::new(id, word[start..end].into(), (start, end)));
            end = start;
        }
        tokens.reverse();
        tokens
    }

    /// For each byte at which a letter ends.
    fn best_paths(&self, word: &str) -> Vec<Option<Path>> {
        let mut paths: Vec<Option<Path>> = vec![None; word.len() + 1];
        for (start, _) in word.char_indices() {
            let so_far = paths[start].map_or(0.0, |path| path.score);
            for (offset, letter) in word[start..].char_indices().take(self.longest) {
                let end = start + offset + letter.len_utf8();
                let (id, score) = match self.ids.get(&word[start..end]) {
                    Some(id) => (*id, so_far + self.pieces[*id as usize].1),
                    None if offset == 0 => (self.unknown, so_far + self.unknown_score),
                    None => continue,
                };
                if paths[end].is_none_or(|best| score > best.score) {
                    paths[end] = Some(Path { score, start, id });
                }
            }
        }
        paths
    }
}

#[cfg(test)]
mod tests {
    use tokenizers::Model;

    use super::*;

    #[test]
    fn words_are_cut_as_the_library_cuts_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<char> = "abcé日🙂".chars().collect();
        let mut word = |longest: usize| -> String {
            (0..random.usize(1..=longest)).map(|_| letters[random.usize(..letters.len())]).collect()
        };
        for size in [3, 10, 40, 200] {
            // Some pieces come twice, and many scores are equal.
            let pieces: Vec<_> = (0..size).map(|id| (word(4), -f64::from(id % 5 + 1))).collect();
            let json = serde_json::json!({"type": "Unigram", "unk_id": 1, "vocab": pieces}).to_string();
            let library: tokenizers::models::unigram::Unigram = serde_json::from_str(&json).unwrap();
            let own = Unigram::from_json(&json).unwrap();
            for word in (0..500).map(|_| word(12)).chain([String::new()]) {
                assert_eq!(own.tokenize(&word), library.tokenize(&word).unwrap(), "{word} by {json}");
            }
        }
    }
}
