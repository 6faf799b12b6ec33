//! How alike two texts are in their wording: TF-IDF over words, pairs of words and pieces of words.

use std::collections::HashMap;

/// Wording past this says little about what is asked.
const MAX_BYTES: usize = 2048;

/// Each feature's texts and its weight in them, by rising text.
type Postings = Vec<(u32, f32)>;

pub struct Wording {
    /// Sorted. Flat lists take half the memory of a map of lists, and a large scorer has many of these.
    features: Vec<u64>,
    /// Features are spread evenly, so their range is cut into equal parts. This is where each part begins among them.
    parts: Vec<u32>,
    /// Where each feature's postings begin, and where the last one's end.
    starts: Vec<u32>,
    postings: Postings,
    count: usize,
}

impl Wording {
    pub fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut postings = HashMap::<u64, Postings>::new();
        let mut count = 0;
        for text in texts {
            for (feature, weight) in features(text) {
                postings.entry(feature).or_default().push((count as u32, weight));
            }
            count += 1;
        }
        // Summed in integers, so that the map's order cannot change the result.
        let mut squares = vec![0_u64; count];
        for list in postings.values_mut() {
            let rarity = rarity(count, list.len());
            for (text, weight) in list {
                *weight *= rarity;
                squares[*text as usize] += (*weight * *weight * 1024.0) as u64;
            }
        }
        let lengths: Vec<f32> = squares.iter().map(|square| (*square as f32 / 1024.0).sqrt()).collect();
        for (text, weight) in postings.values_mut().flatten() {
            *weight /= lengths[*text as usize];
        }
        let mut features: Vec<u64> = postings.keys().copied().collect();
        features.sort_unstable();
        let mut starts = vec![0];
        let mut flat = Vec::with_capacity(postings.values().map(Vec::len).sum());
        for feature in &features {
            flat.extend_from_slice(&postings[feature]);
            starts.push(flat.len() as u32);
        }
        let part_count = features.len() / 2 + 1;
        let parts = (0..=part_count)
            .map(|part| features.partition_point(|feature| part_of(*feature, part_count) < part) as u32);
        Self { parts: parts.collect(), features, starts, postings: flat, count }
    }

    /// Step by step over all the features, so that the waits for memory overlap.
    fn postings(&self, features: &[(u64, f32)]) -> Vec<&[(u32, f32)]> {
        let span = |starts: &[u32], at: usize| starts[at] as usize..starts[at + 1] as usize;
        let parts: Vec<_> =
            features.iter().map(|(feature, _)| span(&self.parts, part_of(*feature, self.parts.len() - 1))).collect();
        let places = parts
            .into_iter()
            .zip(features)
            .map(|(mut part, (feature, _))| part.find(|at| self.features[*at] == *feature));
        let places: Vec<Option<usize>> = places.collect();
        places.into_iter().map(|at| at.map_or(&[][..], |at| &self.postings[span(&self.starts, at)])).collect()
    }

    /// The cosine of `text` with each of the texts.
    pub fn similarities(&self, text: &str) -> Vec<f32> {
        self.compare(text).0
    }

    /// The same, and the share of its wording that any of them has.
    pub fn compare(&self, text: &str) -> (Vec<f32>, f32) {
        let mut similarities = vec![0.0; self.count];
        let mut square = 0.0;
        let mut known = 0.0;
        let features = features(text);
        for (list, (_, weight)) in self.postings(&features).into_iter().zip(features) {
            // Unknown features count towards the length: much new wording means little likeness.
            let weight = weight * rarity(self.count, list.len());
            square += weight * weight;
            known += if list.is_empty() { 0.0 } else { weight * weight };
            for (other, theirs) in list {
                similarities[*other as usize] += weight * theirs;
            }
        }
        let length = f32::sqrt(square).max(1e-9);
        for similarity in &mut similarities {
            *similarity /= length;
        }
        (similarities, known / (length * length))
    }
}

fn part_of(feature: u64, parts: usize) -> usize {
    ((u128::from(feature) * parts as u128) >> 64) as usize
}

fn rarity(texts: usize, having: usize) -> f32 {
    ((1 + texts) as f32 / (1 + having) as f32).ln() + 1.0
}

/// Hashed features, each with a weight that grows slowly with its count.
fn features(text: &str) -> Vec<(u64, f32)> {
    let mut all = Vec::new();
    let mut previous = hash(0, &['^']);
    for word in words(&text[..text.floor_char_boundary(MAX_BYTES)]) {
        all.extend((2..=4).flat_map(|length| word.windows(length)).map(|piece| hash(1, piece)));
        let whole = hash(2, &word);
        all.extend([whole, hash(previous, &word)]);
        previous = whole;
    }
    all.sort_unstable();
    all.chunk_by(u64::eq).map(|run| (run[0], 1.0 + (run.len() as f32).ln())).collect()
}

/// Runs of letters, numbers as `0`, and single marks, each between two spaces.
fn words(text: &str) -> impl Iterator<Item = Vec<char>> {
    // Chinese and Japanese have no spaces, so each of their letters counts as a word.
    let joins = |letter: char| letter.is_alphabetic() && !('\u{3040}'..='\u{9FFF}').contains(&letter);
    let mut letters = text.chars().flat_map(char::to_lowercase).peekable();
    std::iter::from_fn(move || {
        let first = letters.find(|letter| !letter.is_whitespace())?;
        let mut word = vec![' ', first];
        if first.is_numeric() {
            while letters.next_if(|next| next.is_numeric()).is_some() {}
            word[1] = '0';
        } else if joins(first) {
            word.extend(std::iter::from_fn(|| letters.next_if(|next| joins(*next))));
        }
        word.push(' ');
        Some(word)
    })
}

fn hash(seed: u64, letters: &[char]) -> u64 {
    let mix = |state: u64, value: u64| (state.rotate_left(23) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    letters.iter().fold(mix(1, seed), |state, letter| mix(state, u64::from(*letter)))
}
