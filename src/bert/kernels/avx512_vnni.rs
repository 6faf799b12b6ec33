//! AVX-512 VNNI multiplies a whole group and adds it to sums of 32 bits in one instruction.

#![expect(unsafe_code)]

use std::{arch::x86_64::*, mem::transmute};

use super::{Group, Kernel, Lanes, Sums, Tile, runs};

/// Six rows of four sums leave registers for the four groups and the row's bytes.
const STRIPS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Avx512Vnni(());

impl Avx512Vnni {
    pub fn detect() -> Option<Self> {
        let is_present = is_x86_feature_detected!("avx512vnni")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        is_present.then_some(Self(()))
    }
}

impl Kernel for Avx512Vnni {
    const TILE_ROWS: usize = 6;
    const TILE_STRIPS: usize = STRIPS;
    const IS_WIDE: bool = true;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512vnni,avx512bw,avx512vl")]
        fn enter<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `detect` has found these instructions.
        unsafe { enter(work) }
    }

    #[inline(always)]
    fn multiply_rows<const ROWS: usize>(self, tile: Tile, sums: &mut Sums) {
        // SAFETY: `detect` has found these instructions.
        unsafe { multiply::<ROWS>(tile, sums) }
    }

    #[inline(always)]
    fn add_scaled(self, sums: Lanes, lanes: Lanes, factor: f32) -> Lanes {
        // SAFETY: `detect` has found these instructions, and any bytes are valid as floats and as vectors.
        unsafe {
            let sums = transmute::<Lanes, __m512>(sums);
            let lanes = transmute::<Lanes, __m512>(lanes);
            transmute::<__m512, Lanes>(_mm512_fmadd_ps(lanes, _mm512_set1_ps(factor), sums))
        }
    }
}

#[target_feature(enable = "avx512vnni")]
fn multiply<const ROWS: usize>(tile: Tile, sums: &mut Sums) {
    let depth = tile.groups.len() / STRIPS;
    let rows = runs::<_, ROWS>(tile.rows, depth);
    let strips = runs::<_, STRIPS>(tile.groups, depth);
    let mut totals = [[_mm512_setzero_si512(); STRIPS]; ROWS];
    let mut ahead = tile.groups.as_ptr_range().end;
    for step in 0..depth {
        let mut weights = [_mm512_setzero_si512(); STRIPS];
        for strip in 0..STRIPS {
            _mm_prefetch::<_MM_HINT_T1>(ahead.cast());
            ahead = ahead.wrapping_add(1);
            // SAFETY: any bytes are a valid vector.
            weights[strip] = unsafe { transmute::<Group, __m512i>(strips[strip][step]) };
        }
        for row in 0..ROWS {
            let inputs = _mm512_set1_epi32(i32::from_ne_bytes(rows[row][step]));
            for strip in 0..STRIPS {
                totals[row][strip] = _mm512_dpbusd_epi32(totals[row][strip], inputs, weights[strip]);
            }
        }
    }
    for (sums, totals) in sums.iter_mut().zip(totals.as_flattened()) {
        // SAFETY: any bytes are valid integers.
        *sums = unsafe { transmute::<__m512i, [i32; 16]>(*totals) };
    }
}
