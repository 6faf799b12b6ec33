//! Tells the presets' kinds of task apart. It is fitted to all of them, so it is the same under every config.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use pointsman_config::{PRESETS, Preset, example_lines};
use pointsman_context::storage::Vector;
use pointsman_encoder::{Encoder, give_way};
use pointsman_similarity::{
    CompactRows, Wording, cholesky,
    matrix::{Rows, centred, exponentiate, mean, normalised, softmax, sum},
    shape,
};

use super::reference::{self, Reference};
use crate::{
    constants::ForKinds,
    text::head,
    windows::{digest, excerpt},
};

/// The words that most often name the task.
const OPENING: usize = 8;
const TOKEN_SHARPNESS: f32 = 2.5;

/// People's own troubles, which look like code, sums or stories and are none. They are model-written.
static AFFAIRS: LazyLock<Vec<String>> = LazyLock::new(|| example_lines(include_str!("affairs.txt")));

/// Each preset's utterances, and last those that belong to none.
static LISTS: LazyLock<Vec<Vec<&'static str>>> = LazyLock::new(|| {
    let none = [&reference::BACKGROUND, &reference::EVERYDAY, &reference::FOLLOW_UPS, &AFFAIRS].map(|list| &list[..]);
    let lists = PRESETS.iter().map(|preset| vec![preset.utterances()]).chain([none.into()]);
    lists.map(|parts| parts.into_iter().flatten().map(String::as_str).collect()).collect()
});

pub struct Kinds {
    pub constants: ForKinds,
    pub vectors: CompactRows,
    /// The means of the encoder's token vectors, and their origin.
    tokens: Option<(CompactRows, Vec<f32>)>,
    wording: Wording,
    openings: Wording,
    shapes: Vec<[f32; shape::FEATURES]>,
    /// One row for each kind, with a weight for each utterance.
    weights: CompactRows,
    centroids: Rows,
}

pub struct Guess {
    /// Of each preset, and last of none.
    pub probabilities: Vec<f32>,
    pub closeness: Vec<f32>,
    /// With each utterance.
    pub cosines: Vec<f32>,
    /// The share of the text's wording that the utterances have.
    pub coverage: f32,
}

pub fn kind_of(preset: &Preset) -> usize {
    PRESETS.iter().position(|listed| listed.name == preset.name).unwrap_or(PRESETS.len())
}

/// Where a kind's utterances stand among all.
pub fn rows_of(kind: usize) -> Range<usize> {
    let start = LISTS[..kind].iter().map(Vec::len).sum();
    start..start + LISTS[kind].len()
}

impl Kinds {
    /// What the encoder reads of each utterance.
    pub fn texts() -> impl Iterator<Item = Cow<'static, str>> {
        LISTS.iter().flatten().map(|text| excerpt(text))
    }

    /// `vectors` are those of `texts`.
    pub fn fit(
        vectors: &[Vector],
        reference: &Reference,
        encoder: &Encoder,
        constants: ForKinds,
    ) -> Result<Self, String> {
        let width = reference.dimensions();
        let texts = LISTS.iter().flatten().map(|it| digest(it)).collect::<Vec<_>>();
        let vectors = Rows::collect(width, vectors.iter().map(|vector| reference.centred(vector)));
        let sketches: Option<Vec<Vector>> = texts.iter().map(|text| encoder.sketch(text)).collect();
        let tokens = sketches.as_ref().map(|sketches| {
            let origin = mean(sketches[0].len(), sketches.iter().map(|sketch| &**sketch));
            (CompactRows::collect(origin.len(), sketches.iter().map(|sketch| centred(sketch, &origin))), origin)
        });
        let centroid = |kind| normalised(sum(width, rows_of(kind).map(|row| vectors.row(row))));
        let unfitted = Self {
            constants,
            tokens,
            vectors: CompactRows::collect(width, vectors.iter()),
            wording: Wording::new(texts.iter().map(|text| &**text)),
            openings: Wording::new(texts.iter().map(|text| head(text, OPENING))),
            shapes: texts.iter().map(|text| shape::of(text)).collect(),
            weights: CompactRows::collect(0, [[]; 0]),
            centroids: Rows::collect(width, (0..LISTS.len()).map(centroid)),
        };
        let rows = texts.iter().enumerate().map(|(row, text)| {
            let sketch = sketches.as_ref().map(|sketches| &*sketches[row]);
            let (mut kernel, _) = unfitted.kernel(text, &unfitted.vectors.times(vectors.row(row)), sketch);
            kernel[row] += constants.ridge;
            kernel
        });
        let mut targets = Rows::zeros(texts.len(), LISTS.len());
        for kind in 0..LISTS.len() {
            for row in rows_of(kind) {
                targets.row_mut(row)[kind] = 1.0;
            }
        }
        let solved = cholesky::solve(Rows::collect(texts.len(), rows), targets)?;
        let columns = (0..LISTS.len()).map(|kind| solved.iter().map(|row| row[kind]).collect::<Vec<_>>());
        Ok(Self { weights: CompactRows::collect(texts.len(), columns), ..unfitted })
    }

    /// `vector` is the centred one of the text's excerpt.
    pub fn guess(&self, text: &str, vector: &[f32], encoder: &Encoder) -> Guess {
        give_way();
        let cosines = self.vectors.times(vector);
        give_way();
        let sketch = self.tokens.as_ref().and_then(|_| encoder.sketch(text));
        let (kernel, coverage) = self.kernel(text, &cosines, sketch.as_deref());
        let outputs = self.weights.times(&kernel);
        let probabilities = softmax(outputs.iter().map(|output| self.constants.steepness * output));
        Guess { probabilities, closeness: self.centroids.times(vector), cosines, coverage }
    }

    /// The text's likeness to each utterance, and the share of its wording that they have.
    fn kernel(&self, text: &str, cosines: &[f32], sketch: Option<&[f32]>) -> (Vec<f32>, f32) {
        let own = &self.constants;
        give_way();
        let shape = shape::of(text);
        let meaning = exponentiate(cosines.iter().map(|cosine| own.sharpness * (cosine - 1.0)));
        let tokens = self.tokens.as_ref().zip(sketch).map(|((rows, origin), it)| rows.times(&centred(it, origin)));
        let tokens = tokens.map_or_else(
            || vec![0.0; cosines.len()],
            |cosines| exponentiate(cosines.iter().map(|cosine| TOKEN_SHARPNESS * (cosine - 1.0))),
        );
        let shapes =
            exponentiate(self.shapes.iter().map(|other| -own.shape_sharpness * shape::squared_distance(&shape, other)));
        give_way();
        // Only known wording counts, or a long text would be like nothing.
        let (wording, coverage) = self.wording.compare(text);
        give_way();
        let (openings, opening_coverage) = self.openings.compare(head(text, OPENING));
        let [wording_weight, opening_weight] =
            [(own.wording, coverage), (own.opening, opening_coverage)].map(|(it, known)| it / known.sqrt().max(1e-3));
        let kernel = (0..cosines.len()).map(|row| {
            let content = own.meaning * meaning[row]
                + own.tokens * tokens[row]
                + wording_weight * wording[row]
                + opening_weight * openings[row];
            content * (1.0 - own.shape + own.shape * shapes[row])
        });
        (kernel.collect(), coverage)
    }
}
