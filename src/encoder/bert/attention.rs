//! Self-attention. A head's matrices are so small that a general product would spend its time on packing them.

use rten_simd::{Isa, SimdOp};
use rten_vecmath::Softmax;

/// A tile of the product stays in registers.
const ROWS: usize = 4;
const LANES: usize = 16;

type Lanes = [f32; LANES];

/// Each matrix has a row of `width` for each token.
pub struct Attention<'a> {
    pub query: &'a [f32],
    pub key: &'a [f32],
    pub value: &'a [f32],
    pub width: usize,
    pub heads: usize,
}

impl SimdOp for Attention<'_> {
    type Output = Vec<f32>;

    // Inlined into a caller that is compiled for the widest instructions that this CPU has.
    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> Vec<f32> {
        let Self { query, key, value, width, heads } = self;
        let count = query.len() / width;
        let depth = width / heads;
        let padded_count = count.next_multiple_of(LANES);
        let padded_depth = depth.next_multiple_of(LANES);
        let mut keys = vec![[0.0; LANES]; padded_count / LANES * depth];
        let mut values = vec![[0.0; LANES]; padded_depth / LANES * count];
        let mut scores = vec![0.0; ROWS * padded_count];
        let mut mixed = vec![0.0; ROWS * padded_depth];
        let mut attended = vec![0.0; query.len()];
        let scale = (depth as f32).sqrt().recip();
        for head in (0..width).step_by(depth) {
            let part = |token: usize| token * width + head..token * width + head + depth;
            for token in 0..count {
                for (lanes, number) in keys[token / LANES * depth..].iter_mut().zip(&key[part(token)]) {
                    lanes[token % LANES] = number * scale;
                }
                for (strip, numbers) in value[part(token)].chunks(LANES).enumerate() {
                    values[strip * count + token][..numbers.len()].copy_from_slice(numbers);
                }
            }
            for first in (0..count).step_by(ROWS) {
                // Past the end, the last token is worked out again.
                let tokens: [usize; ROWS] = std::array::from_fn(|row| (first + row).min(count - 1));
                multiply(tokens.map(|token| &query[part(token)]), &keys, &mut scores);
                for row in scores.chunks_exact_mut(padded_count) {
                    Softmax::new_mut(&mut row[..count]).eval(isa);
                }
                multiply(std::array::from_fn(|row| &scores[row * padded_count..][..count]), &values, &mut mixed);
                for (token, row) in tokens.into_iter().zip(mixed.chunks_exact(padded_depth)) {
                    attended[part(token)].copy_from_slice(&row[..depth]);
                }
            }
        }
        attended
    }
}

/// `right` is in strips of `LANES` columns, one after another.
#[inline(always)]
fn multiply(left: [&[f32]; ROWS], right: &[Lanes], product: &mut [f32]) {
    let depth = left[0].len();
    let width = product.len() / ROWS;
    let left = left.map(|row| &row[..depth]);
    for (strip, right) in right.chunks_exact(depth).enumerate() {
        let mut sums = [[0.0; LANES]; ROWS];
        for (step, right) in right.iter().enumerate() {
            for row in 0..ROWS {
                for lane in 0..LANES {
                    sums[row][lane] += left[row][step] * right[lane];
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            product[row * width + strip * LANES..][..LANES].copy_from_slice(sums);
        }
    }
}
