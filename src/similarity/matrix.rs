//! Dense rows of numbers, and the few products that are needed of them.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_tensor::{Matrix, prelude::*};
use rten_vecmath::Exp;

#[derive(Clone, Default)]
pub struct Rows {
    pub width: usize,
    pub values: Vec<f32>,
}

impl Rows {
    pub fn zeros(count: usize, width: usize) -> Self {
        Self { width, values: vec![0.0; count * width] }
    }

    pub fn collect<R: AsRef<[f32]>>(width: usize, rows: impl IntoIterator<Item = R>) -> Self {
        let rows = rows.into_iter();
        let mut values = Vec::with_capacity(rows.size_hint().0 * width);
        for row in rows {
            values.extend_from_slice(row.as_ref());
        }
        Self { width, values }
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.width.max(1)
    }

    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn row_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.values[index * self.width..][..self.width]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.values.chunks_exact(self.width.max(1))
    }

    pub fn view(&self) -> Matrix<'_> {
        Matrix::from_data([self.count(), self.width], &self.values[..])
    }

    /// The dot product of each row with `vector`.
    pub fn times(&self, vector: &[f32]) -> Vec<f32> {
        Times { rows: self, vector }.dispatch()
    }
}

struct Times<'a> {
    rows: &'a Rows,
    vector: &'a [f32],
}

impl SimdOp for Times<'_> {
    type Output = Vec<f32>;

    // Inlined into a caller that is compiled for the widest instructions that this CPU has.
    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> Vec<f32> {
        let mut products = Vec::with_capacity(self.rows.count());
        for row in self.rows.values.chunks_exact(self.rows.width.max(1)) {
            products.push(dot(row, self.vector));
        }
        products
    }
}

#[inline(always)]
pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    // Separate sums let the compiler use vector instructions.
    const LANES: usize = 16;
    let (left_blocks, left_rest) = left.as_chunks::<LANES>();
    let (right_blocks, right_rest) = right.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (left, right) in left_blocks.iter().zip(right_blocks) {
        for lane in 0..LANES {
            sums[lane] += left[lane] * right[lane];
        }
    }
    sums.iter().sum::<f32>() + left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum::<f32>()
}

pub fn normalised(mut vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt().max(1e-9);
    for value in &mut vector {
        *value /= length;
    }
    vector
}

pub fn sum<'a>(width: usize, rows: impl IntoIterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut total = vec![0.0; width];
    for row in rows {
        for (total, value) in total.iter_mut().zip(row) {
            *total += value;
        }
    }
    total
}

pub fn mean<'a>(width: usize, rows: impl ExactSizeIterator<Item = &'a [f32]>) -> Vec<f32> {
    let count = rows.len() as f32;
    sum(width, rows).iter().map(|total| total / count).collect()
}

/// The direction of `vector` from `origin`.
pub fn centred(vector: &[f32], origin: &[f32]) -> Vec<f32> {
    normalised(vector.iter().zip(origin).map(|(value, origin)| value - origin).collect())
}

pub fn largest(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().fold(f32::NEG_INFINITY, f32::max)
}

pub fn exponentiate(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.collect();
    Exp {}.map_mut(&mut values);
    values
}

/// Probabilities from log odds.
pub fn softmax(log_odds: impl Iterator<Item = f32> + Clone) -> Vec<f32> {
    let most = largest(log_odds.clone());
    let odds = exponentiate(log_odds.map(|value| value - most));
    let total: f32 = odds.iter().sum();
    odds.iter().map(|odds| odds / total).collect()
}

/// `out += factor * left * right`.
pub fn add_product(out: &mut [f32], factor: f32, left: Matrix, right: Matrix) -> Result<(), String> {
    if left.is_empty() || right.is_empty() {
        return Ok(());
    }
    let options = GemmOptions { alpha: factor, beta: 1.0, ..Default::default() };
    let product =
        GemmExecutor::<f32>::new().gemm(out, GemmInputA::Unpacked(left), GemmInputB::Unpacked(right), options);
    product.map_err(|error| error.to_string())
}

pub fn product(left: Matrix, right: Matrix) -> Result<Rows, String> {
    let mut out = Rows::zeros(left.size(0), right.size(1));
    add_product(&mut out.values, 1.0, left, right).map(|()| out)
}
