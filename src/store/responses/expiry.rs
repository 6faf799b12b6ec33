//! Removes the responses that do not stay.
//!
//! Another gateway may be answering a later turn of one of them just then. Each side writes first and looks afterwards,
//! so one of them sees the other: that gateway stores its turn whole, or this one puts the earlier turns back.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use lance::dataset::ProjectionRequest;
use parking_lot::Mutex;

use pointsman_context::storage::Retention;

use super::{
    Responses,
    eviction::judge,
    index::{Entry, View},
};
use crate::journal::{Doomed, Expiry};

const PUT_BACK_AT_ONCE: usize = 256;

pub struct ResponseExpiry<'a> {
    responses: &'a Responses,
    /// What the verdict was made on.
    judged: Mutex<Arc<View>>,
}

impl<'a> ResponseExpiry<'a> {
    pub fn new(responses: &'a Responses) -> Self {
        Self { responses, judged: Mutex::default() }
    }
}

#[async_trait]
impl Expiry for ResponseExpiry<'_> {
    async fn doomed(&self, limits: Option<Retention>) -> lancedb::Result<Option<Doomed>> {
        let view = self.responses.look().await?;
        let (Some(limits), Some(version)) = (limits, &view.version) else { return Ok(None) };
        let verdict = judge(&view, limits);
        let mut doomed = Doomed::none_of(version.clone());
        let mut search = view.search();
        for segment in view.segments.iter().filter(|segment| segment.note.is_none()) {
            let gone = segment.entries.iter().filter(|entry| !verdict.staying.contains(&entry.head.serial));
            gone.for_each(|entry| doomed.add(entry.address));
            // A deletion outlasts its response, which would otherwise be found again for a moment.
            let done = segment.deletions.iter().filter(|(serial, _)| search.find(*serial).is_none());
            done.for_each(|(_, address)| doomed.add(*address));
        }
        doomed.early = verdict.early;
        *self.responses.shares.lock() = (verdict.sizes, limits.size);
        *self.judged.lock() = view;
        Ok(Some(doomed))
    }

    async fn before_files_go(&self) -> lancedb::Result<()> {
        let judged = self.judged.lock().clone();
        let Some(version) = &judged.version else { return Ok(()) };
        let now = self.responses.look().await?;
        for addresses in missed(&judged, &now).chunks(PUT_BACK_AT_ONCE) {
            let all_columns = ProjectionRequest::from_schema(version.schema().clone());
            // An earlier step may have removed their files, and then their later turn was stored whole.
            let Ok(rows) = Box::pin(version.take_rows(addresses, all_columns)).await else { continue };
            self.responses.journal.append_to_table(vec![rows]).await?;
        }
        Ok(())
    }
}

/// The old addresses of the turns that have gone since `before`, and that a turn which has come since then needs.
fn missed(before: &View, now: &View) -> Vec<u64> {
    let known: HashSet<_> = before.segments.iter().map(Arc::as_ptr).collect();
    let entries = now.segments.iter().filter(|it| !known.contains(&Arc::as_ptr(it))).flat_map(|it| &it.entries);
    let mut in_before = before.search();
    let new: Vec<&Entry> = entries.filter(|entry| in_before.find(entry.head.serial).is_none()).collect();
    let mut in_now = now.search();
    let mut visited = HashSet::new();
    let mut addresses = Vec::new();
    for entry in new {
        let mut next = entry.head.parent;
        while let Some(parent) = next.filter(|parent| visited.insert(parent.serial)) {
            let Some((segment, old)) = in_before.find(parent.serial) else { break };
            if segment.note.is_none() && in_now.find(parent.serial).is_none() {
                addresses.push(old.address);
            }
            next = old.head.parent;
        }
    }
    addresses
}
