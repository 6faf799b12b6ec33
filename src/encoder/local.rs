//! A model in this process: tokenizer, network and pooling.

use std::{fmt::Display, sync::Arc};

use rten::ThreadPool;
use tokenizers::{Tokenizer, TruncationParams};

use super::{
    EncodeError, Vector,
    bert::Bert,
    files::{CONFIG, ModelFiles, TOKENIZER},
    onnx::Onnx,
    recipe::Recipe,
    unit_vector,
};
use crate::{config::Pooling, error::Fault};

pub struct LocalModel {
    pub id: String,
    pub recipe: Recipe,
    tokenizer: Tokenizer,
    network: Network,
}

enum Network {
    Onnx(Box<Onnx>),
    Bert(Box<Bert>),
}

impl LocalModel {
    pub fn load(files: &ModelFiles, pooling: Option<Pooling>) -> Result<Self, Fault> {
        Self::read(files, pooling).map_err(|cause| {
            let folder = files.folder.display();
            Fault(format!(
                "cannot load the encoder in {folder}: {cause}. Fetch its files again, or choose another `encoder`"
            ))
        })
    }

    fn read(files: &ModelFiles, pooling: Option<Pooling>) -> Result<Self, String> {
        let in_tokenizer = |error: &dyn Display| format!("{TOKENIZER}: {error}");
        let in_weights =
            |error: &dyn Display| format!("{}: {error}", files.weights.file_name().unwrap_or_default().display());
        let recipe = Recipe::read(files, pooling)?;
        let vocabulary = std::fs::read(files.folder.join(TOKENIZER)).map_err(|error| in_tokenizer(&error))?;
        let mut tokenizer = Tokenizer::from_bytes(&vocabulary).map_err(|error| in_tokenizer(&error))?;
        let truncation = TruncationParams { max_length: recipe.max_tokens, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(|error| in_tokenizer(&error))?;

        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{:?} {} ", recipe.pooling, recipe.max_tokens).as_bytes()).update(&vocabulary);
        std::fs::File::open(&files.weights)
            .and_then(|file| hasher.update_reader(file).map(drop))
            .map_err(|error| in_weights(&error))?;
        let network = match files.weights.extension().is_some_and(|extension| extension == "onnx") {
            true => Onnx::load(&files.weights).map(|onnx| Network::Onnx(onnx.into())),
            false => Bert::load(&files.weights, files.json(CONFIG)?).map(|bert| Network::Bert(bert.into())),
        };
        let network = network.map_err(|error| in_weights(&error))?;
        Ok(Self { id: hasher.finalize().to_hex()[..32].into(), recipe, tokenizer, network })
    }

    pub fn sketch(&self, text: &str) -> Option<Vector> {
        let encoding = self.tokenizer.encode_fast(text, false).ok()?;
        let sum = match &self.network {
            Network::Onnx(onnx) => onnx.sum_of_words(encoding.get_ids()),
            Network::Bert(bert) => bert.sum_of_words(encoding.get_ids()),
        };
        unit_vector(&sum?).ok()
    }

    /// One text at a time: a quantised model scales over its whole batch, so neighbours would change a vector.
    pub fn embed(&self, input: &str, threads: &Arc<ThreadPool>) -> Result<Vector, EncodeError> {
        let failed = |cause: String| EncodeError::Failed(format!("the encoder failed: {cause}"));
        let encoding = self.tokenizer.encode_fast(input, true).map_err(|error| failed(error.to_string()))?;
        let tokens = encoding.get_ids();
        let states = match &self.network {
            _ if tokens.is_empty() => Err("the text has no tokens".into()),
            Network::Onnx(onnx) => onnx.run(tokens, threads),
            Network::Bert(bert) => threads.run(|| bert.run(tokens)),
        };
        let states = states.map_err(failed)?;
        let width = states.len() / tokens.len();
        match self.recipe.pooling {
            Pooling::Cls => unit_vector(&states[..width]),
            Pooling::Mean => {
                let sums: Vec<f32> = (0..width).map(|column| states[column..].iter().step_by(width).sum()).collect();
                unit_vector(&sums)
            }
        }
    }
}
