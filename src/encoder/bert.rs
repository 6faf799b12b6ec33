//! BERT's forward pass, for models that are published only as safetensors.

use std::path::Path;

use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::Matrix;
use rten_vecmath::{Gelu, Softmax};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

#[derive(Deserialize)]
struct Shape {
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    hidden_act: String,
    layer_norm_eps: f32,
    position_embedding_type: Option<String>,
}

pub struct Bert {
    shape: Shape,
    words: Vec<f32>,
    positions: Vec<f32>,
    token_types: Vec<f32>,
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

struct Linear {
    weights: PackedBMatrix<f32>,
    bias: Vec<f32>,
    inputs: usize,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Bert {
    pub fn load(path: &Path, config: serde_json::Value) -> Result<Self, String> {
        let shape: Shape = serde_json::from_value(config).map_err(|error| format!("its config.json: {error}"))?;
        if shape.hidden_act != "gelu" || shape.position_embedding_type.as_deref().is_some_and(|kind| kind != "absolute")
        {
            return Err("only BERT with GELU and absolute positions is supported".into());
        }
        let (width, inner) = (shape.hidden_size, shape.intermediate_size);
        if width == 0 || inner == 0 || !width.is_multiple_of(shape.num_attention_heads) {
            return Err("the sizes in its config.json do not fit together".into());
        }
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        let tensors = SafeTensors::deserialize(&bytes).map_err(|error| error.to_string())?;
        let file = Weights { tensors, shape: &shape };
        let layer = |index: usize| -> Result<Layer, String> {
            let name = |part: &str| format!("encoder.layer.{index}.{part}");
            Ok(Layer {
                query: file.linear(&name("attention.self.query"), width, width)?,
                key: file.linear(&name("attention.self.key"), width, width)?,
                value: file.linear(&name("attention.self.value"), width, width)?,
                attention_out: file.linear(&name("attention.output.dense"), width, width)?,
                attention_norm: file.norm(&name("attention.output.LayerNorm"))?,
                widen: file.linear(&name("intermediate.dense"), width, inner)?,
                narrow: file.linear(&name("output.dense"), inner, width)?,
                norm: file.norm(&name("output.LayerNorm"))?,
            })
        };
        Ok(Self {
            words: file.floats("embeddings.word_embeddings.weight", None)?,
            positions: file.floats("embeddings.position_embeddings.weight", None)?,
            token_types: file.floats("embeddings.token_type_embeddings.weight", None)?,
            norm: file.norm("embeddings.LayerNorm")?,
            layers: (0..shape.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
            shape,
        })
    }

    pub fn sum_of_words(&self, tokens: &[u32]) -> Option<Vec<f32>> {
        let mut sum = vec![0.0; self.shape.hidden_size];
        for token in tokens {
            let row = self.words.chunks_exact(sum.len()).nth(*token as usize)?;
            sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        Some(sum)
    }

    /// One row of hidden states for each token.
    pub fn run(&self, tokens: &[u32]) -> Result<Vec<f32>, String> {
        let (gemm, width) = (GemmExecutor::new(), self.shape.hidden_size);
        let mut states = Vec::with_capacity(tokens.len() * width);
        for (position, token) in tokens.iter().enumerate() {
            let rows = [(&self.words, *token as usize), (&self.positions, position), (&self.token_types, 0)];
            let [Some(word), Some(position), Some(kind)] = rows.map(|(table, row)| table.chunks_exact(width).nth(row))
            else {
                return Err("the tokenizer does not belong to these weights".into());
            };
            states.extend((0..width).map(|column| word[column] + position[column] + kind[column]));
        }
        self.norm.apply(&mut states);
        for layer in &self.layers {
            let attended = self.attend(&gemm, layer, &states)?;
            layer.attention_out.add_to(&gemm, &attended, &mut states)?;
            layer.attention_norm.apply(&mut states);
            let mut wide = layer.widen.apply(&gemm, &states)?;
            Gelu {}.map_mut(&mut wide);
            layer.narrow.add_to(&gemm, &wide, &mut states)?;
            layer.norm.apply(&mut states);
        }
        Ok(states)
    }

    fn attend(&self, gemm: &GemmExecutor, layer: &Layer, states: &[f32]) -> Result<Vec<f32>, String> {
        let width = self.shape.hidden_size;
        let (count, head_width) = (states.len() / width, width / self.shape.num_attention_heads);
        let projected =
            [layer.query.apply(gemm, states)?, layer.key.apply(gemm, states)?, layer.value.apply(gemm, states)?];
        let (mut scores, mut head) = (vec![0.0; count * count], vec![0.0; count * head_width]);
        let mut attended = vec![0.0; states.len()];
        let multiply = |out: &mut [f32], left: Matrix, right: Matrix, alpha: f32| {
            let options = GemmOptions { alpha, ..Default::default() };
            gemm.gemm(out, GemmInputA::Unpacked(left), GemmInputB::Unpacked(right), options)
                .map_err(|error| error.to_string())
        };
        for start in (0..width).step_by(head_width) {
            let columns = |all| Matrix::from_data([count, width], all).slice((.., start..start + head_width));
            let [query, key, value] = [&projected[0][..], &projected[1][..], &projected[2][..]].map(columns);
            multiply(&mut scores, query, key.transposed(), (head_width as f32).sqrt().recip())?;
            for row in scores.chunks_exact_mut(count) {
                Softmax::new_mut(row).dispatch();
            }
            multiply(&mut head, Matrix::from_data([count, count], &scores[..]), value, 1.0)?;
            for (row, part) in attended.chunks_exact_mut(width).zip(head.chunks_exact(head_width)) {
                row[start..start + head_width].copy_from_slice(part);
            }
        }
        Ok(attended)
    }
}

impl Linear {
    fn apply(&self, gemm: &GemmExecutor, input: &[f32]) -> Result<Vec<f32>, String> {
        let mut output = vec![0.0; input.len() / self.inputs * self.bias.len()];
        self.add_to(gemm, input, &mut output).map(|()| output)
    }

    /// Adding to what is there makes the residual connection.
    fn add_to(&self, gemm: &GemmExecutor, input: &[f32], output: &mut [f32]) -> Result<(), String> {
        let input = GemmInputA::Unpacked(Matrix::from_data([input.len() / self.inputs, self.inputs], input));
        let options = GemmOptions { beta: 1.0, bias: Some(BiasVector::Row(&self.bias)), ..Default::default() };
        gemm.gemm(output, input, GemmInputB::Packed(&self.weights), options).map_err(|error| error.to_string())
    }
}

impl Norm {
    fn apply(&self, states: &mut [f32]) {
        let width = self.scale.len();
        for row in states.chunks_exact_mut(width) {
            let mean = row.iter().sum::<f32>() / width as f32;
            let variance = row.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / width as f32;
            let factor = (variance + self.epsilon).sqrt().recip();
            for ((value, scale), bias) in row.iter_mut().zip(&self.scale).zip(&self.bias) {
                *value = (*value - mean) * factor * scale + bias;
            }
        }
    }
}

struct Weights<'a> {
    tensors: SafeTensors<'a>,
    shape: &'a Shape,
}

impl Weights<'_> {
    fn floats(&self, name: &str, length: Option<usize>) -> Result<Vec<f32>, String> {
        let tensor = self.tensors.tensor(name).or_else(|_| self.tensors.tensor(&format!("bert.{name}")));
        let tensor = tensor.map_err(|_| format!("it has no tensor {name}"))?;
        let halves = tensor.data().as_chunks().0.iter();
        let floats: Vec<f32> = match tensor.dtype() {
            Dtype::F32 => tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
            Dtype::F16 => halves.map(|bytes| half::f16::from_le_bytes(*bytes).to_f32()).collect(),
            Dtype::BF16 => halves.map(|bytes| half::bf16::from_le_bytes(*bytes).to_f32()).collect(),
            other => return Err(format!("{name} is of the unsupported type {other:?}")),
        };
        if length.is_some_and(|length| length != floats.len()) {
            return Err(format!("the size of {name} does not agree with config.json"));
        }
        Ok(floats)
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear, String> {
        let weights = self.floats(&format!("{name}.weight"), Some(inputs.saturating_mul(outputs)))?;
        let weights =
            GemmExecutor::<f32>::new().prepack_b(Matrix::from_data([outputs, inputs], &weights[..]).transposed());
        Ok(Linear { weights, bias: self.floats(&format!("{name}.bias"), Some(outputs))?, inputs })
    }

    fn norm(&self, name: &str) -> Result<Norm, String> {
        let part = |part: &str| self.floats(&format!("{name}.{part}"), Some(self.shape.hidden_size));
        Ok(Norm { scale: part("weight")?, bias: part("bias")?, epsilon: self.shape.layer_norm_eps })
    }
}
