//! An OpenAI-compatible `/embeddings` endpoint as the encoder.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{EncodeError, Vector, unit_vector};
use crate::{
    config::Backend,
    openai::to_json,
    telemetry::{Metrics, Trace},
    upstream::Link,
};

const MAX_LIVE_CALLS: usize = 1024;
/// A request is waiting, and the default route is better than the backend's long time-outs.
const LIVE_TIME: Duration = Duration::from_secs(5);

pub struct Remote {
    backend: Arc<Backend>,
    batch_size: usize,
    link: Link,
    metrics: Arc<Metrics>,
    live_calls: Semaphore,
    dimensions: OnceLock<usize>,
}

#[derive(Deserialize)]
struct Embeddings {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    index: Option<usize>,
    embedding: Vec<f32>,
}

impl Remote {
    pub fn new(backend: Arc<Backend>, batch_size: usize, link: Link, metrics: Arc<Metrics>) -> Self {
        Self {
            backend,
            batch_size,
            link,
            metrics,
            live_calls: Semaphore::new(MAX_LIVE_CALLS),
            dimensions: OnceLock::new(),
        }
    }

    /// Made from the config alone, so that a gateway with a filled store starts while the endpoint is down.
    pub fn id(&self) -> String {
        let url = &self.backend.replicas[0].url;
        let identity = format!("{}{} {:?}", url.origin().ascii_serialization(), url.path(), self.backend.model);
        blake3::hash(identity.as_bytes()).to_hex()[..32].into()
    }

    pub async fn embed(&self, inputs: &[String], is_live: bool) -> Result<Vec<Vector>, EncodeError> {
        let batches = async {
            let mut vectors = Vec::with_capacity(inputs.len());
            for batch in inputs.chunks(self.batch_size) {
                vectors.extend(self.call(batch).await?);
            }
            Ok(vectors)
        };
        if !is_live {
            return batches.await;
        }
        let _permit = self.live_calls.try_acquire().map_err(|_| EncodeError::Overloaded)?;
        tokio::time::timeout(LIVE_TIME, batches).await.map_err(|_| self.failed("took more than 5 s"))?
    }

    async fn call(&self, batch: &[String]) -> Result<Vec<Vector>, EncodeError> {
        let body = to_json(&json!({"model": self.backend.model, "input": batch}));
        let reply = self.link.embeddings(&self.backend, body, &Trace::internal(self.metrics.clone())).await;
        let reply = reply.map_err(|error| EncodeError::Failed(format!("the encoder failed. {error}")))?;
        let Embeddings { mut data } =
            serde_json::from_slice(&reply).map_err(|_| self.failed("did not answer with embeddings"))?;
        data.sort_by_key(|item| item.index);
        if data.len() != batch.len() {
            return Err(self.failed(&format!(
                "gave {} vectors for {} texts. Lower `encoder.batch_size`",
                data.len(),
                batch.len()
            )));
        }
        if data.iter().any(|item| item.embedding.len() != *self.dimensions.get_or_init(|| item.embedding.len())) {
            return Err(self.failed("gave vectors of different lengths"));
        }
        data.iter().map(|item| unit_vector(&item.embedding)).collect()
    }

    fn failed(&self, how: &str) -> EncodeError {
        EncodeError::Failed(format!("the encoder's backend `{}` {how}", self.backend.name))
    }
}
