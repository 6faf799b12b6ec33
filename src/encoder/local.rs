//! A model in this process: tokenizer, network and pooling.

use std::{fmt::Display, path::Path, sync::Arc};

use rten::ThreadPool;
use tokenizers::{Tokenizer, TruncationParams};

use pointsman_base::error::Fault;
use pointsman_config::Pooling;
use pointsman_context::storage::Vector;

use super::{
    EncodeError,
    bert::Bert,
    files::{CONFIG, ModelFiles, TOKENIZER, external_data},
    onnx::Onnx,
    recipe::Recipe,
    unit_vector,
};

pub struct LocalModel {
    pub id: String,
    pub recipe: Recipe,
    pub tokenizer: Tokenizer,
    network: Network,
}

enum Network {
    Onnx(Box<Onnx>),
    Floats(Box<Bert>),
    Bytes(Box<Bert>),
}

impl Network {
    /// A quantised BERT is run by the quicker pass of `bert`, once that has given the graph's own result.
    fn of_onnx(path: &Path, tokenizer: &Tokenizer) -> Result<Self, String> {
        const TRIAL: &str = "Could you tell me when the next train to the coast leaves, and what a return costs?";
        // A rounding that falls the other way costs up to about half of this.
        const MAX_DISTANCE: f32 = 0.02;
        let agrees = |bert: &Bert| {
            let encoding = tokenizer.encode_fast(TRIAL, true).ok()?;
            let threads = ThreadPool::with_num_threads(1).into();
            let expected = Onnx::load(path).ok()?.run(encoding.get_ids(), &threads).ok()?;
            let expected = unit_vector(&expected).ok()?;
            let found = unit_vector(&bert.run(encoding.get_ids()).ok()?).ok()?;
            let cosine: f32 = expected.iter().zip(&*found).map(|(expected, found)| expected * found).sum();
            Some(expected.len() == found.len() && 1.0 - cosine < MAX_DISTANCE)
        };
        match Bert::from_graph(path).filter(|bert| agrees(bert) == Some(true)) {
            Some(bert) => Ok(Self::Bytes(bert.into())),
            None => Onnx::load(path).map(|onnx| Self::Onnx(onnx.into())),
        }
    }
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
        let beside = external_data(&files.weights).into_iter().map(|name| files.weights.with_file_name(name));
        for path in std::iter::once(files.weights.clone()).chain(beside) {
            std::fs::File::open(&path)
                .and_then(|file| hasher.update_reader(file).map(drop))
                .map_err(|error| format!("{}: {error}", path.file_name().unwrap_or_default().display()))?;
        }
        let network = match files.weights.extension().is_some_and(|extension| extension == "onnx") {
            true => Network::of_onnx(&files.weights, &tokenizer),
            false => {
                Bert::from_safetensors(&files.weights, files.json(CONFIG)?).map(|bert| Network::Floats(bert.into()))
            }
        };
        let network = network.map_err(|error| in_weights(&error))?;
        let engine = match network {
            Network::Onnx(_) => "onnx",
            Network::Floats(_) => "bert-f32",
            Network::Bytes(_) => "bert-int8",
        };
        tracing::info!(model = files.name, engine, "the encoder is loaded");
        Ok(Self { id: hasher.finalize().to_hex()[..32].into(), recipe, tokenizer, network })
    }

    pub fn sketch(&self, text: &str) -> Option<Vector> {
        let encoding = self.tokenizer.encode_fast(text, false).ok()?;
        let sum = match &self.network {
            Network::Onnx(onnx) => onnx.sum_of_words(encoding.get_ids()),
            Network::Floats(bert) | Network::Bytes(bert) => bert.sum_of_words(encoding.get_ids()),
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
            Network::Floats(bert) => threads.run(|| bert.run(tokens)),
            Network::Bytes(bert) => bert.run(tokens),
        };
        let states = states.map_err(failed)?;
        let width = states.len() / tokens.len();
        match self.recipe.pooling {
            Pooling::Cls => unit_vector(&states[..width]),
            Pooling::Mean => {
                let mut sums = vec![0.0; width];
                for state in states.chunks_exact(width.max(1)) {
                    for (sum, value) in sums.iter_mut().zip(state) {
                        *sum += value;
                    }
                }
                unit_vector(&sums)
            }
        }
    }
}
