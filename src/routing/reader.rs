//! Scores texts, and remembers the scores. It remembers their vectors too, because those outlast a refit.
//!
//! The caches hold the costly part of a decision, under the exact text that was scored. Rules, history
//! and the caller's rights are applied afresh each time, so no entry can leak from one request into another.

use std::sync::Arc;

use moka::{policy::EvictionPolicy, sync::Cache};

use pointsman_context::{RequestContext, storage::Vector};
use pointsman_encoder::{EncodeError, Encoder, Urgency};

use super::{
    scorer::{Encoded, Scorer, Scores},
    text::{exceeds, head},
    windows::{excerpt, is_window},
};

/// The first words of a longer text are scored too, because they name the task and the rest its topic.
const OPENING: usize = 6;
/// What the cache spends on an entry besides the entry itself.
const ENTRY_OVERHEAD: usize = 320;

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

    /// The scores of each text, and how many of them were not remembered.
    pub async fn read(
        &self,
        texts: &[&str],
        urgency: Urgency,
        context: &Arc<RequestContext>,
    ) -> Result<(Vec<Arc<Scores>>, usize), EncodeError> {
        let keys: Vec<_> = texts.iter().map(|text| blake3::hash(text.as_bytes())).collect();
        let mut all: Vec<_> = keys.iter().map(|key| self.cache.get(key)).collect();
        let missing: Vec<usize> = (0..all.len()).filter(|index| all[*index].is_none()).collect();
        if !missing.is_empty() {
            let fresh =
                Box::pin(self.score(missing.iter().map(|index| texts[*index].to_string()).collect(), urgency, context))
                    .await?;
            for (index, scores) in missing.iter().zip(fresh) {
                self.cache.insert(keys[*index], all[*index].insert(Arc::new(scores)).clone());
            }
        }
        Ok((all.into_iter().flatten().collect(), missing.len()))
    }

    async fn score(
        &self,
        texts: Vec<String>,
        urgency: Urgency,
        context: &Arc<RequestContext>,
    ) -> Result<Vec<Scores>, EncodeError> {
        let scorer = self.scorer.clone();
        let encoder = self.encoder.clone();
        let opening = |text: &String| {
            (scorer.reads_openings() && exceeds(text, 2 * OPENING) && is_window(text))
                .then(|| head(text, OPENING).to_string())
        };
        let openings: Vec<Option<String>> = texts.iter().map(opening).collect();
        let inputs = texts.iter().chain(openings.iter().flatten()).map(|text| self.encoder.query(&excerpt(text)));
        let (vectors, were_made) = self.vectors_of(inputs.collect(), urgency, context).await?;
        context.trace.metrics.encoded.inc_by(were_made.into_iter().filter(|index| *index < texts.len()).count() as u64);
        if vectors.iter().any(|vector| vector.len() != scorer.dimensions()) {
            return Err(EncodeError::Failed(
                "the encoder's vectors differ in length from the stored ones. Use a new store".into(),
            ));
        }
        let scoring = self.encoder.compute(urgency, move || {
            let mut opening_vectors = vectors[texts.len()..].iter();
            let each = texts.iter().zip(&vectors).zip(&openings).map(|((text, vector), opening)| {
                let opening = opening.as_ref().and_then(|opening| Some(Encoded(opening, opening_vectors.next()?)));
                scorer.score(Encoded(text, vector), opening, &encoder)
            });
            each.collect()
        });
        scoring.await
    }

    /// Also returns the positions of those that were not remembered.
    async fn vectors_of(
        &self,
        inputs: Vec<String>,
        urgency: Urgency,
        context: &Arc<RequestContext>,
    ) -> Result<(Vec<Vector>, Vec<usize>), EncodeError> {
        let keys: Vec<_> = inputs.iter().map(|input| blake3::hash(input.as_bytes())).collect();
        let mut all: Vec<_> = keys.iter().map(|key| self.vectors.get(key)).collect();
        let (missing, unknown): (Vec<usize>, Vec<String>) =
            inputs.into_iter().enumerate().filter(|(index, _)| all[*index].is_none()).unzip();
        if !missing.is_empty() {
            for (index, vector) in missing.iter().zip(self.encoder.embed(unknown, urgency, context).await?) {
                self.vectors.insert(keys[*index], all[*index].insert(vector).clone());
            }
        }
        Ok((all.into_iter().flatten().collect(), missing))
    }
}
