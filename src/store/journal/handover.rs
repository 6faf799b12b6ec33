//! The rows that a stopping process could not commit in time. It leaves them in the inbox, which waits for nobody.
//!
//! The commit that it gave up on may have landed, and readers of these tables would count a row twice. So only the rows
//! that the table lacks are moved into it.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
};

use arrow::{
    array::{ArrayRef, BooleanArray, Int64Array, RecordBatch},
    compute::filter_record_batch,
    row::{RowConverter, SortField},
};
use async_trait::async_trait;
use lance::Dataset;
use tokio::sync::Mutex;

use super::{Journal, Precondition, Scan};
use crate::{column, filters::is_among};

/// Columns that are never equal in rows of two different writes.
pub type Identity = &'static [&'static str];

impl Journal {
    /// For rows that no client waits for. Its readers read the table alone.
    pub fn with_handover(self, identity: Identity) -> Self {
        Self { identity: Some(identity), ..self.with_inbox() }
    }

    /// No write of these rows may still be going on in this process.
    pub async fn hand_over(&self, rows: &RecordBatch) -> lancedb::Result<()> {
        let inbox = self.inbox.as_ref().ok_or_else(|| self.failure("has no inbox"))?;
        Box::pin(inbox.put(rows)).await
    }

    /// False if another process got in the way, or if the precondition has ceased to hold.
    pub(super) async fn append_lacking(
        &self,
        notes: Vec<RecordBatch>,
        identity: Identity,
        precondition: &dyn Precondition,
    ) -> lancedb::Result<bool> {
        let mut search = Search { identity, times: times_of(&notes)?, searched: BTreeSet::new() };
        let mut known = search.in_new_files(&self.latest_or_new().await?).await?;
        let mut lacking = Vec::new();
        let mut added = HashSet::new();
        for rows in notes {
            let ids = ids_of(&rows, identity)?;
            let is_lacking: BooleanArray = ids.iter().map(|id| Some(!known.contains(id))).collect();
            lacking.push(filter_record_batch(&rows, &is_lacking)?);
            added.extend(ids.iter().filter(|id| !known.contains(*id)).cloned());
            // A note is left twice if the store's answer to the first was lost.
            known.extend(ids);
        }
        if added.is_empty() {
            return Ok(true);
        }
        self.append_if(lacking, &StillLacking { added, search: Mutex::new(search), precondition }).await
    }
}

type RowId = Box<[u8]>;

fn ids_of(rows: &RecordBatch, identity: Identity) -> lancedb::Result<Vec<RowId>> {
    let positions = identity.iter().map(|name| rows.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()?;
    let columns: Vec<ArrayRef> = positions.into_iter().map(|at| rows.column(at).clone()).collect();
    let converter = RowConverter::new(columns.iter().map(|it| SortField::new(it.data_type().clone())).collect())?;
    Ok(converter.convert_columns(&columns)?.iter().map(|row| row.data().into()).collect())
}

fn times_of(notes: &[RecordBatch]) -> lancedb::Result<Range<i64>> {
    let mut oldest = i64::MAX;
    let mut newest = i64::MIN;
    for rows in notes {
        for time in column::<Int64Array>(rows, "time_ms")?.values() {
            oldest = oldest.min(*time);
            newest = newest.max(*time);
        }
    }
    Ok(oldest..newest + 1)
}

/// It reads each file once, so that a large table does not slow each try at a commit.
struct Search {
    identity: Identity,
    times: Range<i64>,
    searched: BTreeSet<u64>,
}

impl Search {
    async fn in_new_files(&mut self, version: &Dataset) -> lancedb::Result<HashSet<RowId>> {
        let new: Vec<_> = version.fragments().iter().filter(|it| self.searched.insert(it.id)).cloned().collect();
        let mut found = HashSet::new();
        let scan = Scan { columns: self.identity, filter: Some(is_among(&self.times)), fragments: &new };
        Box::pin(scan.run(version, |rows| ids_of(rows, self.identity).map(|ids| found.extend(ids)))).await?;
        Ok(found)
    }
}

/// Another process may be moving the same notes.
struct StillLacking<'a> {
    added: HashSet<RowId>,
    search: Mutex<Search>,
    precondition: &'a dyn Precondition,
}

#[async_trait]
impl Precondition for StillLacking<'_> {
    async fn holds(&self, version: &Dataset) -> lancedb::Result<bool> {
        let found = self.search.lock().await.in_new_files(version).await?;
        Ok(found.is_disjoint(&self.added) && self.precondition.holds(version).await?)
    }
}
