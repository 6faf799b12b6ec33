//! Rows of floats as bytes. Each row has a scale of its own, so it depends on no other.

use super::{
    kernels::Kernel,
    lanes::{ROUNDER, larger},
};

pub struct ByteRows {
    pub width: usize,
    pub bytes: Vec<u8>,
    pub scales: Vec<Scale>,
}

/// A byte stands for `(byte - zero) * step`.
#[derive(Clone, Copy)]
pub struct Scale {
    pub zero: i32,
    pub step: f32,
}

impl ByteRows {
    pub fn with_capacity(count: usize, width: usize) -> Self {
        Self { width, bytes: Vec::with_capacity(count * width), scales: Vec::with_capacity(count) }
    }

    pub fn count(&self) -> usize {
        self.scales.len()
    }

    /// Replaces the rows with those of `values`.
    #[inline(always)]
    pub fn fill<K: Kernel>(&mut self, values: &[f32]) {
        self.scales.clear();
        self.append::<K>(values);
    }

    #[inline(always)]
    pub fn append<K: Kernel>(&mut self, values: &[f32]) {
        let start = self.count() * self.width;
        self.bytes.resize(start + values.len(), 0);
        for (row, bytes) in values.chunks_exact(self.width).zip(self.bytes[start..].chunks_exact_mut(self.width)) {
            self.scales.push(quantise::<K>(row, bytes));
        }
    }

    /// For rows of unsigned bytes. `None` if there is no such row.
    #[inline(always)]
    pub fn add_row(&self, row: usize, sum: &mut [f32]) -> Option<()> {
        let Scale { zero, step } = *self.scales.get(row)?;
        for (sum, byte) in sum.iter_mut().zip(&self.bytes[row * self.width..][..self.width]) {
            *sum += (i32::from(*byte) - zero) as f32 * step;
        }
        Some(())
    }
}

#[inline(always)]
fn quantise<K: Kernel>(row: &[f32], bytes: &mut [u8]) -> Scale {
    let (low, high) = range(row);
    // One step is spare, so that zero can have a byte of its own and the ends still fit.
    let step = larger((high - low) / 254.0, 1e-20);
    let per_unit = step.recip();
    let zero = (-low * per_unit).ceil() as i32 + K::LOWEST_BYTE;
    let offset = ROUNDER + zero as f32;
    for (byte, value) in bytes.iter_mut().zip(row) {
        *byte = K::multiply_add(*value, per_unit, offset).to_bits() as u8;
    }
    Scale { zero, step }
}

/// The least and the greatest of the values and zero.
#[inline(always)]
fn range(values: &[f32]) -> (f32, f32) {
    // Floats of one sign are ordered as their bits are, and the compiler is free to reorder comparisons of integers.
    let mut lowest = (-0.0_f32).to_bits();
    let mut highest = 0;
    for value in values {
        lowest = lowest.max(value.to_bits());
        highest = highest.max(value.to_bits().cast_signed());
    }
    (f32::from_bits(lowest), f32::from_bits(highest.cast_unsigned()))
}
