//! Finds BERT's weights in an ONNX graph, in floats or dynamically quantised.

use std::{collections::HashMap, fs::File, os::unix::fs::FileExt, path::Path};

use rten_onnx::onnx::{DataType, GraphProto, ModelProto, NodeProto, TensorProto};

use super::{Weights, finite, wrong_size};
use crate::{
    Bert, Shape,
    bytes::{ByteRows, Scale},
    kernels::portable::Portable,
    packing::Columns,
};

/// All that plain BERT is exported with. Any other is the mark of a relative, such as RoBERTa's `CumSum`.
const OPERATORS: &str = "Add And Cast Concat Constant ConstantOfShape DequantizeLinear Div DynamicQuantizeLinear Equal \
    Erf Expand Flatten Gather Gelu Gemm Identity IsNaN LayerNormalization MatMul MatMulInteger Mul Pow Range \
    ReduceMean Reshape Shape Slice Softmax Sqrt Sub Tanh Transpose Unsqueeze Where";

struct Graph<'a> {
    path: &'a Path,
    nodes: &'a [NodeProto],
    tensors: HashMap<&'a str, &'a TensorProto>,
    producers: HashMap<&'a str, &'a NodeProto>,
}

impl Bert {
    /// This goes by names and not by the whole graph, so the caller compares the result with the graph's own.
    ///
    /// `config` is the model's `config.json`, or null.
    pub fn from_graph(path: &Path, config: &serde_json::Value) -> Option<Self> {
        if config["model_type"].as_str().is_some_and(|family| family != "bert") {
            return None;
        }
        let GraphProto { node: nodes, initializer, .. } = ModelProto::parse_file(File::open(path).ok()?).ok()?.graph?;
        if !nodes.iter().all(|node| OPERATORS.split(' ').any(|known| is(node, known))) {
            return None;
        }
        let constants =
            nodes.iter().filter_map(|node| Some((node.output.first()?, node.attribute.first()?.t.as_ref()?)));
        let tensors = initializer.iter().filter_map(|tensor| Some((tensor.name.as_ref()?, tensor))).chain(constants);
        let graph = Graph {
            path,
            nodes: &nodes,
            tensors: tensors.map(|(name, tensor)| (name.as_str(), tensor)).collect(),
            producers: nodes.iter().filter_map(|node| Some((node.output.first()?.as_str(), node))).collect(),
        };
        let shape = serde::Deserialize::deserialize(config).ok().or_else(|| graph.shape())?;
        Self::assemble(shape, &graph).ok()
    }
}

fn is(node: &NodeProto, operator: &str) -> bool {
    node.op_type.as_deref() == Some(operator)
}

impl<'a> Graph<'a> {
    fn shape(&self) -> Option<Shape> {
        let all = |operator| self.nodes.iter().filter(move |node| is(node, operator));
        let operand = |node: &NodeProto| self.numbers(node.input.get(1)?)?.first().copied();
        let hidden_size = self.numbers("embeddings.LayerNorm.bias")?.len();
        // Scores are divided by the root of a head's width, and then masked.
        let root = operand(self.before(self.before(all("Softmax").next()?, "Add")?, "Div")?)?;
        let layer_norm_eps = match all("LayerNormalization").next() {
            Some(norm) => norm.attribute.iter().find_map(|attribute| attribute.f)?,
            None => operand(self.before(all("Sqrt").next()?, "Add")?)?,
        };
        Some(Shape {
            hidden_size,
            intermediate_size: self.numbers("encoder.layer.0.intermediate.dense.bias")?.len(),
            num_attention_heads: hidden_size.checked_div((root * root).round() as usize)?,
            num_hidden_layers: all("Softmax").count(),
            layer_norm_eps,
        })
    }

    /// The node of this kind that gives `node` an input.
    fn before(&self, node: &NodeProto, operator: &str) -> Option<&'a NodeProto> {
        let mut producers = node.input.iter().filter_map(|input| self.producers.get(input.as_str()).copied());
        producers.find(|node| is(node, operator))
    }

    /// Calls `read` with the tensor's bytes, wherever they are kept.
    fn with_raw<T>(&self, tensor: &TensorProto, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if let Some(raw) = &tensor.raw_data {
            return Some(read(&raw.borrow()));
        }
        let entry = |key| tensor.external_data.iter().find(|entry| entry.key.as_deref() == Some(key))?.value.as_ref();
        let file = File::open(self.path.with_file_name(Path::new(entry("location")?).file_name()?)).ok()?;
        let offset = entry("offset").map_or(Ok(0), |offset| offset.parse()).ok()?;
        let rest = file.metadata().ok()?.len().checked_sub(offset)?;
        let length = entry("length").map_or(Ok(rest), |length| length.parse()).ok()?;
        let mut bytes = vec![0; length.min(rest) as usize];
        file.read_exact_at(&mut bytes, offset).ok()?;
        Some(read(&bytes))
    }

    /// A tensor of floats or of bytes.
    fn numbers(&self, name: &str) -> Option<Vec<f32>> {
        let tensor = self.tensors.get(name)?;
        let numbers = match tensor.data_type? {
            _ if !tensor.float_data.is_empty() => Some(tensor.float_data.clone()),
            _ if !tensor.int32_data.is_empty() => Some(tensor.int32_data.iter().map(|it| *it as f32).collect()),
            DataType::FLOAT => self.with_raw(tensor, |raw| floats_in(raw).collect()),
            DataType::UINT8 => self.with_raw(tensor, |raw| raw.iter().copied().map(f32::from).collect()),
            DataType::INT8 => self.with_raw(tensor, |raw| raw.iter().map(|it| f32::from(it.cast_signed())).collect()),
            _ => None,
        };
        finite(name, numbers?).ok()
    }

    /// The weights have lost their names, so they are found from the bias that is added to their product.
    fn find_columns(&self, name: &str, inputs: usize, outputs: usize) -> Option<Columns> {
        let bias = format!("{name}.bias");
        let addition = self.nodes.iter().find(|node| is(node, "Add") && node.input.contains(&bias))?;
        let transposed = |name: &str| {
            let rows = self.numbers(name).filter(|rows| Some(rows.len()) == inputs.checked_mul(outputs))?;
            Some(transpose(&rows, inputs, outputs))
        };
        if let Some(product) = self.before(addition, "MatMul") {
            return Some(Columns { inputs, weights: transposed(product.input.get(1)?)?, steps: None });
        }
        let product = self.before(self.before(self.before(addition, "Mul")?, "Cast")?, "MatMulInteger")?;
        let stem = product.input.get(1)?.strip_suffix("_quantized")?;
        // There is one for all columns, or one for each.
        let for_each_column = |part: &str| {
            let numbers = self.numbers(&format!("{stem}_{part}")).filter(|numbers| !numbers.is_empty())?;
            Some(numbers.into_iter().cycle().take(outputs).collect::<Vec<f32>>())
        };
        let steps = for_each_column("scale")?;
        let zeros = for_each_column("zero_point")?;
        let mut weights = transposed(&format!("{stem}_quantized"))?;
        for ((column, step), zero) in weights.chunks_exact_mut(inputs).zip(&steps).zip(zeros) {
            for weight in column {
                *weight = (*weight - zero) * step;
            }
        }
        Some(Columns { inputs, weights, steps: Some(steps) })
    }

    fn quantised_table(&self, name: &str, width: usize) -> Option<ByteRows> {
        let tensor = self.tensors.get(format!("{name}_quantized").as_str())?;
        let mut bytes = self.with_raw(tensor, <[u8]>::to_vec)?;
        let mut zero = *self.numbers(&format!("{name}_zero_point"))?.first()? as i32;
        let step = *self.numbers(&format!("{name}_scale"))?.first()?;
        if tensor.data_type == Some(DataType::INT8) {
            zero += 128;
            for byte in &mut bytes {
                *byte = byte.wrapping_add(128);
            }
        }
        Some(ByteRows { width, scales: vec![Scale { zero, step }; bytes.len() / width], bytes })
    }

    fn float_table(&self, name: &str, width: usize) -> Option<ByteRows> {
        let tensor = self.tensors.get(name).filter(|tensor| tensor.data_type == Some(DataType::FLOAT))?;
        let row_bytes = width * size_of::<f32>();
        self.with_raw(tensor, |raw| {
            let mut table = ByteRows::with_capacity(raw.len() / row_bytes, width);
            for row in raw.chunks_exact(row_bytes) {
                table.append::<Portable>(&finite(name, floats_in(row).collect()).ok()?);
            }
            Some(table)
        })?
    }
}

fn floats_in(raw: &[u8]) -> impl Iterator<Item = f32> {
    raw.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

fn transpose(rows: &[f32], height: usize, width: usize) -> Vec<f32> {
    let mut columns = Vec::with_capacity(rows.len());
    for column in 0..width {
        columns.extend((0..height).map(|row| rows[row * width + column]));
    }
    columns
}

impl Weights for Graph<'_> {
    fn floats(&self, name: &str, length: usize) -> Result<Vec<f32>, String> {
        self.numbers(name).filter(|numbers| numbers.len() == length).ok_or_else(|| wrong_size(name))
    }

    fn table(&self, name: &str, width: usize) -> Result<ByteRows, String> {
        self.quantised_table(name, width).or_else(|| self.float_table(name, width)).ok_or_else(|| wrong_size(name))
    }

    fn columns(&self, name: &str, inputs: usize, outputs: usize) -> Result<Columns, String> {
        self.find_columns(name, inputs, outputs).ok_or_else(|| wrong_size(name))
    }
}
