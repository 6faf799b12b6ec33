//! AVX2 multiplies bytes into sums of 16 bits. Two such sums are added before they are widened, which saves a quarter
//! of the multiplications. `packing` has made sure that they fit.

#![expect(unsafe_code)]

use std::{arch::x86_64::*, mem::transmute};

use super::{Group, Kernel, Lanes, Sums, Tile, runs};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }
}

impl Kernel for Avx2 {
    const TILE_ROWS: usize = 4;
    const TILE_STRIPS: usize = 1;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma")]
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
            let mut sums = transmute::<Lanes, [__m256; 2]>(sums);
            let lanes = transmute::<Lanes, [__m256; 2]>(lanes);
            for half in 0..2 {
                sums[half] = _mm256_fmadd_ps(lanes[half], _mm256_set1_ps(factor), sums[half]);
            }
            transmute::<[__m256; 2], Lanes>(sums)
        }
    }
}

#[target_feature(enable = "avx2")]
fn multiply<const ROWS: usize>(tile: Tile, sums: &mut Sums) {
    let pairs = tile.groups.as_chunks::<2>().0;
    let rows = runs::<_, ROWS>(tile.rows.as_chunks::<2>().0, pairs.len());
    let ones = _mm256_set1_epi16(1);
    let mut totals = [[_mm256_setzero_si256(); 2]; ROWS];
    for step in 0..pairs.len() {
        let ahead = std::ptr::from_ref(&pairs[step]).wrapping_add(pairs.len()).cast::<Group>();
        _mm_prefetch::<_MM_HINT_T1>(ahead.cast());
        _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(1).cast());
        // SAFETY: any bytes are a valid vector.
        let weights = unsafe { transmute::<[Group; 2], [[__m256i; 2]; 2]>(pairs[step]) };
        for row in 0..ROWS {
            let first = _mm256_set1_epi32(i32::from_ne_bytes(rows[row][step][0]));
            let second = _mm256_set1_epi32(i32::from_ne_bytes(rows[row][step][1]));
            for half in 0..2 {
                let of_first = _mm256_maddubs_epi16(first, weights[0][half]);
                let of_second = _mm256_maddubs_epi16(second, weights[1][half]);
                let widened = _mm256_madd_epi16(_mm256_add_epi16(of_first, of_second), ones);
                totals[row][half] = _mm256_add_epi32(totals[row][half], widened);
            }
        }
    }
    for (sums, totals) in sums.iter_mut().zip(totals) {
        // SAFETY: any bytes are valid integers.
        *sums = unsafe { transmute::<[__m256i; 2], [i32; 16]>(totals) };
    }
}
