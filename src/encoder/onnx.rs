//! Runs any ONNX encoder with rten.

use std::{path::Path, sync::Arc};

use rten::{Model, ModelOptions, NodeId, RunOptions, ThreadPool};
use rten_tensor::{NdTensor, Tensor, prelude::*};

pub struct Onnx {
    model: Model,
    tokens: NodeId,
    /// Inputs that are the same for every token: the attention mask and the token type.
    constants: Vec<(NodeId, i32)>,
    states: NodeId,
    /// The quantised vector of each token, and the value that stands for zero.
    words: Option<(NdTensor<u8, 2>, f32)>,
}

impl Onnx {
    pub fn load(path: &Path) -> Result<Self, String> {
        let model =
            ModelOptions::with_all_ops().prepack_weights(true).load_file(path).map_err(|error| error.to_string())?;
        let tokens = model.find_node("input_ids").ok_or("it has no input named input_ids")?;
        let constants = [("attention_mask", 1), ("token_type_ids", 0)];
        let constants =
            constants.into_iter().filter_map(|(name, value)| Some((model.find_node(name)?, value))).collect();
        let states = *model.output_ids().first().ok_or("it has no output")?;
        let words = || {
            let [table, zero] = ["quantized", "zero_point"]
                .map(|part| model.find_node(&format!("embeddings.word_embeddings.weight_{part}")));
            let [table, zero] = model.run_n(Vec::new(), [table?, zero?], None).ok()?;
            Some((NdTensor::try_from(table).ok()?, f32::from(*Tensor::<u8>::try_from(zero).ok()?.item()?)))
        };
        Ok(Self { words: words(), model, tokens, constants, states })
    }

    pub fn sum_of_words(&self, tokens: &[u32]) -> Option<Vec<f32>> {
        let (table, zero) = self.words.as_ref()?;
        let mut sum = vec![0.0; table.size(1)];
        for token in tokens {
            let row = table.data()?.chunks_exact(sum.len().max(1)).nth(*token as usize)?;
            for (sum, value) in sum.iter_mut().zip(row) {
                *sum += f32::from(*value) - zero;
            }
        }
        Some(sum)
    }

    /// One row of hidden states for each token.
    pub fn run(&self, tokens: &[u32], threads: &Arc<ThreadPool>) -> Result<Vec<f32>, String> {
        let shape = [1, tokens.len()];
        let ids: Vec<i32> = tokens.iter().map(|id| *id as i32).collect();
        let mut inputs = vec![(self.tokens, NdTensor::from_data(shape, ids).into())];
        inputs.extend(self.constants.iter().map(|(input, value)| (*input, NdTensor::full(shape, *value).into())));
        let options = RunOptions::default().with_thread_pool(Some(threads.clone()));
        let [states] = self.model.run_n(inputs, [self.states], Some(options)).map_err(|error| error.to_string())?;
        let states = NdTensor::<f32, 3>::try_from(states).ok().filter(|states| states.size(1) == tokens.len());
        Ok(states.ok_or("its first output is not a state for each token")?.into_data())
    }
}
