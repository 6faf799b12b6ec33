//! Layer normalisation.

use super::{
    Shape,
    files::Weights,
    kernels::Kernel,
    lanes::{LANES, Lanes, larger, padded_row},
};

pub struct Norm {
    /// These two are padded with zeros, so a row's padding stays zero.
    scale: Vec<f32>,
    bias: Vec<f32>,
    width: f32,
    epsilon: f32,
}

impl Norm {
    pub(super) fn read(name: &str, shape: Shape, file: &dyn Weights) -> Result<Self, String> {
        let part = |part: &str| file.floats(&format!("{name}.LayerNorm.{part}"), shape.hidden_size);
        Ok(Self {
            scale: padded_row(&part("weight")?),
            bias: padded_row(&part("bias")?),
            width: shape.hidden_size as f32,
            epsilon: shape.layer_norm_eps,
        })
    }

    #[inline(always)]
    pub fn apply<K: Kernel>(&self, states: &mut [f32]) {
        for row in states.chunks_exact_mut(self.scale.len()) {
            let mut sums = [0.0; LANES];
            let mut squares = [0.0; LANES];
            for block in row.as_chunks::<LANES>().0 {
                for lane in 0..LANES {
                    sums[lane] += block[lane];
                    squares[lane] = K::multiply_add(block[lane], block[lane], squares[lane]);
                }
            }
            let mean = total(&sums) / self.width;
            let variance = total(&squares) / self.width - mean * mean;
            let per_deviation = (larger(variance, 0.0) + self.epsilon).sqrt().recip();
            for ((value, scale), bias) in row.iter_mut().zip(&self.scale).zip(&self.bias) {
                *value = K::multiply_add((*value - mean) * per_deviation, *scale, *bias);
            }
        }
    }
}

/// Inlined, it would lead the compiler to split the lanes of the loop before it.
#[inline(never)]
fn total(lanes: &Lanes) -> f32 {
    lanes.iter().sum()
}
