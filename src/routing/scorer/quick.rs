//! A first stage with no transformer: the same regression, on token vectors and wording. It takes only clear cases.

use super::{
    Scorer, Scores, centred,
    expert::{Expert, Sample},
    scores::Fit,
};
use crate::{
    encoder::Encoder,
    similarity::{
        CompactRows, best,
        matrix::{Rows, largest, sum},
    },
};

/// Under this lead the transformer is right more often, however well the utterances tell themselves apart.
const MIN_LEAD: f32 = 0.25;
/// How many of the texts are left out in turn, to find the lead that these routes need.
const MAX_TESTED: usize = 300;
const MAX_ERROR_RATE: f32 = 0.03;

pub struct Quick {
    origin: Vec<f32>,
    vectors: CompactRows,
    expert: Expert,
    lead: f32,
}

/// The best route's class, and how far it is ahead of the next or of the background, which is the last class.
fn leader(outputs: &[f32], routes: usize) -> Option<(usize, f32)> {
    let class = (0..routes).max_by(|a, b| outputs[*a].total_cmp(&outputs[*b]))?;
    let others = outputs.iter().enumerate().filter(|(other, _)| *other != class).map(|(_, output)| *output);
    Some((class, outputs[class] - largest(others).max(0.0)))
}

impl Quick {
    /// `full` is fitted to the whole of `sample`. `None` if the encoder has no token vectors to offer.
    pub(super) fn fit(full: &Expert, sample: &Sample, routes: usize, encoder: &Encoder) -> Option<Self> {
        let Sample { texts, classes, .. } = *sample;
        let width = encoder.sketch("a")?.len();
        let sketch = |text: &str| encoder.sketch(text).unwrap_or_else(|| vec![0.0; width].into());
        let background: Vec<_> = super::BACKGROUND.lines().map(sketch).collect();
        let origin: Vec<f32> = sum(width, background.iter().map(|vector| &**vector))
            .iter()
            .map(|total| total / background.len() as f32)
            .collect();
        let vectors = Rows::collect(width, texts.iter().map(|text| centred(&sketch(text), &origin)));
        let tested: Vec<usize> = (0..texts.len()).step_by(texts.len().div_ceil(MAX_TESTED)).collect();
        let (expert, left_out) = full.refit_and_test(&Sample { texts, vectors: &vectors, classes }, &tested).ok()?;
        let trials = tested
            .iter()
            .zip(left_out.iter())
            .filter_map(|(row, outputs)| leader(outputs, routes).map(|(class, lead)| (lead, class != classes[*row])));
        let trials: Vec<(f32, bool)> = trials.collect();
        let is_safe = |least: &f32| {
            let taken = trials.iter().filter(|(lead, _)| lead >= least);
            taken.clone().filter(|(_, is_wrong)| *is_wrong).count() as f32 <= MAX_ERROR_RATE * taken.count() as f32
        };
        let lead = (0..15_u8).map(|step| MIN_LEAD + 0.05 * f32::from(step)).find(is_safe)?;
        Some(Self { origin, vectors: CompactRows::collect(width, vectors.iter()), expert, lead })
    }
}

impl Scorer {
    pub fn has_quick_stage(&self) -> bool {
        self.quick.is_some()
    }

    /// `None` unless one route is clearly ahead.
    pub fn score_quickly(&self, text: &str, encoder: &Encoder) -> Option<Scores> {
        let quick = self.quick.as_ref()?;
        let cosines = quick.vectors.times(&centred(&encoder.sketch(text)?, &quick.origin));
        let outputs = quick.expert.predict(text, &cosines, self.routes.len() + 1);
        let (leader, lead) = leader(&outputs, self.routes.len()).filter(|(_, lead)| *lead >= quick.lead)?;
        let fits = best(&outputs[..self.routes.len()], usize::MAX).into_iter().map(|class| {
            let evidence = 1.0 + 7.0 * if class == leader { lead } else { outputs[class] - outputs[leader] };
            Fit { route: self.routes[class], rank: 15.0 * outputs[class], evidence, closeness: 0.0 }
        });
        let nearest = super::nearest(&cosines[..self.examples.len()]);
        Some(Scores::new(Vec::new(), fits.collect(), nearest, 0.0))
    }
}
