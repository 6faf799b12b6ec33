//! Sixteen floats side by side, which the compiler keeps in vector registers of any width.
//!
//! The count is the same on every CPU, so sums are made in the same order. For the same reason, the curves here are
//! polynomials and not calls to a maths library.

use super::kernels::Kernel;

pub const LANES: usize = 16;
pub type Lanes = [f32; LANES];

/// Adding this rounds a small float to a whole number, which is then in the low bits of the sum.
pub const ROUNDER: f32 = 12_582_912.0;

/// Rows are padded with zeros to a multiple of this, so that no kernel has a ragged edge.
const ROW_MULTIPLE: usize = 64;

pub fn padded(width: usize) -> usize {
    width.next_multiple_of(ROW_MULTIPLE)
}

pub fn padded_row(values: &[f32]) -> Vec<f32> {
    let mut row = values.to_vec();
    row.resize(padded(values.len()), 0.0);
    row
}

/// `f32::max` takes several instructions, for the sake of NaN.
#[inline(always)]
pub fn larger(left: f32, right: f32) -> f32 {
    if left > right { left } else { right }
}

#[inline(always)]
fn smaller(left: f32, right: f32) -> f32 {
    if left < right { left } else { right }
}

/// The highest power's coefficient is first.
#[inline(always)]
fn polynomial<K: Kernel, const TERMS: usize>(coefficients: [f32; TERMS], at: f32) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = K::multiply_add(sum, at, *coefficient);
    }
    sum
}

/// Right to 2e-4, which is far less than the rounding to a byte that follows it.
#[inline(always)]
pub fn gelu<K: Kernel>(value: f32) -> f32 {
    // A minimax fit of the normal distribution function, which reaches 0 and 1 at the limits.
    const LIMIT: f32 = 4.0;
    const FIT: [f32; 8] =
        [-4.84617e-10, 5.349973e-8, -2.386674e-6, 5.842256e-5, -8.902974e-4, 9.069003e-3, -6.511789e-2, 0.3982197];
    let floored = larger(value, -LIMIT);
    let bounded = smaller(floored, LIMIT);
    floored * K::multiply_add(bounded, polynomial::<K, _>(FIT, bounded * bounded), 0.5)
}

/// Two to a power of at most zero, right to five digits.
#[inline(always)]
pub fn exp2<K: Kernel>(power: f32) -> f32 {
    // Less would lead to subnormal floats, which are slow.
    const LEAST: f32 = -60.0;
    const FIT: [f32; 5] = [9.670815e-3, 5.587587e-2, 0.2402221, 0.6931272, 1.0];
    let power = larger(power, LEAST);
    let rounded = power + ROUNDER;
    let fraction = power - (rounded - ROUNDER);
    let whole_as_exponent = rounded.to_bits() << (f32::MANTISSA_DIGITS - 1);
    f32::from_bits(polynomial::<K, _>(FIT, fraction).to_bits().wrapping_add(whole_as_exponent))
}
