//! A first stage with no transformer: the same regression, on token vectors and wording. It takes only clear cases.

use pointsman_config::RouteId;
use pointsman_encoder::Encoder;
use pointsman_similarity::{
    CompactRows, best,
    matrix::{Rows, centred, largest, mean},
};

use super::{
    expert::{Expert, Sample},
    fit::Fit,
    reference::BACKGROUND,
};
use crate::constants::ForTopics;

/// How many of the texts are left out in turn, to find the lead that these routes need.
const MAX_TESTED: usize = 300;
const MAX_ERROR_RATE: f32 = 0.03;

pub struct Quick {
    origin: Vec<f32>,
    vectors: CompactRows,
    expert: Expert,
    lead: f32,
    /// Each class's route.
    routes: Vec<RouteId>,
    example_count: usize,
    constants: ForTopics,
}

/// The best route's class, and how far it is ahead of the next or of the background, which is the last class.
fn leader(outputs: &[f32], routes: usize) -> Option<(usize, f32)> {
    let class = (0..routes).max_by(|a, b| outputs[*a].total_cmp(&outputs[*b]))?;
    let others = outputs.iter().enumerate().filter(|(other, _)| *other != class).map(|(_, output)| *output);
    Some((class, outputs[class] - largest(others).max(0.0)))
}

impl Quick {
    /// `full` is fitted to the whole of `sample`. `None` if the encoder has no token vectors to offer.
    pub(super) fn fit(
        full: &Expert,
        sample: &Sample,
        routes: &[RouteId],
        example_count: usize,
        encoder: &Encoder,
    ) -> Option<Self> {
        let Sample { texts, classes, constants, .. } = *sample;
        let width = encoder.sketch("a")?.len();
        let sketch = |text: &str| encoder.sketch(text).unwrap_or_else(|| vec![0.0; width].into());
        let background: Vec<_> = BACKGROUND.iter().map(|text| sketch(text)).collect();
        let origin = mean(width, background.iter().map(|sketch| &**sketch));
        let vectors = Rows::collect(width, texts.iter().map(|text| centred(&sketch(text), &origin)));
        let tested: Vec<usize> = (0..texts.len()).step_by(texts.len().div_ceil(MAX_TESTED)).collect();
        let (expert, left_out) = full.refit_and_test(&Sample { vectors: &vectors, ..*sample }, &tested).ok()?;
        let trials = tested.iter().zip(left_out.iter()).filter_map(|(row, outputs)| {
            leader(outputs, routes.len()).map(|(class, lead)| (lead, class != classes[*row]))
        });
        let trials: Vec<(f32, bool)> = trials.collect();
        let is_safe = |least: &f32| {
            let taken = trials.iter().filter(|(lead, _)| lead >= least);
            taken.clone().filter(|(_, is_wrong)| *is_wrong).count() as f32 <= MAX_ERROR_RATE * taken.count() as f32
        };
        let lead = (0..15_u8).map(|step| constants.quick_lead + 0.05 * f32::from(step)).find(is_safe)?;
        let vectors = CompactRows::collect(width, vectors.iter());
        let routes = routes.into();
        Some(Self { origin, vectors, expert, lead, routes, example_count, constants: *constants })
    }

    /// The fits, best first, and the cosine with each example. `None` unless one route is clearly ahead.
    pub fn score(&self, text: &str, encoder: &Encoder) -> Option<(Vec<Fit>, Vec<f32>)> {
        let mut cosines = self.vectors.times(&centred(&encoder.sketch(text)?, &self.origin));
        let own = &self.constants;
        let (outputs, _) = self.expert.predict(text, &cosines, self.routes.len() + 1);
        let (leader, lead) = leader(&outputs, self.routes.len()).filter(|(_, lead)| *lead >= self.lead)?;
        let fits = best(&outputs[..self.routes.len()], usize::MAX).into_iter().map(|class| {
            let lead = if class == leader { lead } else { outputs[class] - outputs[leader] };
            let rank = own.quick_steepness * outputs[class];
            let evidence = 1.0 + own.quick_evidence * lead;
            Fit { route: self.routes[class], rank, evidence, closeness: 0.0 }
        });
        cosines.truncate(self.example_count);
        Some((fits.collect(), cosines))
    }
}
