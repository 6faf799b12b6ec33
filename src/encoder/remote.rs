//! An OpenAI-compatible `/embeddings` endpoint as the encoder.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use arc_swap::ArcSwap;
use tokio::sync::Semaphore;

use pointsman_base::error::ApiError;
use pointsman_config::Backend;
use pointsman_context::{RequestContext, accounts::Purpose, storage::Vector, telemetry::Metrics};
use pointsman_upstream::{Dispatcher, retry_after};
use pointsman_wire::embeddings;

use super::{EncodeError, unit_vector};

const MAX_LIVE_CALLS: usize = 1024;
/// A request is waiting, and the default route is better than the backend's long time-outs.
const LIVE_TIME: Duration = Duration::from_secs(5);

/// How long bulk work waits, in all, for a backend that asks for a pause.
const BULK_PATIENCE: Duration = Duration::from_secs(300);

pub struct Remote {
    backend: Arc<Backend>,
    pub batch_size: usize,
    /// The latest config's. The encoder outlives reloads, and a guard that one adds must hold for it.
    dispatcher: ArcSwap<Dispatcher>,
    metrics: Arc<Metrics>,
    live_calls: Semaphore,
    dimensions: OnceLock<usize>,
}

impl Remote {
    pub fn new(backend: Arc<Backend>, batch_size: usize, dispatcher: Dispatcher, metrics: Arc<Metrics>) -> Self {
        Self {
            backend,
            batch_size,
            dispatcher: ArcSwap::from_pointee(dispatcher),
            metrics,
            live_calls: Semaphore::new(MAX_LIVE_CALLS),
            dimensions: OnceLock::new(),
        }
    }

    /// Made from the config alone, so that a gateway with a filled store starts while the endpoint is down.
    pub fn id(&self) -> String {
        let url = &self.backend.replicas[0].url;
        let identity = format!("{}{} {:?}", url.origin().ascii_serialization(), url.path(), self.backend.model());
        blake3::hash(identity.as_bytes()).to_hex()[..32].into()
    }

    pub fn follow(&self, dispatcher: &Dispatcher) {
        self.dispatcher.store(Arc::new(dispatcher.clone()));
    }

    pub async fn embed_live(
        &self,
        inputs: &[String],
        context: &Arc<RequestContext>,
    ) -> Result<Vec<Vector>, EncodeError> {
        let batches = async {
            let mut vectors = Vec::with_capacity(inputs.len());
            for batch in inputs.chunks(self.batch_size) {
                vectors.extend(self.vectors_in(self.call(batch, context).await, batch)?);
            }
            Ok(vectors)
        };
        let _permit = self.live_calls.try_acquire().map_err(|_| EncodeError::Overloaded)?;
        tokio::time::timeout(LIVE_TIME, batches).await.map_err(|_| self.failed("took more than 5 s"))?
    }

    pub async fn embed_patiently(&self, inputs: &[String]) -> Result<Vec<Vector>, EncodeError> {
        let mut vectors = Vec::with_capacity(inputs.len());
        for batch in inputs.chunks(self.batch_size) {
            let mut waited = Duration::ZERO;
            let reply = loop {
                let reply = self.call(batch, &RequestContext::internal(self.metrics.clone())).await;
                // A backend that keeps naming short pauses is left alone for longer and longer.
                let pause = reply.as_ref().err().and_then(pause_asked_by).map(|pause| pause.max(waited / 2));
                let Some(pause) = pause.filter(|pause| waited + *pause <= BULK_PATIENCE) else { break reply };
                tracing::warn!(
                    backend = &*self.backend.name,
                    seconds = pause.as_secs_f32(),
                    "the encoder's backend asks for a pause"
                );
                tokio::time::sleep(pause).await;
                waited += pause.max(Duration::from_millis(100));
            };
            vectors.extend(self.vectors_in(reply, batch)?);
        }
        Ok(vectors)
    }

    async fn call(&self, batch: &[String], context: &Arc<RequestContext>) -> Result<bytes::Bytes, ApiError> {
        let backends = std::slice::from_ref(&self.backend);
        let dispatcher = self.dispatcher.load_full();
        let texts: Vec<String> = batch.iter().map(|text| dispatcher.gate.for_encoder(text, &self.backend)).collect();
        dispatcher.embeddings(backends, embeddings::Request::of(&texts), Purpose::Embedding, context).await
    }

    fn vectors_in(&self, reply: Result<bytes::Bytes, ApiError>, batch: &[String]) -> Result<Vec<Vector>, EncodeError> {
        let reply = reply.map_err(|error| EncodeError::Failed(format!("the encoder failed. {error}")))?;
        let data = embeddings::vectors_in(&reply).ok_or_else(|| self.failed("did not answer with embeddings"))?;
        if data.len() != batch.len() {
            return Err(self.failed(&format!(
                "gave {} vectors for {} texts. Lower `encoder.batch_size`",
                data.len(),
                batch.len()
            )));
        }
        if data.iter().any(|item| item.len() != *self.dimensions.get_or_init(|| item.len())) {
            return Err(self.failed("gave vectors of different lengths"));
        }
        data.iter().map(|item| unit_vector(item)).collect()
    }

    fn failed(&self, how: &str) -> EncodeError {
        EncodeError::Failed(format!("the encoder's backend `{}` {how}", self.backend.name))
    }
}

fn pause_asked_by(error: &ApiError) -> Option<Duration> {
    retry_after(&error.headers.iter().cloned().collect()).filter(|_| error.code != "insufficient_quota")
}
