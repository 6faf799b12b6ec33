//! A linear layer in bytes, with the arithmetic of ONNX's dynamic quantisation, for CPUs that have only AVX2.
//!
//! Their multiply instruction sums in 16 bits. Weights of 7 bits nearly always leave room to sum four products there
//! before widening, which saves a quarter of the multiplications. What would not fit is taken out of the weights
//! beforehand and added by itself, so the result is exact.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};
use rten_simd::SimdOp;
use rten_vecmath::MinMax;

use super::Linear;

/// The columns and the inputs of a block.
const WIDTH: usize = 16;
const DEPTH: usize = 8;
/// This times the largest input still fits 16 bits.
const ROOM: i32 = 128;

/// For each 8 columns, the first 4 inputs' weights and then the other 4's.
type Block = [__m256i; 4];

pub struct Int8Linear {
    /// In strips of `WIDTH` columns.
    blocks: Vec<Block>,
    excess: Vec<Excess>,
    column_sums: Vec<i32>,
    scales: Vec<f32>,
    bias: Vec<f32>,
    inputs: usize,
}

struct Excess {
    input: usize,
    column: usize,
    weight: i32,
}

impl Int8Linear {
    /// `weights` has a row for each input, and the others have a number for each column. `None` if this CPU, these
    /// sizes or these weights do not suit.
    pub fn new(weights: &[i8], scales: Vec<f32>, bias: Vec<f32>) -> Option<Self> {
        let outputs = bias.len();
        let inputs = weights.len().checked_div(bias.len())?;
        let fits = outputs.is_multiple_of(WIDTH) && inputs > 0 && inputs.is_multiple_of(DEPTH);
        if !is_x86_feature_detected!("avx2") || !fits || scales.len() != outputs {
            return None;
        }
        let mut blocks = vec![cast([0_u8; 128]); inputs / DEPTH * outputs / WIDTH];
        let mut excess = Vec::new();
        let mut column_sums = vec![0; outputs];
        for (step, column) in (0..inputs / DEPTH).flat_map(|step| (0..outputs).map(move |column| (step, column))) {
            let block: &mut [i8] = cast_slice_mut(&mut blocks[column / WIDTH * (inputs / DEPTH) + step] as &mut Block);
            for sharing_a_sum in [[0, 1, 4, 5], [2, 3, 6, 7]] {
                let mut above = ROOM;
                let mut below = -ROOM;
                for offset in sharing_a_sum {
                    let input = step * DEPTH + offset;
                    let weight = i32::from(weights[input * outputs + column]);
                    let kept = weight.clamp(below, above);
                    above -= kept.max(0);
                    below -= kept.min(0);
                    block[column % WIDTH / 8 * 64 + offset / 4 * 32 + column % 8 * 4 + offset % 4] = kept as i8;
                    column_sums[column] += weight;
                    excess.extend((kept != weight).then_some(Excess { input, column, weight: weight - kept }));
                }
            }
        }
        // Weights that use all 8 bits would be slower this way.
        (excess.len() * 200 <= weights.len()).then_some(Self { blocks, excess, column_sums, scales, bias, inputs })
    }

    #[target_feature(enable = "avx2")]
    fn add_with_avx2(&self, input: &[f32], output: &mut [f32]) {
        let (low, high) = MinMax::new(input).dispatch();
        let scale = ((high.max(0.0) - low.min(0.0)) / 255.0).max(f32::MIN_POSITIVE);
        let zero = (-low / scale).round_ties_even() as u8;
        let mut bytes = vec![0; input.len()];
        for (bytes, input) in bytes.as_chunks_mut::<8>().0.iter_mut().zip(input.as_chunks::<8>().0) {
            let rounded = _mm256_cvtps_epi32(_mm256_mul_ps(cast(*input), _mm256_set1_ps(scale.recip())));
            let [low, high]: [__m128i; 2] = cast(_mm256_add_epi32(rounded, _mm256_set1_epi32(zero.into())));
            let halves = _mm_packs_epi32(low, high);
            *bytes = _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)).to_ne_bytes();
        }
        let sums = self.product(&bytes);
        let width = self.bias.len();
        for (output, sums) in output.chunks_exact_mut(width).zip(sums.chunks_exact(width)) {
            let columns = self.column_sums.iter().zip(&self.scales).zip(&self.bias);
            for ((output, sum), ((column_sum, column_scale), bias)) in output.iter_mut().zip(sums).zip(columns) {
                let centred = sum.wrapping_sub(column_sum.wrapping_mul(zero.into()));
                *output += centred as f32 * (scale * column_scale) + bias;
            }
        }
    }

    #[target_feature(enable = "avx2")]
    fn product(&self, bytes: &[u8]) -> Vec<i32> {
        let width = self.bias.len();
        let depth = self.inputs;
        let mut sums = vec![0; bytes.len() / depth * width];
        for (position, strip) in self.blocks.chunks_exact(depth / DEPTH).enumerate() {
            for (rows, sums) in bytes.chunks(4 * depth).zip(sums.chunks_mut(4 * width)) {
                let sums = &mut sums[position * WIDTH..];
                match rows.len() / depth {
                    1 => tile::<1>(rows, strip, sums, width),
                    2 => tile::<2>(rows, strip, sums, width),
                    3 => tile::<3>(rows, strip, sums, width),
                    _ => tile::<4>(rows, strip, sums, width),
                }
            }
        }
        for (row, sums) in bytes.chunks_exact(depth).zip(sums.chunks_exact_mut(width)) {
            for Excess { input, column, weight } in &self.excess {
                sums[*column] += i32::from(row[*input]) * weight;
            }
        }
        sums
    }
}

impl Linear for Int8Linear {
    #[expect(unsafe_code)]
    fn add_to(&self, input: &[f32], output: &mut [f32]) -> Result<(), String> {
        // SAFETY: `new` makes a layer only on a CPU that has AVX2.
        unsafe { self.add_with_avx2(input, output) };
        Ok(())
    }
}

/// Multiplies `ROWS` rows by one strip. The rows of `out` are `stride` apart.
#[target_feature(enable = "avx2")]
fn tile<const ROWS: usize>(rows: &[u8], strip: &[Block], out: &mut [i32], stride: usize) {
    let steps: &[[[u8; 4]; 2]] = cast_slice(rows);
    // Cut to the strip's length, so that the loop needs no bounds checks.
    let mut rows = [&steps[..strip.len()]; ROWS];
    for (position, row) in rows.iter_mut().enumerate() {
        *row = &steps[position * strip.len()..][..strip.len()];
    }
    let mut sums = [[_mm256_setzero_si256(); 2]; ROWS];
    let ones = _mm256_set1_epi16(1);
    for step in 0..strip.len() {
        let block = &strip[step];
        let next = std::ptr::from_ref(block).wrapping_add(strip.len()).cast::<i8>();
        _mm_prefetch::<_MM_HINT_T1>(next);
        _mm_prefetch::<_MM_HINT_T1>(next.wrapping_add(64));
        for row in 0..ROWS {
            let first = _mm256_set1_epi32(i32::from_ne_bytes(rows[row][step][0]));
            let second = _mm256_set1_epi32(i32::from_ne_bytes(rows[row][step][1]));
            for half in 0..2 {
                let pairs =
                    [_mm256_maddubs_epi16(first, block[2 * half]), _mm256_maddubs_epi16(second, block[2 * half + 1])];
                let wide = _mm256_madd_epi16(_mm256_add_epi16(pairs[0], pairs[1]), ones);
                sums[row][half] = _mm256_add_epi32(sums[row][half], wide);
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        out[row * stride..][..WIDTH].copy_from_slice(cast_slice(sums));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_product_is_exact_where_sixteen_bits_would_overflow() {
        let mut random = fastrand::Rng::with_seed(1);
        let inputs = 128;
        let outputs = 48;
        let mut weights: Vec<i8> = (0..inputs * outputs).map(|_| random.i8(-32..=32)).collect();
        for input in 0..8 {
            weights[input * outputs + 3] = 127;
            weights[(input + 40) * outputs + 41] = -128;
        }
        let layer = Int8Linear::new(&weights, vec![1.0; outputs], vec![0.5; outputs]).unwrap();
        for rows in 1..=9 {
            // From -5 to 250, so that a step is exactly 1.
            let mut input: Vec<f32> = (0..rows * inputs).map(|_| f32::from(random.u8(..)) - 5.0).collect();
            input[..64].fill(250.0);
            input[64] = -5.0;
            let mut output = vec![1.0; rows * outputs];
            layer.add_to(&input, &mut output).unwrap();
            for (at, found) in output.iter().enumerate() {
                let column = weights[at % outputs..].iter().step_by(outputs);
                let products = input[at / outputs * inputs..].iter().zip(column).map(|(a, b)| a * f32::from(*b));
                assert_eq!(*found, 1.5 + products.sum::<f32>(), "{rows} rows, at {at}");
            }
        }
    }

    #[test]
    fn weights_that_use_all_eight_bits_are_declined() {
        assert!(Int8Linear::new(&[100; 128], vec![1.0; 16], vec![0.0; 16]).is_none());
    }
}
