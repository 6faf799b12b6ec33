//! Gets each text's vector from the cheapest place: the last snapshot, the store, or the encoder.

use std::collections::{HashMap, HashSet};

use super::Services;
use crate::{
    encoder::{Encoder, Vector},
    error::Fault,
    store::Key,
    telemetry::progress,
};

/// Stored after each batch, so that an interrupted start keeps its work.
const BATCH: usize = 1024;

pub type Known = HashMap<Key, Vector>;

pub struct Embedder<'a> {
    pub services: &'a Services,
    pub encoder: &'a Encoder,
    /// `None` at start-up.
    pub previous: Option<&'a Known>,
    /// Every vector that was asked for.
    pub used: Known,
}

impl Embedder<'_> {
    pub async fn vectors(&mut self, texts: Vec<&str>) -> Result<Vec<Vector>, Fault> {
        let (id, store) = (self.encoder.id(), &self.services.store.vectors);
        let keys: Vec<Key> = texts.iter().map(|text| Key::new(id, &self.encoder.query(text))).collect();
        self.used.extend(keys.iter().filter_map(|key| Some((*key, self.previous?.get(key)?.clone()))));
        let mut wanted: HashSet<Key> = keys.iter().copied().filter(|key| !self.used.contains_key(key)).collect();
        let stored = self.tolerate(store.find(id, &wanted).await)?;
        self.used.extend(stored);
        let is_new = |(_, key): &(&&str, &Key)| !self.used.contains_key(key) && wanted.remove(key);
        let missing: Vec<String> =
            texts.iter().zip(&keys).filter(is_new).map(|(text, _)| self.encoder.query(text)).collect();
        let bar = progress("embedding", missing.len());
        for batch in missing.chunks(BATCH) {
            let mut vectors = Vec::with_capacity(batch.len());
            for inputs in batch.chunks(128) {
                vectors.extend(
                    self.encoder.embed_in_bulk(inputs.to_vec()).await.map_err(|error| Fault(error.to_string()))?,
                );
                bar.inc(inputs.len() as u64);
            }
            self.services.metrics.embedded.inc_by(batch.len() as u64);
            self.tolerate(store.add(id, batch, &vectors).await)?;
            self.used.extend(batch.iter().map(|input| Key::new(id, input)).zip(vectors));
        }
        bar.finish_and_clear();
        let vectors: Option<Vec<Vector>> = keys.iter().map(|key| self.used.get(key).cloned()).collect();
        vectors.ok_or_else(|| Fault::new("the encoder gave fewer vectors than it was given texts"))
    }

    /// The store is only an index of the config, so a gateway that is serving carries on without it.
    fn tolerate<T: Default>(&self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.or_else(|fault| {
            self.previous.ok_or_else(|| fault.clone())?;
            tracing::warn!("{fault}");
            Ok(T::default())
        })
    }
}
