//! Finds BERT's weights in a dynamically quantised ONNX graph, such as the default encoder's.

use std::{collections::HashMap, fs::File, path::Path};

use rten_onnx::onnx::{DataType, GraphProto, ModelProto, NodeProto, TensorProto};

use super::{Bert, Linear, Shape, Table, Weights, int8::Int8Linear};

/// All that plain BERT is exported with. Any other is the mark of a relative, such as RoBERTa's `CumSum`.
const OPERATORS: &str = "Add Cast Concat Constant DequantizeLinear Div DynamicQuantizeLinear Erf Gather MatMul \
    MatMulInteger Mul Pow ReduceMean Reshape Shape Slice Softmax Sqrt Sub Transpose Unsqueeze";

struct Graph<'a> {
    nodes: &'a [NodeProto],
    tensors: HashMap<&'a str, &'a TensorProto>,
    producers: HashMap<&'a str, &'a NodeProto>,
}

impl Bert {
    /// This goes by names and not by the whole graph, so the caller compares the result with the graph's own.
    pub fn from_graph(path: &Path) -> Option<Self> {
        // rten has kernels for this instruction, which does the work of three.
        if is_x86_feature_detected!("avx512vnni") {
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
            nodes: &nodes,
            tensors: tensors.map(|(name, tensor)| (name.as_str(), tensor)).collect(),
            producers: nodes.iter().filter_map(|node| Some((node.output.first()?.as_str(), node))).collect(),
        };
        Self::assemble(graph.shape()?, &graph).ok()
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
        Some(Shape {
            hidden_size,
            intermediate_size: self.numbers("encoder.layer.0.intermediate.dense.bias")?.len(),
            num_attention_heads: hidden_size.checked_div((root * root).round() as usize)?,
            num_hidden_layers: all("Softmax").count(),
            layer_norm_eps: operand(self.before(all("Sqrt").next()?, "Add")?)?,
        })
    }

    /// The node of this kind that gives `node` an input.
    fn before(&self, node: &NodeProto, operator: &str) -> Option<&'a NodeProto> {
        node.input
            .iter()
            .filter_map(|input| self.producers.get(input.as_str()).copied())
            .find(|node| is(node, operator))
    }

    fn numbers(&self, name: &str) -> Option<Vec<f32>> {
        let tensor = self.tensors.get(name).filter(|tensor| tensor.data_type == Some(DataType::FLOAT))?;
        Some(match &tensor.raw_data {
            Some(raw) => raw.borrow().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
            None => tensor.float_data.clone(),
        })
    }

    /// Takes them out of the graph.
    fn bytes(&self, name: &str, kind: DataType) -> Option<Vec<u8>> {
        let tensor = self.tensors.get(name).filter(|tensor| tensor.data_type == Some(kind))?;
        Some(match &tensor.raw_data {
            Some(raw) => raw.take(),
            None => tensor.int32_data.iter().map(|value| *value as u8).collect(),
        })
    }

    /// The weights have lost their names, so they are found from the bias that is added to their product.
    fn quantised_linear(&self, name: &str, inputs: usize, outputs: usize) -> Option<Int8Linear> {
        let bias = format!("{name}.bias");
        let addition = self.nodes.iter().find(|node| is(node, "Add") && node.input.contains(&bias))?;
        let product = self.before(self.before(self.before(addition, "Mul")?, "Cast")?, "MatMulInteger")?;
        let stem = product.input.get(1)?.strip_suffix("_quantized")?;
        let weights = self.bytes(&format!("{stem}_quantized"), DataType::INT8)?;
        let is_symmetric = self.bytes(&format!("{stem}_zero_point"), DataType::INT8)?.iter().all(|zero| *zero == 0);
        // One scale for all columns, or one for each.
        let scales = self.numbers(&format!("{stem}_scale"))?.into_iter().cycle().take(outputs).collect();
        (is_symmetric && Some(weights.len()) == inputs.checked_mul(outputs)).then_some(())?;
        Int8Linear::new(bytemuck::cast_slice(&weights), scales, self.floats(&bias, outputs).ok()?)
    }

    fn quantised_table(&self, name: &str) -> Option<ByteTable> {
        Some(ByteTable {
            rows: self.bytes(&format!("{name}_quantized"), DataType::UINT8)?,
            zero: f32::from(*self.bytes(&format!("{name}_zero_point"), DataType::UINT8)?.first()?),
            scale: *self.numbers(&format!("{name}_scale"))?.first()?,
        })
    }
}

impl Weights for Graph<'_> {
    fn floats(&self, name: &str, length: usize) -> Result<Vec<f32>, String> {
        self.numbers(name).filter(|numbers| numbers.len() == length).ok_or_else(|| name.into())
    }

    fn table(&self, name: &str) -> Result<Box<dyn Table>, String> {
        Ok(Box::new(self.quantised_table(name).ok_or(name)?))
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Box<dyn Linear>, String> {
        Ok(Box::new(self.quantised_linear(name, inputs, outputs).ok_or(name)?))
    }
}

struct ByteTable {
    rows: Vec<u8>,
    zero: f32,
    scale: f32,
}

impl Table for ByteTable {
    fn add_row(&self, row: usize, sum: &mut [f32]) -> Option<()> {
        let row = self.rows.chunks_exact(sum.len()).nth(row)?;
        for (sum, value) in sum.iter_mut().zip(row) {
            *sum += (f32::from(*value) - self.zero) * self.scale;
        }
        Some(())
    }
}
