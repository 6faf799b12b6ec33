//! The score that each backend is expected to get on a request.
//!
//! Prompts that every backend has answered give the main estimate, because they show the differences with the least
//! noise. Single scores then correct each backend's.

use std::collections::HashMap;

use pointsman_config::Choose;
use pointsman_similarity::matrix::{Rows, largest, mean};

use super::{features::Features, margin, regression::Regression};

/// From scores that follow plainly from the request, to ones that are mostly chance.
const RIDGES: [f32; 3] = [0.5, 3.0, 9.0];
const CORRECTION_RIDGE: f32 = 3.0;
/// What the built-in estimate expects of the dearest backend, and what the cheapest loses on the hardest request.
const USUAL_SCORE: f32 = 0.9;
const LARGEST_LOSS: f32 = 0.3;

pub enum Estimator {
    /// Takes a dearer backend to be better, the more so the harder the request.
    BuiltIn {
        backends: usize,
    },
    Learned(Box<Learned>),
}

pub struct Learned {
    regression: Regression,
    means: Vec<f32>,
    scores: Rows,
    /// What each prompt would have been expected to score, had it been left out.
    left_out: Rows,
    rows: HashMap<blake3::Hash, usize>,
}

/// A prompt on which every backend has a score.
pub struct Graded {
    pub id: blake3::Hash,
    pub features: Features,
    pub scores: Vec<f32>,
}

impl Estimator {
    pub fn fit(graded: &[Graded], backends: usize) -> Result<Self, String> {
        if graded.len() < Choose::MIN_OUTCOMES {
            return Ok(Self::BuiltIn { backends });
        }
        let scores = Rows::collect(backends, graded.iter().map(|prompt| &prompt.scores));
        let means = mean(backends, scores.iter());
        // From their own middle, prompts that are all of one field still differ.
        let origin = mean(graded[0].features.vector.len(), graded.iter().map(|prompt| &prompt.features.vector[..]));
        let shifted = |rows: &Rows, sign: f32| {
            let values = rows.values.iter().zip(means.iter().cycle()).map(|(value, mean)| value + sign * mean);
            Rows { width: backends, values: values.collect() }
        };
        let examples = graded.iter().map(|it| &it.features).collect::<Vec<_>>();
        let targets = shifted(&scores, -1.0);
        let (regression, left_out) =
            Regression::fit(&examples, origin, &targets, &RIDGES, |it| error_in_differences(it, &targets))?;
        let left_out = shifted(&left_out, 1.0);
        let rows = graded.iter().map(|prompt| prompt.id).zip(0..).collect();
        Ok(Self::Learned(Box::new(Learned { regression, means, scores, left_out, rows })))
    }

    pub fn predict(&self, features: &Features) -> Vec<f32> {
        match self {
            Self::Learned(it) => it.regression.predict(features).iter().zip(&it.means).map(|(a, b)| a + b).collect(),
            Self::BuiltIn { backends } => {
                let loss = LARGEST_LOSS / (1.0 + (-features.difficulty).exp());
                (0..*backends).rev().map(|dearer| USUAL_SCORE - loss * dearer as f32 / (backends - 1) as f32).collect()
            }
        }
    }

    /// For a prompt that it was fitted to: what it would have predicted without that one.
    pub fn held_out(&self, id: &blake3::Hash) -> Option<&[f32]> {
        let Self::Learned(learned) = self else { return None };
        Some(learned.left_out.row(*learned.rows.get(id)?))
    }

    pub fn prompt_count(&self) -> usize {
        if let Self::Learned(learned) = self { learned.scores.count() } else { 0 }
    }

    /// How far below the best a cheaper backend may be expected to score.
    pub fn margin(&self, costs: &[f64], quality: f32) -> f32 {
        match self {
            Self::BuiltIn { .. } => margin::widest(quality, USUAL_SCORE) / 2.0,
            Self::Learned(it) => {
                margin::calibrated(&it.left_out, &it.scores, costs, quality, largest(it.means.clone()))
            }
        }
    }
}

/// An error that all backends share changes no choice.
fn error_in_differences(predicted: &Rows, targets: &Rows) -> f32 {
    let each = predicted.iter().zip(targets.iter()).map(|(predicted, target)| {
        let errors = || predicted.iter().zip(target).map(|(predicted, target)| predicted - target);
        let shared = errors().sum::<f32>() / target.len() as f32;
        errors().map(|error| (error - shared).powi(2)).sum::<f32>()
    });
    each.sum()
}

/// How one backend's scores depart from the main estimate.
pub struct Correction(Regression);

impl Correction {
    /// `None` if there are no scores.
    pub fn fit(estimator: &Estimator, backend: usize, scored: &[(&Features, f32)]) -> Result<Option<Self>, String> {
        if scored.is_empty() {
            return Ok(None);
        }
        let surprises = scored.iter().map(|(features, score)| [score - estimator.predict(features)[backend]]);
        let examples: Vec<&Features> = scored.iter().map(|(features, _)| *features).collect();
        let origin = vec![0.0; examples[0].vector.len()];
        let (regression, _) =
            Regression::fit(&examples, origin, &Rows::collect(1, surprises), &[CORRECTION_RIDGE], |_| 0.0)?;
        Ok(Some(Self(regression)))
    }

    pub fn at(&self, features: &Features) -> f32 {
        self.0.predict(features).iter().sum()
    }
}
