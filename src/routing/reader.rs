//! Scores texts, and remembers the scores. It remembers their vectors too, because those outlast a refit.
//!
//! The caches hold the costly part of a decision, under the exact text that was scored. Rules, history
//! and the caller's rights are applied afresh each time, so no entry can leak from one request into another.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use moka::{policy::EvictionPolicy, sync::Cache};

use pointsman_context::{RequestContext, storage::Vector};
use pointsman_encoder::{EncodeError, Encoder, Urgency};

use super::{
    scorer::{Scorer, Scores},
    windows::{Window, excerpt},
};

/// What the cache spends on an entry besides the entry itself.
const ENTRY_OVERHEAD: usize = 320;

/// The vectors of one message's pieces, so that its windows share them even with the caches off.
#[derive(Default)]
pub struct Pieces(HashMap<blake3::Hash, Vector>);

pub struct Reader {
    pub scorer: Arc<Scorer>,
    pub encoder: Arc<Encoder>,
    cache: Cache<blake3::Hash, Arc<Scores>>,
    /// Under the hash of what the encoder read.
    vectors: Cache<blake3::Hash, Vector>,
}

impl Reader {
    pub fn new(scorer: Arc<Scorer>, encoder: Arc<Encoder>, cache_size: usize, previous: Option<&Self>) -> Self {
        let weigh = |_: &_, scores: &Arc<Scores>| (scores.size() + ENTRY_OVERHEAD) as u32;
        let size = cache_size as u64;
        let is_alike =
            |it: &&Self| Arc::ptr_eq(&it.encoder, &encoder) && it.vectors.policy().max_capacity() == Some(size);
        let vectors = previous.filter(is_alike).map(|previous| previous.vectors.clone()).unwrap_or_else(|| {
            let weigh = |_: &_, vector: &Vector| (size_of_val(&**vector) + ENTRY_OVERHEAD) as u32;
            // A vector is read only after a refit, so how often it has been read says nothing.
            Cache::builder().max_capacity(size).weigher(weigh).eviction_policy(EvictionPolicy::lru()).build()
        });
        Self { scorer, encoder, cache: Cache::builder().max_capacity(size).weigher(weigh).build(), vectors }
    }

    pub fn empty_caches(&self) {
        self.cache.invalidate_all();
        self.cache.run_pending_tasks();
        self.vectors.invalidate_all();
        self.vectors.run_pending_tasks();
    }

    /// The scores of each window, and how many of them were not remembered.
    pub async fn read(
        &self,
        windows: &[Window<'_>],
        pieces: &mut Pieces,
        urgency: Urgency,
        context: &Arc<RequestContext>,
    ) -> Result<(Vec<Arc<Scores>>, usize), EncodeError> {
        let keys: Vec<_> = windows.iter().map(Window::key).collect();
        let mut all: Vec<_> = keys.iter().map(|key| self.cache.get(key)).collect();
        let missing: Vec<usize> = (0..all.len()).filter(|index| all[*index].is_none()).collect();
        if !missing.is_empty() {
            let fresh =
                Box::pin(self.score(missing.iter().map(|index| windows[*index]).collect(), pieces, urgency, context))
                    .await?;
            for (index, scores) in missing.iter().zip(fresh) {
                self.cache.insert(keys[*index], all[*index].insert(Arc::new(scores)).clone());
            }
        }
        Ok((all.into_iter().flatten().collect(), missing.len()))
    }

    async fn score(
        &self,
        windows: Vec<Window<'_>>,
        pieces: &mut Pieces,
        urgency: Urgency,
        context: &Arc<RequestContext>,
    ) -> Result<Vec<Scores>, EncodeError> {
        let scorer = self.scorer.clone();
        let encoder = self.encoder.clone();
        let inputs = windows.iter().flat_map(Window::pieces).map(|piece| self.encoder.query(&excerpt(piece)));
        let vectors = self.vectors_of(inputs.collect(), pieces, urgency, context).await?;
        if vectors.iter().any(|vector| vector.len() != scorer.dimensions()) {
            return Err(EncodeError::Failed(
                "the encoder's vectors differ in length from the stored ones. Use a new store".into(),
            ));
        }
        let mut vectors = vectors.into_iter();
        let encoded: Vec<_> = windows.iter().map(|it| (it.text.to_string(), it.vector(&mut vectors))).collect();
        let score_all = move || encoded.iter().map(|(text, vector)| scorer.score(text, vector, &encoder)).collect();
        self.encoder.compute(urgency, score_all).await
    }

    /// An input that several windows share is encoded once.
    async fn vectors_of(
        &self,
        inputs: Vec<String>,
        Pieces(known): &mut Pieces,
        urgency: Urgency,
        context: &Arc<RequestContext>,
    ) -> Result<Vec<Vector>, EncodeError> {
        let keys: Vec<_> = inputs.iter().map(|input| blake3::hash(input.as_bytes())).collect();
        known.extend(keys.iter().filter_map(|key| Some((*key, self.vectors.get(key)?))));
        let missing: IndexMap<_, _> =
            keys.iter().copied().zip(inputs).filter(|(key, _)| !known.contains_key(key)).collect();
        if !missing.is_empty() {
            let (keys, inputs): (Vec<_>, Vec<_>) = missing.into_iter().unzip();
            for (key, vector) in keys.into_iter().zip(self.encoder.embed(inputs, urgency, context).await?) {
                context.trace.metrics.encoded.inc();
                self.vectors.insert(key, vector.clone());
                known.insert(key, vector);
            }
        }
        Ok(keys.iter().filter_map(|key| known.get(key).cloned()).collect())
    }
}
