//! Self-attention, for sixteen tokens of a text at a time, one in each lane.
//!
//! No sum then runs across lanes, and keys and values are read where they lie. A head's matrices are so small that a
//! general product would spend its time on packing them.

use std::{
    f32::consts::LOG2_E,
    ops::Range,
    slice::{ChunksExact, ChunksExactMut},
};

use super::{
    Shape,
    kernels::Kernel,
    lanes::{LANES, Lanes, exp2, larger, padded},
};

/// The most sums that are kept in registers at once. A tile may reach this far past the end of a head or a text.
const MAX_TILE: usize = 8;

pub struct Attention {
    /// Each has a padded row for each token. A query is replaced by its result.
    pub queries: Vec<f32>,
    pub keys: Vec<f32>,
    pub values: Vec<f32>,
    stride: usize,
    heads: usize,
    depth: usize,
    /// One for each dimension of a head: first the queries, and then the results.
    columns: Vec<Lanes>,
    /// One for each key.
    scores: Vec<Lanes>,
}

impl Attention {
    pub(super) fn new(shape: Shape, count: usize) -> Self {
        let stride = padded(shape.hidden_size);
        let depth = shape.hidden_size / shape.num_attention_heads;
        Self {
            queries: vec![0.0; count * stride],
            keys: vec![0.0; (count + MAX_TILE) * stride],
            values: vec![0.0; (count + 1) * stride],
            stride,
            heads: shape.num_attention_heads,
            depth,
            columns: vec![[0.0; LANES]; depth + MAX_TILE],
            scores: vec![[0.0; LANES]; count + MAX_TILE],
        }
    }

    /// `lengths` are those of the texts. Returns a row for each token.
    pub fn attend<K: Kernel>(&mut self, kernel: K, lengths: impl Iterator<Item = usize>, pause: &dyn Fn()) -> &[f32] {
        let mut start = 0;
        for length in lengths {
            for head in 0..self.heads {
                let text = start..start + length;
                kernel.enter(
                    #[inline(always)]
                    || match K::IS_WIDE {
                        true => self.attend_with_head::<K, MAX_TILE>(kernel, text, head * self.depth, pause),
                        false => self.attend_with_head::<K, { MAX_TILE / 2 }>(kernel, text, head * self.depth, pause),
                    },
                );
            }
            start += length;
        }
        &self.queries
    }

    /// `offset` is where the head begins in a row.
    #[inline(always)]
    fn attend_with_head<K: Kernel, const TILE: usize>(
        &mut self,
        kernel: K,
        text: Range<usize>,
        offset: usize,
        pause: &dyn Fn(),
    ) {
        let Self { stride, depth, .. } = *self;
        let keys = &self.keys[text.start * stride + offset..];
        let values = &self.values[text.start * stride + offset..];
        let scale = LOG2_E / (depth as f32).sqrt();
        for first in text.clone().step_by(LANES) {
            let queries = &mut self.queries[first * stride..text.end.min(first + LANES) * stride];
            to_columns(queries.chunks_exact(stride), offset..offset + depth, &mut self.columns);
            let score_tiles = self.scores[..text.len().next_multiple_of(TILE)].as_chunks_mut::<TILE>().0;
            for (tile, scores) in score_tiles.iter_mut().enumerate() {
                *scores = score::<K, TILE>(kernel, &self.columns[..depth], &keys[tile * TILE * stride..], stride);
            }
            let weights = &mut self.scores[..text.len()];
            let per_total = exponentiate::<K>(weights, scale);
            let result_tiles = self.columns[..depth.next_multiple_of(TILE)].as_chunks_mut::<TILE>().0;
            for (tile, results) in result_tiles.iter_mut().enumerate() {
                *results = mix::<K, TILE>(kernel, weights, &values[tile * TILE..], stride);
            }
            to_rows(&self.columns, &per_total, queries.chunks_exact_mut(stride), offset..offset + depth);
            pause();
        }
    }
}

/// The queries' products with each of the first `TILE` keys.
#[inline(always)]
fn score<K: Kernel, const TILE: usize>(kernel: K, queries: &[Lanes], keys: &[f32], stride: usize) -> [Lanes; TILE] {
    let mut rows = [&keys[..queries.len()]; TILE];
    for (index, row) in rows.iter_mut().enumerate() {
        *row = &keys[index * stride..][..queries.len()];
    }
    let mut sums = [[0.0; LANES]; TILE];
    for dimension in 0..queries.len() {
        for key in 0..TILE {
            sums[key] = kernel.add_scaled(sums[key], queries[dimension], rows[key][dimension]);
        }
    }
    sums
}

/// The first `TILE` dimensions of the values, summed with each key's weight.
#[inline(always)]
fn mix<K: Kernel, const TILE: usize>(kernel: K, weights: &[Lanes], values: &[f32], stride: usize) -> [Lanes; TILE] {
    let mut sums = [[0.0; LANES]; TILE];
    for (weights, value) in weights.iter().zip(values.chunks_exact(stride)) {
        let value = &value[..TILE];
        for dimension in 0..TILE {
            sums[dimension] = kernel.add_scaled(sums[dimension], *weights, value[dimension]);
        }
    }
    sums
}

/// This and `to_rows` are not inlined, because under AVX-512 they would become slow scatters and gathers.
#[inline(never)]
fn to_columns(rows: ChunksExact<f32>, head: Range<usize>, columns: &mut [Lanes]) {
    columns.fill([0.0; LANES]);
    for (lane, row) in (0..LANES).zip(rows) {
        for (column, value) in columns.iter_mut().zip(&row[head.clone()]) {
            column[lane] = *value;
        }
    }
}

#[inline(never)]
fn to_rows(columns: &[Lanes], factors: &Lanes, rows: ChunksExactMut<f32>, head: Range<usize>) {
    for (lane, row) in (0..LANES).zip(rows) {
        for (value, column) in row[head.clone()].iter_mut().zip(columns) {
            *value = column[lane] * factors[lane];
        }
    }
}

/// The softmax of each lane, except for the division. Returns one over each lane's total.
#[inline(always)]
fn exponentiate<K: Kernel>(scores: &mut [Lanes], scale: f32) -> Lanes {
    let mut most = [f32::MIN; LANES];
    for scores in scores.iter() {
        for lane in 0..LANES {
            most[lane] = larger(most[lane], scores[lane]);
        }
    }
    let mut totals = [0.0; LANES];
    for scores in scores.iter_mut() {
        let mut weights = *scores;
        for lane in 0..LANES {
            weights[lane] = exp2::<K>((weights[lane] - most[lane]) * scale);
            totals[lane] += weights[lane];
        }
        *scores = weights;
    }
    for total in &mut totals {
        *total = total.recip();
    }
    totals
}
