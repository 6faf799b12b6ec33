//! Rows in 16-bit fixed point. Multiplying by many rows is bound by memory, and these take half of it.

use rten_simd::{Isa, SimdOp};

use super::matrix::dot;

/// Every row is scaled to this length. No number or dot product can then overflow, and a cosine is off by about 1e-5.
const LENGTH: f32 = 32_000.0;

pub struct CompactRows {
    width: usize,
    values: Vec<i16>,
    /// What 1 stands for in each row.
    units: Vec<f32>,
}

impl CompactRows {
    pub fn collect<R: AsRef<[f32]>>(width: usize, rows: impl IntoIterator<Item = R>) -> Self {
        let rows = rows.into_iter();
        let mut values = Vec::with_capacity(rows.size_hint().0 * width);
        let units = rows.map(|row| append(row.as_ref(), &mut values)).collect();
        Self { width, values, units }
    }

    pub fn count(&self) -> usize {
        self.units.len()
    }

    pub fn row(&self, index: usize) -> Vec<f32> {
        self.values[index * self.width..][..self.width]
            .iter()
            .map(|value| f32::from(*value) * self.units[index])
            .collect()
    }

    /// The dot product of each row with `vector`.
    pub fn times(&self, vector: &[f32]) -> Vec<f32> {
        Times { rows: self, vector }.dispatch()
    }
}

/// Returns the row's unit.
#[inline(always)]
fn append(row: &[f32], values: &mut Vec<i16>) -> f32 {
    let scale = LENGTH / dot(row, row).sqrt().max(1e-9);
    values.extend(row.iter().map(|value| (value * scale + 0.5_f32.copysign(*value)) as i16));
    scale.recip()
}

struct Times<'a> {
    rows: &'a CompactRows,
    vector: &'a [f32],
}

impl SimdOp for Times<'_> {
    type Output = Vec<f32>;

    // Inlined into a caller that is compiled for the widest instructions that this CPU has.
    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> Vec<f32> {
        let mut vector = Vec::new();
        let mut products = vec![0.0; self.rows.units.len()];
        let unit = append(self.vector, &mut vector);
        let width = vector.len().min(self.rows.width);
        let last = products.len().saturating_sub(1);
        // Rows from four distant places at once, so that the waits for memory overlap.
        let quarter = products.len().div_ceil(4);
        for first in 0..quarter {
            let places = [0, 1, 2, 3].map(|part| (first + part * quarter).min(last));
            let row = |part: usize| &self.rows.values[places[part] * self.rows.width..][..width];
            let rows = [row(0), row(1), row(2), row(3)];
            let mut sums = [0_i32; 4];
            for (column, value) in vector[..width].iter().enumerate() {
                for part in 0..4 {
                    sums[part] = sums[part].wrapping_add(i32::from(rows[part][column]).wrapping_mul((*value).into()));
                }
            }
            for (place, sum) in places.into_iter().zip(sums) {
                products[place] = sum as f32 * self.rows.units[place] * unit;
            }
        }
        products
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_those_of_floats_at_any_scale() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut rows =
            [1e-4, 1.0, 1e4, 0.0, 0.0].map(|scale| (0..1001).map(|_| (random.f32() - 0.5) * scale).collect::<Vec<_>>());
        rows[4][1000] = -7.0;
        let compact = CompactRows::collect(1001, &rows);
        for vector in &rows {
            for (row, found) in rows.iter().zip(compact.times(vector)) {
                let lengths = dot(row, row).sqrt() * dot(vector, vector).sqrt();
                assert!((found - dot(row, vector)).abs() <= 5e-5 * lengths, "{found} for {}", dot(row, vector));
            }
        }
        assert!((compact.row(4)[1000] + 7.0).abs() < 1e-4);
    }
}
