//! Arm's dot product multiplies signed bytes, a quarter of a group at a time.

#![expect(unsafe_code)]

use std::{
    arch::{aarch64::*, asm, is_aarch64_feature_detected},
    mem::transmute,
};

use super::{Group, Kernel, Lanes, Quad, Sums, Tile, runs};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArmDot(());

impl ArmDot {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

impl Kernel for ArmDot {
    const TILE_ROWS: usize = 4;
    const TILE_STRIPS: usize = 1;
    const LOWEST_BYTE: i32 = -128;

    /// Every such CPU has the vector instructions for floats.
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn multiply_rows<const ROWS: usize>(self, tile: Tile, sums: &mut Sums) {
        // SAFETY: `detect` has found this instruction.
        unsafe { multiply::<ROWS>(tile, sums) }
    }

    #[inline(always)]
    fn add_scaled(self, sums: Lanes, lanes: Lanes, factor: f32) -> Lanes {
        // SAFETY: `detect` has found these instructions, and any bytes are valid as floats and as vectors.
        unsafe {
            let mut sums = transmute::<Lanes, [float32x4_t; 4]>(sums);
            let lanes = transmute::<Lanes, [float32x4_t; 4]>(lanes);
            for quarter in 0..4 {
                sums[quarter] = vfmaq_n_f32(sums[quarter], lanes[quarter], factor);
            }
            transmute::<[float32x4_t; 4], Lanes>(sums)
        }
    }
}

#[target_feature(enable = "dotprod")]
fn multiply<const ROWS: usize>(tile: Tile, sums: &mut Sums) {
    let pairs = tile.groups.as_chunks::<2>().0;
    let rows = runs::<_, ROWS>(tile.rows.as_chunks::<2>().0, pairs.len());
    let mut totals = [[vdupq_n_s32(0); 4]; ROWS];
    for step in 0..pairs.len() {
        // SAFETY: any bytes are a valid vector.
        let weights = unsafe { transmute::<[Group; 2], [[int8x16_t; 4]; 2]>(pairs[step]) };
        for row in 0..ROWS {
            // SAFETY: any bytes are a valid vector.
            let inputs = unsafe { transmute::<[Quad; 2], int8x8_t>(rows[row][step]) };
            for quarter in 0..4 {
                totals[row][quarter] = add_dot::<0>(totals[row][quarter], weights[0][quarter], inputs);
            }
            for quarter in 0..4 {
                totals[row][quarter] = add_dot::<1>(totals[row][quarter], weights[1][quarter], inputs);
            }
        }
    }
    for (sums, totals) in sums.iter_mut().zip(totals) {
        // SAFETY: any bytes are valid integers.
        *sums = unsafe { transmute::<[int32x4_t; 4], [i32; 16]>(totals) };
    }
}

/// `vdotq_lane_s32`, which stable Rust lacks.
#[inline]
#[target_feature(enable = "dotprod")]
fn add_dot<const QUAD: usize>(mut totals: int32x4_t, weights: int8x16_t, inputs: int8x8_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!(
            "sdot {totals:v}.4s, {weights:v}.16b, {inputs:v}.4b[{quad}]",
            totals = inout(vreg) totals,
            weights = in(vreg) weights,
            inputs = in(vreg) inputs,
            quad = const QUAD,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    totals
}
