//! Rounds a layer's weights to bytes, and lays them out in the order in which every kernel reads them.
//!
//! AVX2 sums products in 16 bits. So each column's step is chosen such that the four products which share a sum
//! cannot overflow it, whatever the input. That leaves about 7 bits for a weight. All CPUs get these same weights.

use super::{
    kernels::{GROUP_DEPTH, Group},
    lanes::{LANES, ROUNDER, larger, padded, padded_row},
    linear::{Linear, Strip},
};

/// Of each eight inputs, those whose products share a sum.
const SHARING: [[usize; 4]; 2] = [[0, 1, 4, 5], [2, 3, 6, 7]];
/// This times the largest input still fits 16 bits.
const ROOM: f32 = 128.0;
/// Each of four weights may be rounded up by a half.
const ROOM_BEFORE_ROUNDING: f32 = ROOM - 2.0;

/// A layer's weights: for each output, one for each input.
pub struct Columns {
    pub inputs: usize,
    pub weights: Vec<f32>,
    /// Each column's step, if the weights have been rounded before.
    pub steps: Option<Vec<f32>>,
}

impl Linear {
    pub fn pack(columns: &Columns, bias: &[f32]) -> Self {
        let groups_in_strip = padded(columns.inputs) / GROUP_DEPTH;
        let strip_count = padded(bias.len()) / LANES;
        let mut groups = vec![Group::ZERO; strip_count * groups_in_strip];
        let mut strips = vec![Strip::default(); strip_count];
        for (output, column) in columns.weights.chunks_exact(columns.inputs).enumerate() {
            let column = padded_row(column);
            let step = step_for(&column, columns.steps.as_ref().map(|steps| steps[output]));
            let per_unit = step.recip();
            let rounded: Vec<i8> = column.iter().map(|weight| (weight * per_unit + ROUNDER).to_bits() as i8).collect();
            let strip = output / LANES;
            let lane = output % LANES;
            for (group, weights) in groups[strip * groups_in_strip..].iter_mut().zip(rounded.as_chunks().0) {
                group.0[lane] = *weights;
            }
            strips[strip].sums[lane] = rounded.iter().copied().map(i32::from).sum();
            strips[strip].steps[lane] = step;
            strips[strip].bias[lane] = bias[output];
        }
        Self { groups, strips }
    }
}

/// An earlier step is kept if it fits, because rounding twice adds noise.
fn step_for(column: &[f32], earlier: Option<f32>) -> f32 {
    let mut greatest_sum = 1e-20;
    for eight in column.as_chunks::<8>().0 {
        for sharing in SHARING {
            let weights = sharing.map(|input| eight[input]);
            let above: f32 = weights.iter().map(|weight| larger(*weight, 0.0)).sum();
            let below: f32 = weights.iter().map(|weight| larger(-weight, 0.0)).sum();
            greatest_sum = larger(greatest_sum, larger(above, below));
        }
    }
    let fits = |step: &f32| greatest_sum < step * (ROOM - 0.5);
    earlier.filter(fits).unwrap_or(greatest_sum / ROOM_BEFORE_ROUNDING)
}
