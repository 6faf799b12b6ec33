//! BERT's forward pass, over weights in floats or in bytes.

mod attention;
mod floats;
#[cfg(target_arch = "x86_64")]
mod graph;
#[cfg(target_arch = "x86_64")]
mod int8;

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Sum, SumSquareSub};
use serde::Deserialize;

use super::workers::give_way;
use attention::Attention;

#[derive(Deserialize)]
struct Shape {
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
}

/// A file of tensors, under the names that `transformers` gives them.
trait Weights {
    fn floats(&self, name: &str, length: usize) -> Result<Vec<f32>, String>;
    fn table(&self, name: &str) -> Result<Box<dyn Table>, String>;
    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Box<dyn Linear>, String>;
}

trait Table: Send + Sync {
    /// The rows are as long as `sum`. `None` if there is no such row.
    fn add_row(&self, row: usize, sum: &mut [f32]) -> Option<()>;
}

trait Linear: Send + Sync {
    /// Adding to what is there makes the residual connection.
    fn add_to(&self, input: &[f32], output: &mut [f32]) -> Result<(), String>;
}

pub struct Bert {
    shape: Shape,
    words: Box<dyn Table>,
    positions: Box<dyn Table>,
    token_types: Box<dyn Table>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    /// Query, key and value.
    projections: [Box<dyn Linear>; 3],
    attention_out: Box<dyn Linear>,
    attention_norm: Norm,
    widen: Box<dyn Linear>,
    narrow: Box<dyn Linear>,
    norm: Norm,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Bert {
    #[cfg(not(target_arch = "x86_64"))]
    pub fn from_graph(_: &std::path::Path) -> Option<Self> {
        None
    }

    fn assemble(shape: Shape, file: &dyn Weights) -> Result<Self, String> {
        let width = shape.hidden_size;
        let inner = shape.intermediate_size;
        if width == 0 || inner == 0 || !width.is_multiple_of(shape.num_attention_heads) {
            return Err("the sizes in its config.json do not fit together".into());
        }
        let norm = |name: &str| -> Result<Norm, String> {
            let part = |part: &str| file.floats(&format!("{name}.LayerNorm.{part}"), width);
            Ok(Norm { scale: part("weight")?, bias: part("bias")?, epsilon: shape.layer_norm_eps })
        };
        let layer = |index: usize| -> Result<Layer, String> {
            let name = |part: &str| format!("encoder.layer.{index}.{part}");
            let square = |part: &str| file.linear(&name(&format!("attention.{part}")), width, width);
            Ok(Layer {
                projections: [square("self.query")?, square("self.key")?, square("self.value")?],
                attention_out: square("output.dense")?,
                attention_norm: norm(&name("attention.output"))?,
                widen: file.linear(&name("intermediate.dense"), width, inner)?,
                narrow: file.linear(&name("output.dense"), inner, width)?,
                norm: norm(&name("output"))?,
            })
        };
        Ok(Self {
            words: file.table("embeddings.word_embeddings.weight")?,
            positions: file.table("embeddings.position_embeddings.weight")?,
            token_types: file.table("embeddings.token_type_embeddings.weight")?,
            norm: norm("embeddings")?,
            layers: (0..shape.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
            shape,
        })
    }

    pub fn sum_of_words(&self, tokens: &[u32]) -> Option<Vec<f32>> {
        let mut sum = vec![0.0; self.shape.hidden_size];
        tokens.iter().try_for_each(|token| self.words.add_row(*token as usize, &mut sum)).map(|()| sum)
    }

    /// One row of hidden states for each token.
    pub fn run(&self, tokens: &[u32]) -> Result<Vec<f32>, String> {
        let Shape { hidden_size: width, intermediate_size: inner, num_attention_heads: heads, .. } = self.shape;
        let mut states = vec![0.0; tokens.len() * width];
        for (position, (token, state)) in tokens.iter().zip(states.chunks_exact_mut(width)).enumerate() {
            let rows = [(&self.words, *token as usize), (&self.token_types, 0), (&self.positions, position)];
            let added = rows.iter().try_for_each(|(table, row)| table.add_row(*row, state));
            added.ok_or("the tokenizer does not belong to these weights")?;
        }
        self.norm.apply(&mut states);
        let mut projected = [(); 3].map(|()| vec![0.0; states.len()]);
        let mut wide = vec![0.0; tokens.len() * inner];
        for layer in &self.layers {
            for (linear, output) in layer.projections.iter().zip(&mut projected) {
                output.fill(0.0);
                linear.add_to(&states, output)?;
            }
            let [query, key, value] = &projected;
            layer.attention_out.add_to(&Attention { query, key, value, width, heads }.dispatch(), &mut states)?;
            layer.attention_norm.apply(&mut states);
            give_way();
            wide.fill(0.0);
            layer.widen.add_to(&states, &mut wide)?;
            give_way();
            Gelu {}.map_mut(&mut wide);
            layer.narrow.add_to(&wide, &mut states)?;
            layer.norm.apply(&mut states);
            give_way();
        }
        Ok(states)
    }
}

impl Norm {
    fn apply(&self, states: &mut [f32]) {
        let width = self.scale.len();
        for row in states.chunks_exact_mut(width) {
            let mean = Sum::new(row).dispatch() / width as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / width as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(row, options).dispatch();
        }
    }
}
