//! The rule of `choose`: the cheapest backend that is expected to score within a margin of the best.

use pointsman_similarity::matrix::{Rows, largest};

/// `quality` is a mean. No one request is knowingly given up for more than this many times the loss that it allows.
const WORST_LOSS: f32 = 5.0;
const STEPS: usize = 400;

/// `costs` rise. Of two that cost the same, the better is taken.
pub fn cheapest_within(expected: &[f32], costs: &[f64], margin: f32) -> usize {
    let least = largest(expected.iter().copied()) - margin;
    let good_enough = (0..expected.len()).filter(|backend| expected[*backend] >= least);
    good_enough.min_by(|a, b| costs[*a].total_cmp(&costs[*b]).then(expected[*b].total_cmp(&expected[*a]))).unwrap_or(0)
}

pub fn widest(quality: f32, best_score: f32) -> f32 {
    WORST_LOSS * (1.0 - quality) * best_score
}

/// The widest margin at which held-out predictions keep `quality` of `best_score`, the best single backend's mean.
pub fn calibrated(predicted: &Rows, scores: &Rows, costs: &[f64], quality: f32, best_score: f32) -> f32 {
    let keeps_quality = |margin: &f32| {
        let chosen = predicted.iter().zip(scores.iter()).map(|(it, real)| real[cheapest_within(it, costs, *margin)]);
        chosen.sum::<f32>() / scores.count() as f32 >= quality * best_score
    };
    let margins = (1..=STEPS).rev().map(|step| widest(quality, best_score) * step as f32 / STEPS as f32);
    margins.into_iter().find(keeps_quality).unwrap_or(0.0)
}
