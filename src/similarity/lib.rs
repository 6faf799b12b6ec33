//! How alike texts are, by their vectors and by their wording. Never knows what the texts are for.

pub mod cholesky;
mod compact;
pub mod matrix;
pub mod shape;
mod wording;

pub use compact::CompactRows;
pub use wording::Wording;

/// The positions of the `count` highest scores, highest first.
pub fn best(scores: &[f32], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    order.truncate(count);
    order
}

/// Three decimals, which is how every score is shown.
pub fn rounded(score: f32) -> f64 {
    (f64::from(score) * 1000.0).round() / 1000.0
}
