//! A model in this process: tokenizer, network and pooling.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use rten::ThreadPool;
use tokenizers::TruncationParams;

use pointsman_base::error::Fault;
use pointsman_bert::Instructions;
use pointsman_config::Pooling;
use pointsman_context::storage::Vector;

use super::{
    EncodeError,
    files::{CONFIG, ModelFiles, TOKENIZER, external_data},
    give_way,
    network::{Network, chosen_instructions},
    recipe::Recipe,
    tokenizer::Tokenizer,
    unit_vector,
};

pub struct LocalModel {
    pub id: String,
    pub recipe: Recipe,
    pub tokenizer: Tokenizer,
    network: Network,
}

impl LocalModel {
    pub fn load(files: &ModelFiles, pooling: Option<Pooling>) -> Result<Self, Fault> {
        let instructions = chosen_instructions()?;
        Self::read(files, pooling, instructions).map_err(|cause| {
            let folder = files.folder.display();
            Fault(format!(
                "cannot load the encoder in {folder}: {cause}. Fetch its files again, or choose another `encoder`"
            ))
        })
    }

    fn read(files: &ModelFiles, pooling: Option<Pooling>, instructions: Instructions) -> Result<Self, String> {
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
        let network = Network::load(&files.weights, files.json(CONFIG)?, &tokenizer, instructions);
        let network = network.map_err(|error| in_weights(&error))?;
        let (engine, instructions) = match &network {
            Network::Bert(_, instructions) => ("bert-int8", Some(instructions.name())),
            Network::Onnx(_) => ("onnx", None),
        };
        tracing::info!(model = files.name, engine, instructions, "the encoder is loaded");
        Ok(Self { id: hasher.finalize().to_hex()[..32].into(), recipe, tokenizer, network })
    }

    pub fn sketch(&self, text: &str) -> Option<Vector> {
        let encoding = self.tokenizer.encode_fast(text, false).ok()?;
        unit_vector(&self.network.sum_of_words(encoding.get_ids())?).ok()
    }

    /// A result for each input, which the others have no effect on.
    pub fn embed(&self, inputs: &[&str], threads: &Arc<ThreadPool>) -> Vec<Result<Vector, EncodeError>> {
        let tokens: Vec<_> = inputs.iter().map(|input| self.tokens_of(input)).collect();
        let texts: Vec<&[u32]> = tokens.iter().flatten().map(Vec::as_slice).collect();
        let mut pooled = self.network.pooled(&texts, self.recipe.pooling, threads).into_iter();
        let vectors = tokens.into_iter().map(|tokens| {
            tokens?;
            unit_vector(&pooled.next().ok_or_else(EncodeError::crashed)?.map_err(failed)?)
        });
        vectors.collect()
    }

    fn tokens_of(&self, input: &str) -> Result<Vec<u32>, EncodeError> {
        give_way();
        // Caught here, so that the texts beside this one still get their vectors.
        let encoding = catch_unwind(AssertUnwindSafe(|| self.tokenizer.encode_fast(input, true)));
        let encoding = encoding.map_err(|_| EncodeError::crashed())?.map_err(failed)?;
        match encoding.get_ids() {
            [] => Err(failed("the text has no tokens")),
            tokens if !self.network.can_run(tokens) => Err(failed("the tokenizer does not belong to these weights")),
            tokens => Ok(tokens.into()),
        }
    }
}

fn failed(cause: impl Display) -> EncodeError {
    EncodeError::Failed(format!("the encoder failed: {cause}"))
}
