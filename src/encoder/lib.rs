//! Text to unit vectors, off the async threads. Never knows about routes.

mod courtesy;
mod embedder;
mod files;
mod hub;
mod local;
mod network;
mod onnx;
mod queues;
mod recipe;
mod remote;
mod scripts;
pub mod shipped;
mod tokenizer;
mod workers;

use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt, stream};

use pointsman_base::error::Fault;
use pointsman_config::EncoderSource;
use pointsman_context::{RequestContext, storage::Vector, telemetry::Metrics};
use pointsman_upstream::Dispatcher;

pub use courtesy::give_way;
pub use embedder::Embedder;
use files::ModelFiles;
use local::LocalModel;
pub use queues::{Priority, Urgency};
use remote::Remote;
use scripts::Scripts;
use workers::Workers;

/// More than any supported model reads. It keeps the tokenizer's time flat.
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Debug, Clone, thiserror::Error)]
pub enum EncodeError {
    #[error("the encoder has more work waiting than it can take")]
    Overloaded,
    #[error("{0}")]
    Failed(String),
}

impl EncodeError {
    fn crashed() -> Self {
        Self::Failed("the encoder or the scorer crashed on this text".into())
    }
}

pub struct Encoder {
    /// Equal for two encoders only if they give the same vectors.
    id: String,
    query_prefix: String,
    passage_prefix: String,
    /// The most that it reads of a text.
    pub max_tokens: usize,
    engine: Engine,
    scripts: Scripts,
    memory: OnceLock<moka::sync::Cache<Vec<String>, Vec<Vector>>>,
}

enum Engine {
    Local(Workers),
    Remote(Remote),
}

impl Encoder {
    pub async fn load(
        config: &pointsman_config::Encoder,
        dispatcher: &Dispatcher,
        metrics: &Arc<Metrics>,
    ) -> Result<Self, Fault> {
        let files = match &config.source {
            EncoderSource::Hub(name) => ModelFiles::from_hub(name).await?,
            EncoderSource::Folder(folder) => ModelFiles::in_folder(folder)?,
            EncoderSource::Remote { backend, batch_size } => {
                let remote = Remote::new(backend.clone(), *batch_size, dispatcher.clone(), metrics.clone());
                let (query, passage) = recipe::known_prefixes(backend.model().unwrap_or_default());
                return Ok(Self {
                    id: remote.id(),
                    query_prefix: config.query_prefix.as_deref().unwrap_or(query).into(),
                    passage_prefix: config.passage_prefix.as_deref().unwrap_or(passage).into(),
                    max_tokens: recipe::MAX_TOKENS as usize,
                    engine: Engine::Remote(remote),
                    scripts: Scripts::default(),
                    memory: OnceLock::new(),
                });
            }
        };
        let pooling = config.pooling;
        let loading =
            tokio::task::spawn_blocking(move || LocalModel::load(&files, pooling).inspect(|_| mimalloc::collect(true)));
        let model = loading.await.map_err(|error| Fault(format!("cannot load the encoder: {error}")))??;
        let query_prefix = config.query_prefix.clone().unwrap_or_else(|| model.recipe.query_prefix.clone());
        let passage_prefix = config.passage_prefix.clone().unwrap_or_else(|| model.recipe.passage_prefix.clone());
        let id = model.id.clone();
        let max_tokens = model.recipe.max_tokens;
        let scripts = Scripts::of(&model.tokenizer);
        let engine = Engine::Local(Workers::start(model)?);
        Ok(Self { id, query_prefix, passage_prefix, max_tokens, engine, scripts, memory: OnceLock::new() })
    }

    /// For an encoder that is kept across a reload.
    pub fn follow(&self, dispatcher: &Dispatcher) {
        if let Engine::Remote(remote) = &self.engine {
            remote.follow(dispatcher);
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn scripts(&self) -> &Scripts {
        &self.scripts
    }

    pub fn can_read(&self, text: &str) -> bool {
        self.scripts.lacking_in(text).is_none()
    }

    /// Keeps every request's vectors, without limit. Only for a command that decides the same cases many times.
    pub fn remember_all(&self) {
        self.memory.get_or_init(|| moka::sync::Cache::builder().build());
    }

    pub fn is_local(&self) -> bool {
        matches!(self.engine, Engine::Local(_))
    }

    /// How many texts are embedded in one step of bulk work, which is what a failure loses.
    pub fn batch_size(&self) -> usize {
        match &self.engine {
            Engine::Local(_) => 128,
            Engine::Remote(remote) => remote.batch_size,
        }
    }

    /// What the model reads for a request or an utterance. Both sides of a match get the same prefix.
    pub fn query(&self, text: &str) -> String {
        format!("{}{}", self.query_prefix, &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
    }

    /// What the model reads for a client's text, to which the client adds any prefix itself.
    pub fn as_given(&self, text: &str) -> String {
        text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into()
    }

    /// What the model reads for a piece of a document.
    pub fn passage(&self, text: &str) -> String {
        format!("{}{}", self.passage_prefix, &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
    }

    /// For a request that is waiting.
    pub async fn embed(
        &self,
        inputs: Vec<String>,
        urgency: Urgency,
        context: &Arc<RequestContext>,
    ) -> Result<Vec<Vector>, EncodeError> {
        let memory = self.memory.get().map(|memory| (memory, inputs.clone()));
        if let Some(vectors) = memory.as_ref().and_then(|(memory, inputs)| memory.get(inputs)) {
            return Ok(vectors);
        }
        let of_request = context.encodings.get().map(|encodings| (encodings, inputs.clone()));
        if let Some(vectors) = of_request.as_ref().and_then(|(encodings, inputs)| encodings.get(self.id(), inputs)) {
            return Ok(vectors);
        }
        let vectors = match &self.engine {
            Engine::Local(workers) => workers.embed(inputs, urgency).await?,
            // A remote encoder's own limits bound each call, and this bounds their number.
            Engine::Remote(_) if urgency.priority == Priority::History && urgency.is_overdue() => {
                return Err(EncodeError::Overloaded);
            }
            Engine::Remote(remote) => remote.embed_live(&inputs, context).await?,
        };
        if let Some((encodings, inputs)) = &of_request {
            encodings.note(self.id(), inputs, &vectors);
        }
        if let Some((memory, inputs)) = memory {
            memory.insert(inputs, vectors.clone());
        }
        Ok(vectors)
    }

    /// The mean of the model's own vectors for the text's tokens. It takes microseconds, because no network runs.
    /// `None` for a text with no tokens, or a model whose token vectors cannot be read.
    pub fn sketch(&self, text: &str) -> Option<Vector> {
        match &self.engine {
            Engine::Local(workers) => workers.model.sketch(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]),
            Engine::Remote(_) => None,
        }
    }

    /// Runs a waiting request's arithmetic where its encoding runs, off the async threads.
    pub async fn compute<T: Send + 'static>(
        &self,
        urgency: Urgency,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, EncodeError> {
        match &self.engine {
            Engine::Local(workers) => workers.compute(work, urgency).await,
            Engine::Remote(_) => tokio::task::spawn_blocking(work).await.map_err(|_| EncodeError::crashed()),
        }
    }

    pub async fn embed_in_bulk(&self, inputs: Vec<String>) -> Result<Vec<Vector>, EncodeError> {
        match &self.engine {
            Engine::Local(workers) => {
                let unhurried = Urgency { priority: Priority::Bulk, deadline: None };
                let each = stream::iter(inputs).map(|input| workers.embed(vec![input], unhurried));
                each.buffered(64).try_concat().await
            }
            Engine::Remote(remote) => remote.embed_patiently(&inputs).await,
        }
    }
}

fn unit_vector(values: &[f32]) -> Result<Vector, EncodeError> {
    let length = values.iter().map(|value| value * value).sum::<f32>().sqrt();
    if !length.is_normal() {
        return Err(EncodeError::Failed("the encoder gave a vector that is empty, zero or not finite".into()));
    }
    Ok(values.iter().map(|value| value / length).collect())
}
