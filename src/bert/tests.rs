//! The whole engine on small random models, beside BERT as its paper defines it, in doubles.

use std::collections::HashMap;

use fastrand::Rng;

use super::{
    Bert, Instructions, Shape,
    bytes::ByteRows,
    files::Weights,
    kernels::portable::Portable,
    lanes::{exp2, gelu},
    packing::Columns,
};

const VOCABULARY: usize = 70;

struct Model {
    shape: Shape,
    tensors: HashMap<String, Vec<f32>>,
}

impl Weights for Model {
    fn floats(&self, name: &str, _: usize) -> Result<Vec<f32>, String> {
        Ok(self.tensors[name].clone())
    }

    fn table(&self, name: &str, width: usize) -> Result<ByteRows, String> {
        let mut table = ByteRows::with_capacity(0, width);
        table.append::<Portable>(&self.tensors[name]);
        Ok(table)
    }

    fn columns(&self, name: &str, inputs: usize, _: usize) -> Result<Columns, String> {
        Ok(Columns { inputs, weights: self.tensors[&format!("{name}.weight")].clone(), steps: None })
    }
}

type Matrix = Vec<Vec<f64>>;

impl Model {
    /// `weight` gives those of the linear layers.
    fn new(width: usize, heads: usize, inner: usize, weight: fn(&mut Rng) -> f32) -> Self {
        let mut random = Rng::with_seed(1);
        let mut tensors = HashMap::new();
        let mut add = |name: String, length: usize, number: fn(&mut Rng) -> f32| {
            tensors.insert(name, (0..length).map(|_| number(&mut random)).collect());
        };
        for table in ["word", "position", "token_type"] {
            add(format!("embeddings.{table}_embeddings.weight"), VOCABULARY * width, small);
        }
        let mut norms = vec!["embeddings".to_string()];
        for layer in ["encoder.layer.0", "encoder.layer.1"] {
            let squares = ["self.query", "self.key", "self.value", "output.dense"];
            let squares = squares.map(|part| (format!("attention.{part}"), width, width));
            let others = [("intermediate.dense".into(), width, inner), ("output.dense".into(), inner, width)];
            for (part, inputs, outputs) in squares.into_iter().chain(others) {
                add(format!("{layer}.{part}.weight"), inputs * outputs, weight);
                add(format!("{layer}.{part}.bias"), outputs, small);
            }
            norms.extend([format!("{layer}.attention.output"), format!("{layer}.output")]);
        }
        for norm in norms {
            add(format!("{norm}.LayerNorm.weight"), width, |random| 1.0 + small(random));
            add(format!("{norm}.LayerNorm.bias"), width, small);
        }
        let shape = Shape {
            hidden_size: width,
            intermediate_size: inner,
            num_attention_heads: heads,
            num_hidden_layers: 2,
            layer_norm_eps: 1e-12,
        };
        Self { shape, tensors }
    }

    fn bert(&self) -> Bert {
        Bert::assemble(self.shape, self).unwrap()
    }

    fn doubles(&self, name: &str) -> Vec<f64> {
        self.tensors[name].iter().copied().map(f64::from).collect()
    }

    fn linear(&self, name: &str, rows: &Matrix) -> Matrix {
        let weights = self.doubles(&format!("{name}.weight"));
        let bias = self.doubles(&format!("{name}.bias"));
        let apply = |row: &Vec<f64>| weights.chunks(row.len()).zip(&bias).map(|(w, b)| dot(w, row) + b).collect();
        rows.iter().map(apply).collect()
    }

    fn add_and_normalise(&self, name: &str, left: &Matrix, right: &Matrix) -> Matrix {
        let scale = self.doubles(&format!("{name}.LayerNorm.weight"));
        let bias = self.doubles(&format!("{name}.LayerNorm.bias"));
        let rows = left.iter().zip(right).map(|(left, right)| {
            let row: Vec<f64> = left.iter().zip(right).map(|(left, right)| left + right).collect();
            let mean = row.iter().sum::<f64>() / row.len() as f64;
            let row: Vec<f64> = row.iter().map(|value| value - mean).collect();
            let deviation = (dot(&row, &row) / row.len() as f64).sqrt();
            (0..row.len()).map(|at| row[at] / deviation * scale[at] + bias[at]).collect()
        });
        rows.collect()
    }

    fn attend(&self, layer: &str, states: &Matrix) -> Matrix {
        let [queries, keys, values] =
            ["query", "key", "value"].map(|part| self.linear(&format!("{layer}.attention.self.{part}"), states));
        let depth = self.shape.hidden_size / self.shape.num_attention_heads;
        let rows = queries.iter().map(|query| {
            let mut row = Vec::new();
            for start in (0..query.len()).step_by(depth) {
                let head = start..start + depth;
                let score = |key: &Vec<f64>| dot(&query[head.clone()], &key[head.clone()]) / (depth as f64).sqrt();
                let odds: Vec<f64> = keys.iter().map(|key| score(key).exp()).collect();
                let mixed = |at: usize| values.iter().zip(&odds).map(|(value, odds)| value[at] * odds).sum::<f64>();
                row.extend(head.map(|at| mixed(at) / odds.iter().sum::<f64>()));
            }
            row
        });
        rows.collect()
    }

    fn by_definition(&self, tokens: &[u32]) -> Matrix {
        let table = |name: &str| -> Matrix {
            let values = self.doubles(&format!("embeddings.{name}_embeddings.weight"));
            values.chunks(self.shape.hidden_size).map(Vec::from).collect()
        };
        let words = table("word");
        let token_types = table("token_type");
        let typed = |token: &u32| words[*token as usize].iter().zip(&token_types[0]).map(|(a, b)| a + b).collect();
        let mut states = self.add_and_normalise("embeddings", &tokens.iter().map(typed).collect(), &table("position"));
        for layer in ["encoder.layer.0", "encoder.layer.1"] {
            let attended = self.linear(&format!("{layer}.attention.output.dense"), &self.attend(layer, &states));
            states = self.add_and_normalise(&format!("{layer}.attention.output"), &states, &attended);
            let mut wide = self.linear(&format!("{layer}.intermediate.dense"), &states);
            for value in wide.iter_mut().flatten() {
                *value = true_gelu(*value);
            }
            let narrow = self.linear(&format!("{layer}.output.dense"), &wide);
            states = self.add_and_normalise(&format!("{layer}.output"), &states, &narrow);
        }
        states
    }
}

fn small(random: &mut Rng) -> f32 {
    (random.f32() - 0.5) * 0.5
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// By the midpoint rule.
fn true_gelu(value: f64) -> f64 {
    let step = value / 100.0;
    let area: f64 = (0..100).map(|at| (-((f64::from(at) + 0.5) * step).powi(2) / 2.0).exp() * step).sum();
    value * (0.5 + area / std::f64::consts::TAU.sqrt())
}

fn texts(lengths: &[usize]) -> Vec<Vec<u32>> {
    let mut random = Rng::with_seed(2);
    lengths.iter().map(|length| (0..*length).map(|_| random.u32(..VOCABULARY as u32)).collect()).collect()
}

fn bits(bert: &Bert, texts: &[Vec<u32>], instructions: Instructions) -> Vec<u32> {
    let texts: Vec<&[u32]> = texts.iter().map(Vec::as_slice).collect();
    bert.run(&texts, instructions, &|| ()).unwrap().rows().flatten().map(|value| value.to_bits()).collect()
}

/// Every height of a tile, and more tokens than there are lanes, or rows in a block.
const LENGTHS: [usize; 8] = [1, 2, 3, 4, 5, 6, 17, 50];

#[test]
fn the_states_are_those_of_the_definition_whatever_the_sizes() {
    for (width, heads, inner) in [(64, 2, 128), (39, 3, 70)] {
        let model = Model::new(width, heads, inner, small);
        let bert = model.bert();
        for tokens in texts(&[1, 7, 50]) {
            let found = bert.run(&[&tokens], Instructions::quickest(), &|| ()).unwrap();
            assert_eq!(found.rows().count(), tokens.len());
            for (found, expected) in found.rows().zip(model.by_definition(&tokens)) {
                let errors: Vec<f64> = found.iter().zip(&expected).map(|(a, b)| f64::from(*a) - b).collect();
                let share = (dot(&errors, &errors) / dot(&expected, &expected)).sqrt();
                assert!(share < 0.06, "off by {share} at a width of {width}, in {} tokens", tokens.len());
            }
        }
    }
}

#[test]
fn every_cpu_gives_the_same_bits() {
    // Weights that are all at their extreme would overflow sums of 16 bits, had they been given all 8 bits.
    let extreme = |random: &mut Rng| if random.bool() { 0.1 } else { -0.1 };
    for instructions in Instructions::available() {
        let mut hasher = blake3::Hasher::new();
        for model in [Model::new(72, 3, 70, small), Model::new(64, 2, 64, extreme)] {
            let bert = model.bert();
            for tokens in texts(&LENGTHS) {
                hasher.update(bytemuck::cast_slice(&bits(&bert, &[tokens], instructions)));
            }
        }
        // One machine cannot run every kernel, so each is held to the same fingerprint.
        assert_eq!(&hasher.finalize().to_hex()[..16], "30ecf1f790bc835e", "with {}", instructions.name());
        // For `tests/kernels.sh`, which must know that its emulator offered them.
        println!("the bits are right with {}", instructions.name());
    }
}

#[test]
fn a_text_gets_the_same_bits_in_any_company() {
    let bert = Model::new(39, 3, 70, small).bert();
    let mut texts = texts(&LENGTHS);
    for instructions in Instructions::available() {
        Rng::with_seed(3).shuffle(&mut texts);
        let alone: Vec<u32> = texts.chunks(1).flat_map(|text| bits(&bert, text, instructions)).collect();
        assert!(bits(&bert, &texts, instructions) == alone, "with {}", instructions.name());
    }
}

#[test]
fn unknown_tokens_and_positions_are_refused() {
    let bert = Model::new(8, 2, 8, small).bert();
    for (tokens, is_known) in [(vec![69; 70], true), (vec![70], false), (vec![0; 71], false)] {
        assert_eq!(bert.can_run(&tokens), is_known);
        assert_eq!(bert.run(&[&tokens], Instructions::quickest(), &|| ()).is_some(), is_known);
    }
}

#[test]
fn the_curves_are_as_exact_as_they_claim() {
    for value in (-1000..1000_i16).map(|hundredths| f32::from(hundredths) / 100.0) {
        assert!((f64::from(gelu::<Portable>(value)) - true_gelu(value.into())).abs() < 2e-4, "at {value}");
        let power = -5.0 * value.abs();
        assert!((exp2::<Portable>(power) / power.exp2() - 1.0).abs() < 2e-5, "at {power}");
    }
}
