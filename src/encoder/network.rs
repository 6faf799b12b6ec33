//! Which engine runs a model: the tuned one for BERT, and rten for every other architecture.

use std::{path::Path, sync::Arc};

use rten::ThreadPool;
use serde_json::Value;

use pointsman_base::error::Fault;
use pointsman_bert::{Bert, Instructions};
use pointsman_config::Pooling;

use super::{give_way, onnx::Onnx, tokenizer::Tokenizer, unit_vector};

const INSTRUCTIONS: &str = "POINTSMAN_INSTRUCTIONS";

pub enum Network {
    Bert(Box<Bert>, Instructions),
    Onnx(Box<Onnx>),
}

/// The quickest that this CPU has, unless the environment names others.
pub fn chosen_instructions() -> Result<Instructions, Fault> {
    let Some(name) = std::env::var_os(INSTRUCTIONS).filter(|name| !name.is_empty()) else {
        return Ok(Instructions::quickest());
    };
    Instructions::available().find(|instructions| name == instructions.name()).ok_or_else(|| {
        let names: Vec<_> = Instructions::available().map(Instructions::name).collect();
        Fault(format!("{INSTRUCTIONS} is {name:?}, and this CPU offers only: {}", names.join(", ")))
    })
}

impl Network {
    pub fn load(path: &Path, config: Value, tokenizer: &Tokenizer, instructions: Instructions) -> Result<Self, String> {
        if path.extension().is_none_or(|extension| extension != "onnx") {
            return Ok(Self::Bert(Bert::from_safetensors(path, config)?.into(), instructions));
        }
        let bert = Bert::from_graph(path, &config);
        // The graph's floats are freed, and the allocator would keep them beside rten's.
        mimalloc::collect(true);
        let onnx = Onnx::load(path)?;
        Ok(match bert.filter(|bert| agree(bert, &onnx, tokenizer, instructions) == Some(true)) {
            Some(bert) => Self::Bert(bert.into(), instructions),
            None => Self::Onnx(onnx.into()),
        })
    }

    pub fn can_run(&self, tokens: &[u32]) -> bool {
        match self {
            Self::Bert(bert, _) => bert.can_run(tokens),
            Self::Onnx(_) => true,
        }
    }

    pub fn sum_of_words(&self, tokens: &[u32]) -> Option<Vec<f32>> {
        match self {
            Self::Bert(bert, _) => bert.sum_of_words(tokens),
            Self::Onnx(onnx) => onnx.sum_of_words(tokens),
        }
    }

    /// A vector for each text, not yet of unit length. The network `can_run` each of them, and none is empty.
    pub fn pooled(
        &self,
        texts: &[&[u32]],
        pooling: Pooling,
        threads: &Arc<ThreadPool>,
    ) -> Vec<Result<Vec<f32>, String>> {
        match self {
            Self::Bert(bert, instructions) => {
                let states = bert.run(texts, *instructions, &give_way);
                let mut rows = states.iter().flat_map(|states| states.rows());
                let each = texts.iter().map(|tokens| rows.by_ref().take(tokens.len()).collect());
                each.map(|rows| Ok(pool(rows, pooling))).collect()
            }
            // One at a time: a quantised graph scales over its whole batch, so neighbours would change a vector.
            Self::Onnx(onnx) => {
                let each = texts.iter().map(|tokens| {
                    let states = onnx.run(tokens, threads)?;
                    let width = (states.len() / tokens.len()).max(1);
                    Ok(pool(states.chunks_exact(width).collect(), pooling))
                });
                each.collect()
            }
        }
    }
}

fn pool(rows: Vec<&[f32]>, pooling: Pooling) -> Vec<f32> {
    let Some((first, rest)) = rows.split_first() else { return Vec::new() };
    let mut sums = first.to_vec();
    if pooling == Pooling::Mean {
        for row in rest {
            for (sum, value) in sums.iter_mut().zip(*row) {
                *sum += value;
            }
        }
    }
    sums
}

/// Whether the weights that were found by name give what the whole graph gives.
fn agree(bert: &Bert, onnx: &Onnx, tokenizer: &Tokenizer, instructions: Instructions) -> Option<bool> {
    const TRIAL: &str = "Could you tell me when the next train to the coast leaves, and what a return costs?";
    // Rounding alone moves the default encoder by a fifth of this.
    const MAX_DISTANCE: f32 = 0.04;
    let encoding = tokenizer.encode_fast(TRIAL, true).ok()?;
    let tokens = encoding.get_ids();
    let expected = unit_vector(&onnx.run(tokens, &ThreadPool::with_num_threads(1).into()).ok()?).ok()?;
    let found = bert.run(&[tokens], instructions, &|| ())?;
    let found = unit_vector(&found.rows().collect::<Vec<_>>().concat()).ok()?;
    let cosine: f32 = expected.iter().zip(&*found).map(|(expected, found)| expected * found).sum();
    tracing::debug!(cosine, "the tuned engine was tried beside the graph");
    Some(expected.len() == found.len() && 1.0 - cosine < MAX_DISTANCE)
}
