//! Gets each text's vector from the cheapest place: memory, the binary, the store, or the encoder.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use pointsman_base::error::Fault;
use pointsman_context::{
    RequestContext,
    storage::{Key, Vector, VectorTable},
    telemetry::{Metrics, progress},
};

use super::{EncodeError, Encoder, Urgency, shipped};

/// Stored after each batch, so that an interrupted start keeps its work.
const BATCH: usize = 1024;

type Known = HashMap<Key, Vector>;

/// One for each snapshot.
pub struct Embedder {
    pub encoder: Arc<Encoder>,
    /// `None` for a tool that has no store.
    store: Option<Arc<dyn VectorTable>>,
    metrics: Arc<Metrics>,
    /// Off for a config that is only tried out.
    pub stores_new: bool,
    /// The last snapshot's vectors.
    inherited: Known,
    used: Mutex<Known>,
    /// Requests' vectors, so that one that was made ahead of need, or for an earlier turn, is not made again.
    recent: moka::future::Cache<Key, Vector>,
}

impl Embedder {
    pub fn new(
        encoder: Arc<Encoder>,
        store: Option<Arc<dyn VectorTable>>,
        metrics: Arc<Metrics>,
        previous: Option<&Self>,
    ) -> Self {
        let inherited = previous.map(|previous| previous.used.lock().clone()).unwrap_or_default();
        Self {
            encoder,
            store,
            metrics,
            stores_new: true,
            inherited,
            used: Mutex::default(),
            recent: moka::future::Cache::new(1024),
        }
    }

    /// For a request that is waiting. Its text is not stored.
    pub async fn live(&self, texts: &[&str], context: &Arc<RequestContext>) -> Result<Vec<Vector>, EncodeError> {
        let each = texts.iter().map(|text| self.encoder.query(text)).map(|input| async move {
            let embedding = async {
                self.encoder
                    .embed(vec![input.clone()], Urgency::default(), context)
                    .await?
                    .pop()
                    .ok_or(EncodeError::Overloaded)
            };
            self.recent.try_get_with(Key::new("", &input), embedding).await.map_err(Arc::unwrap_or_clone)
        });
        futures::future::try_join_all(each.collect::<Vec<_>>()).await
    }

    pub async fn stored(&self, texts: Vec<&str>) -> Result<Vec<Vector>, Fault> {
        self.fetch(texts, false).await
    }

    /// For users' texts. Only their vectors are stored.
    pub async fn stored_privately(&self, texts: Vec<&str>) -> Result<Vec<Vector>, Fault> {
        self.fetch(texts, true).await
    }

    async fn fetch(&self, texts: Vec<&str>, is_private: bool) -> Result<Vec<Vector>, Fault> {
        let id = self.encoder.id();
        let keys: Vec<Key> = texts.iter().map(|text| Key::new(id, &self.encoder.query(text))).collect();
        let remembered = |key: &Key| self.inherited.get(key).cloned().or_else(|| self.used.lock().get(key).cloned());
        let remembered = |key: &Key| remembered(key).or_else(|| shipped::find(key));
        let mut known: Known = keys.iter().filter_map(|key| Some((*key, remembered(key)?))).collect();
        let mut wanted: HashSet<Key> = keys.iter().copied().filter(|key| !known.contains_key(key)).collect();
        let stored = match &self.store {
            Some(store) => tolerated(store.find(id, &wanted).await),
            None => None,
        };
        // A store that could not be read is not written to either.
        let writable = self.store.as_ref().filter(|_| stored.is_some() && self.stores_new);
        known.extend(stored.into_iter().flatten());
        let is_new = |(_, key): &(&&str, &Key)| !known.contains_key(key) && wanted.remove(key);
        let missing: Vec<String> =
            texts.iter().zip(&keys).filter(is_new).map(|(text, _)| self.encoder.query(text)).collect();
        let bar = progress("embedding", missing.len());
        for batch in missing.chunks(BATCH) {
            let mut vectors = Vec::with_capacity(batch.len());
            let mut failure = None;
            for inputs in batch.chunks(self.encoder.batch_size()) {
                match self.encoder.embed_in_bulk(inputs.to_vec()).await {
                    Ok(embedded) => vectors.extend(embedded),
                    Err(error) => failure = Some(Fault(error.to_string())),
                }
                if failure.is_some() {
                    break;
                }
                bar.inc(inputs.len() as u64);
            }
            self.metrics.embedded.inc_by(vectors.len() as u64);
            // Also after a failure, because these may have been paid for.
            if let Some(store) = writable
                && !vectors.is_empty()
            {
                tolerated(store.add(id, &batch[..vectors.len()], &vectors, is_private).await);
            }
            failure.map_or(Ok(()), Err)?;
            known.extend(batch.iter().map(|input| Key::new(id, input)).zip(vectors));
        }
        bar.finish_and_clear();
        let vectors: Option<Vec<Vector>> = keys.iter().map(|key| known.get(key).cloned()).collect();
        self.used.lock().extend(known);
        vectors.ok_or_else(|| Fault::new("the encoder gave fewer vectors than it was given texts"))
    }

    pub fn keys_in_use(&self) -> HashSet<Key> {
        self.used.lock().keys().copied().collect()
    }
}

/// These rows are only an index of the config, so the gateway carries on without them.
fn tolerated<T>(result: Result<T, Fault>) -> Option<T> {
    result.inspect_err(|fault| tracing::warn!("{fault}")).ok()
}
