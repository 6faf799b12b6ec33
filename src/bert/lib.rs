//! Runs BERT in 8-bit arithmetic, with the same result on every CPU and in every batch.
//!
//! The products of matrices are sums of integers, which are exact in any order. All else is done in floats, token by
//! token and in one fixed order. `make bench-decisions` times this engine beside rten and ONNX Runtime.

mod attention;
mod bytes;
mod files;
mod instructions;
mod kernels;
mod lanes;
mod linear;
mod norm;
mod packing;
mod pass;
#[cfg(test)]
mod tests;

use serde::Deserialize;

use bytes::ByteRows;
use files::Weights;
pub use instructions::Instructions;
use linear::Linear;
use norm::Norm;
pub use pass::States;

/// The sizes, under their names in `config.json`.
#[derive(Clone, Copy, Deserialize)]
struct Shape {
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
}

pub struct Bert {
    shape: Shape,
    words: ByteRows,
    positions: ByteRows,
    token_types: ByteRows,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attention_out: Linear,
    attention_norm: Norm,
    widen: Linear,
    narrow: Linear,
    norm: Norm,
}

impl Bert {
    fn assemble(shape: Shape, file: &dyn Weights) -> Result<Self, String> {
        let width = shape.hidden_size;
        if width == 0 || shape.intermediate_size == 0 || !width.is_multiple_of(shape.num_attention_heads) {
            return Err("the sizes in its config.json do not fit together".into());
        }
        let layers = (0..shape.num_hidden_layers).map(|index| Layer::assemble(index, shape, file));
        Ok(Self {
            norm: Norm::read("embeddings", shape, file)?,
            words: file.table("embeddings.word_embeddings.weight", width)?,
            positions: file.table("embeddings.position_embeddings.weight", width)?,
            token_types: file.table("embeddings.token_type_embeddings.weight", width)?,
            layers: layers.collect::<Result<_, _>>()?,
            shape,
        })
    }

    /// Whether the model has a vector for each token, and for each position.
    pub fn can_run(&self, tokens: &[u32]) -> bool {
        let are_known = tokens.iter().all(|token| (*token as usize) < self.words.count());
        are_known && tokens.len() <= self.positions.count() && self.token_types.count() > 0
    }

    /// The sum of the tokens' vectors as they enter the network. `None` if one is unknown.
    pub fn sum_of_words(&self, tokens: &[u32]) -> Option<Vec<f32>> {
        let mut sum = vec![0.0; self.shape.hidden_size];
        for token in tokens {
            self.words.add_row(*token as usize, &mut sum)?;
        }
        Some(sum)
    }
}

impl Layer {
    fn assemble(index: usize, shape: Shape, file: &dyn Weights) -> Result<Self, String> {
        let width = shape.hidden_size;
        let inner = shape.intermediate_size;
        let name = |part: &str| format!("encoder.layer.{index}.{part}");
        let linear = |part: &str, inputs: usize, outputs: usize| {
            let name = name(part);
            let bias = file.floats(&format!("{name}.bias"), outputs)?;
            Ok::<_, String>(Linear::pack(&file.columns(&name, inputs, outputs)?, &bias))
        };
        Ok(Self {
            query: linear("attention.self.query", width, width)?,
            key: linear("attention.self.key", width, width)?,
            value: linear("attention.self.value", width, width)?,
            attention_out: linear("attention.output.dense", width, width)?,
            attention_norm: Norm::read(&name("attention.output"), shape, file)?,
            widen: linear("intermediate.dense", width, inner)?,
            narrow: linear("output.dense", inner, width)?,
            norm: Norm::read(&name("output"), shape, file)?,
        })
    }
}
