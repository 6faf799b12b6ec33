//! Weights in floats, for models that are published only as safetensors.

use std::path::Path;

use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_tensor::Matrix;
use safetensors::{Dtype, SafeTensors};

use super::{Bert, Linear, Table, Weights};

impl Bert {
    pub fn from_safetensors(path: &Path, config: serde_json::Value) -> Result<Self, String> {
        if config["hidden_act"] != "gelu"
            || config["position_embedding_type"].as_str().is_some_and(|kind| kind != "absolute")
        {
            return Err("only BERT with GELU and absolute positions is supported".into());
        }
        let shape = serde_json::from_value(config).map_err(|error| format!("its config.json: {error}"))?;
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        Self::assemble(shape, &SafeTensors::deserialize(&bytes).map_err(|error| error.to_string())?)
    }
}

fn read(file: &SafeTensors, name: &str) -> Result<Vec<f32>, String> {
    let tensor = file.tensor(name).or_else(|_| file.tensor(&format!("bert.{name}")));
    let tensor = tensor.map_err(|_| format!("it has no tensor {name}"))?;
    let halves = tensor.data().as_chunks().0.iter();
    Ok(match tensor.dtype() {
        Dtype::F32 => tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
        Dtype::F16 => halves.map(|bytes| half::f16::from_le_bytes(*bytes).to_f32()).collect(),
        Dtype::BF16 => halves.map(|bytes| half::bf16::from_le_bytes(*bytes).to_f32()).collect(),
        other => return Err(format!("{name} is of the unsupported type {other:?}")),
    })
}

impl Weights for SafeTensors<'_> {
    fn floats(&self, name: &str, length: usize) -> Result<Vec<f32>, String> {
        let floats = Some(read(self, name)?).filter(|floats| floats.len() == length);
        floats.ok_or_else(|| format!("the size of {name} does not agree with config.json"))
    }

    fn table(&self, name: &str) -> Result<Box<dyn Table>, String> {
        Ok(Box::new(read(self, name)?))
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Box<dyn Linear>, String> {
        let weights = self.floats(&format!("{name}.weight"), inputs.saturating_mul(outputs))?;
        let weights =
            GemmExecutor::<f32>::new().prepack_b(Matrix::from_data([outputs, inputs], &weights[..]).transposed());
        Ok(Box::new(FloatLinear { weights, bias: self.floats(&format!("{name}.bias"), outputs)?, inputs }))
    }
}

impl Table for Vec<f32> {
    fn add_row(&self, row: usize, sum: &mut [f32]) -> Option<()> {
        let row = self.chunks_exact(sum.len()).nth(row)?;
        for (sum, value) in sum.iter_mut().zip(row) {
            *sum += value;
        }
        Some(())
    }
}

struct FloatLinear {
    weights: PackedBMatrix<f32>,
    bias: Vec<f32>,
    inputs: usize,
}

impl Linear for FloatLinear {
    fn add_to(&self, input: &[f32], output: &mut [f32]) -> Result<(), String> {
        let input = GemmInputA::Unpacked(Matrix::from_data([input.len() / self.inputs, self.inputs], input));
        let options = GemmOptions { beta: 1.0, bias: Some(BiasVector::Row(&self.bias)), ..Default::default() };
        let product = GemmExecutor::new().gemm(output, input, GemmInputB::Packed(&self.weights), options);
        product.map_err(|error| error.to_string())
    }
}
