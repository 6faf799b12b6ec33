//! Finds passages by meaning and by words together.

use futures::future::{try_join, try_join_all};
use indexmap::IndexMap;

use pointsman_base::error::Fault;
use pointsman_context::storage::{Key, Vector};
use pointsman_similarity::rounded;

use super::{Corpus, Passage};

/// How many rows each search contributes, at least.
const DEPTH: usize = 20;
/// In the fusion by rank, this is small, so that the best match of a rare word is not outvoted by middling ones.
const DAMPING: f32 = 2.0;

impl Corpus {
    /// The best passages over all of the wordings of one question.
    pub async fn search(&self, wordings: &[(String, Vector)], count: usize) -> Result<Vec<Passage>, Fault> {
        let Some(chunks) = self.chunks.as_ref().filter(|_| self.keys().len() > 0) else { return Ok(Vec::new()) };
        let depth = DEPTH.max(count).min(self.keys().len());
        let searches = wordings.iter().map(|(text, vector)| {
            try_join(
                self.live(depth, |limit| chunks.near(vector, limit)),
                self.live(depth, |limit| chunks.matching(text, limit)),
            )
        });
        let mut fused: IndexMap<Key, (f32, Option<f32>)> = IndexMap::new();
        for (near, matching) in try_join_all(searches.collect::<Vec<_>>()).await? {
            let by_meaning = near.into_iter().map(|(key, cosine)| (key, Some(cosine))).enumerate();
            for (rank, (key, cosine)) in matching.into_iter().map(|(key, _)| (key, None)).enumerate().chain(by_meaning)
            {
                let (weight, best) = fused.entry(key).or_default();
                *weight += 1.0 / (DAMPING + rank as f32);
                *best = best.iter().copied().chain(cosine).reduce(f32::max);
            }
        }
        fused.sort_by(|_, a, _, b| b.0.total_cmp(&a.0));

        Ok(fused.iter().take(count).filter_map(|(key, (_, cosine))| self.passage(key, cosine.map(rounded))).collect())
    }

    /// The table also holds old and other gateways' rows, so a search goes deeper until it has enough of these.
    async fn live<F>(&self, count: usize, search: impl Fn(usize) -> F) -> Result<IndexMap<Key, f32>, Fault>
    where
        F: Future<Output = Result<Vec<(Key, f32)>, Fault>>,
    {
        let mut limit = count + count / 2;
        loop {
            let found = search(limit).await?;
            let is_exhausted = found.len() < limit;
            let mut own: IndexMap<Key, f32> = found.into_iter().filter(|(key, _)| self.holds(key)).collect();
            if own.len() >= count || is_exhausted {
                own.truncate(count);
                return Ok(own);
            }
            limit *= 8;
        }
    }
}
