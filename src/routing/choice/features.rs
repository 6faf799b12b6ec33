//! What `choose` sees of a request, and the built-in estimate of how hard it is.

use std::sync::{Arc, LazyLock};

use pointsman_base::error::Fault;
use pointsman_config::{Config, example_lines};
use pointsman_encoder::Embedder;
use pointsman_similarity::{
    matrix::{dot, mean, normalised},
    shape,
};
use pointsman_wire::abridged;

use crate::{Constants, Reference, both_ends, request_in};

/// Model-written requests that small models answer well, and ones that they do not.
static EASY: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("easy.txt")));
static HARD: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("hard.txt")));

const MAX_BYTES: usize = 16 << 10;
/// The words of a long request's start and end that the encoder reads.
const OPENING: usize = 60;
const ENDING: usize = 30;
/// The length that makes a request of middling kind half hard.
const MIDDLING_BYTES: f32 = 200.0;
const LONG_BYTES: usize = 600;
const MAX_FOLLOW_UP_BYTES: usize = 200;
const FOLLOW_UP_LIKENESS: f32 = 0.5;
const POINTERS: &[&str] =
    &["it", "that", "this", "these", "those", "them", "again", "instead", "above", "previous", "same"];
/// Stored features begin with this much of a hash of their encoder and their layout.
const MARK_BYTES: usize = 4;

#[derive(Clone)]
pub struct Features {
    /// Centred, and of unit length.
    pub vector: Vec<f32>,
    pub shape: [f32; shape::FEATURES],
    /// Log-odds that a small model is not enough.
    pub difficulty: f32,
}

/// How far a message leans on the turn before it. One that does may look easy, and still be about something hard.
#[derive(Clone, Copy, PartialEq)]
pub enum Reliance {
    StandsAlone,
    /// As "make it faster" does.
    RefersBack,
    /// As "yes, go ahead" does.
    OnlyContinues,
}

/// The part of a user's message that is judged.
pub fn judged_text(message: &str, config: &Config) -> String {
    abridged(request_in(message, config).trim(), MAX_BYTES).into()
}

pub fn encoder_input(text: &str) -> String {
    both_ends(text, OPENING, ENDING).into()
}

pub struct Extractor {
    reference: Reference,
    /// Along this, less `middle`, the usual easy request is at -1 and the usual hard one at 1.
    hardness: Vec<f32>,
    middle: f32,
    mark: [u8; MARK_BYTES],
}

impl Extractor {
    pub async fn new(embedder: &Embedder) -> Result<Self, Fault> {
        let reference = Reference::new(&embedder.stored(Reference::texts().collect()).await?);
        let mut means = Vec::new();
        for texts in [&EASY, &HARD] {
            let vectors = embedder.stored(texts.iter().map(String::as_str).collect()).await?;
            means.push(mean(reference.dimensions(), vectors.iter().map(|vector| &**vector)));
        }
        let between: Vec<f32> = means[1].iter().zip(&means[0]).map(|(hard, easy)| hard - easy).collect();
        let scale = 2.0 / dot(&between, &between).max(1e-9);
        let hardness: Vec<f32> = between.iter().map(|value| value * scale).collect();
        let mut mark = [0; MARK_BYTES];
        blake3::Hasher::new()
            .update(b"features 1 ")
            .update(embedder.encoder.id().as_bytes())
            .finalize_xof()
            .fill(&mut mark);
        Ok(Self { middle: dot(&hardness, &means[0]) + 1.0, hardness, reference, mark })
    }

    pub fn dimensions(&self) -> usize {
        self.reference.dimensions()
    }

    /// Longer requests are harder, as are those with more numbers, and those more like the hard examples. Each of the
    /// three counts only so far, so that none decides alone.
    pub fn features(&self, text: &str, vector: &[f32]) -> Features {
        let figures = text.split(|it: char| !it.is_ascii_digit() && !".,".contains(it));
        let numbers = figures.filter(|run| run.contains(|it: char| it.is_ascii_digit())).count();
        let length = (text.len().clamp(1, LONG_BYTES) as f32 / MIDDLING_BYTES).ln();
        let arithmetic = 0.8 * (numbers as f32).ln_1p().min(2.0);
        let kind = 1.2 * (3.0 * (dot(&self.hardness, vector) - self.middle)).tanh();
        let difficulty = (length + arithmetic + kind) / 1.5;
        Features { vector: self.reference.centred(vector), shape: shape::of(text), difficulty }
    }

    pub fn reliance(&self, text: &str, features: &Features) -> Reliance {
        let likeness = self.reference.follow_up(&features.vector);
        let words = || text.split(|it: char| !it.is_alphabetic()).filter(|word| !word.is_empty());
        let points_back = || words().any(|word| POINTERS.iter().any(|it| it.eq_ignore_ascii_case(word)));
        if likeness >= Constants::default().caution.stock_phrase {
            Reliance::OnlyContinues
        } else if text.len() <= MAX_FOLLOW_UP_BYTES && (likeness >= FOLLOW_UP_LIKENESS || points_back()) {
            Reliance::RefersBack
        } else {
            Reliance::StandsAlone
        }
    }

    /// A byte for each of the vector's numbers.
    pub fn packed(&self, features: &Features) -> Arc<[u8]> {
        let largest = features.vector.iter().fold(1e-9_f32, |largest, value| largest.max(value.abs()));
        let numbers = features.shape.iter().chain([&features.difficulty]).flat_map(|value| value.to_le_bytes());
        let vector = features.vector.iter().map(|value| (value / largest * 127.0).round() as i8 as u8);
        self.mark.into_iter().chain(numbers).chain(vector).collect()
    }

    /// `None` for another encoder's.
    pub fn unpacked(&self, bytes: &[u8]) -> Option<Features> {
        let (numbers, vector) = bytes.strip_prefix(&self.mark)?.split_at_checked(4 * (shape::FEATURES + 1))?;
        let number = |position: usize| f32::from_le_bytes(numbers.as_chunks().0[position]);
        (vector.len() == self.dimensions()).then(|| Features {
            vector: normalised(vector.iter().map(|byte| f32::from(*byte as i8)).collect()),
            shape: std::array::from_fn(number),
            difficulty: number(shape::FEATURES),
        })
    }
}
