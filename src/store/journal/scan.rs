//! Reads a journal's files, and remembers what was worked out from each.

use std::{
    collections::{BTreeSet, HashMap},
    hash::BuildHasher,
    ops::Range,
    sync::Arc,
};

use arrow::array::{Int64Array, RecordBatch, UInt64Array};
use foldhash::quality::FixedState;
use futures::TryStreamExt;
use lance::Dataset;
use lance_table::format::Fragment;
use lancedb::expr::DfExpr;
use tokio::sync::Mutex;

use pointsman_context::storage::ALL_TIME;

use crate::column;

const BATCH_ROWS: usize = 32_768;

/// What to read of one version.
pub struct Scan<'a> {
    pub columns: &'a [&'a str],
    /// For a few rows among many. To keep most rows, reading them all is several times as fast.
    pub filter: Option<DfExpr>,
    pub fragments: &'a [Fragment],
}

impl Scan<'_> {
    /// Memory stays flat, however many rows there are.
    pub async fn run(
        self,
        dataset: &Dataset,
        mut visit: impl FnMut(&RecordBatch) -> lancedb::Result<()>,
    ) -> lancedb::Result<()> {
        if self.fragments.is_empty() {
            return Ok(());
        }
        let mut scanner = dataset.scan();
        scanner.project(self.columns)?.with_fragments(self.fragments.into());
        if let Some(filter) = self.filter {
            scanner.filter_expr(filter);
        }
        scanner.batch_size(BATCH_ROWS).batch_readahead(4).fragment_readahead(2).io_buffer_size(32 << 20);
        let mut batches = Box::pin(scanner.try_into_stream()).await?;
        while let Some(batch) = batches.try_next().await? {
            visit(&batch)?;
        }
        Ok(())
    }
}

/// Commands do not migrate a store, so they may meet a table that lacks the latest columns.
pub fn present_in<'a>(table: &Dataset, columns: &[&'a str]) -> Vec<&'a str> {
    columns.iter().copied().filter(|name| name.starts_with("_row") || table.schema().field(name).is_some()).collect()
}

/// A row's address begins with its fragment's id, and ends with its position there.
pub fn fragment_of(address: u64) -> u64 {
    address >> 32
}

/// Divides a batch that has `_rowaddr` by its rows' fragments.
pub fn by_fragment(batch: &RecordBatch) -> lancedb::Result<Vec<(u64, RecordBatch)>> {
    let addresses = column::<UInt64Array>(batch, "_rowaddr")?.values();
    let mut start = 0;
    let parts = addresses.chunk_by(|a, b| fragment_of(*a) == fragment_of(*b)).map(|own| {
        start += own.len();
        (fragment_of(own[0]), batch.slice(start - own.len(), own.len()))
    });
    Ok(parts.collect())
}

/// Those of `fragments` that have a row whose `time_ms` is among `times`.
pub async fn within(dataset: &Dataset, fragments: &[Fragment], times: &Range<i64>) -> lancedb::Result<Vec<Fragment>> {
    if *times == ALL_TIME {
        return Ok(fragments.into());
    }
    let scan = Scan { columns: &["time_ms", "_rowaddr"], filter: None, fragments };
    let mut found = BTreeSet::new();
    let scanning = scan.run(dataset, |batch| {
        for (id, rows) in by_fragment(batch)? {
            if column::<Int64Array>(&rows, "time_ms")?.values().iter().any(|time| times.contains(time)) {
                found.insert(id);
            }
        }
        Ok(())
    });
    scanning.await?;
    Ok(fragments.iter().filter(|fragment| found.contains(&fragment.id)).cloned().collect())
}

/// What is worked out from some columns of a file.
pub trait Summary: Send + Sync + Sized {
    const COLUMNS: &[&str];

    fn begin(fragment: &Fragment) -> lancedb::Result<Self>;

    /// The rows have `_rowaddr` too.
    fn add(&mut self, rows: &RecordBatch) -> lancedb::Result<()>;

    fn finish(self) -> Self {
        self
    }
}

/// Files never change, so each is read only once, or again when rows of it have been marked as removed.
pub struct PerFile<T>(Mutex<HashMap<FileKey, Arc<T>>>);

impl<T> Default for PerFile<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Summary> PerFile<T> {
    /// One for each of `fragments`, which are of this version.
    pub async fn of(&self, version: &Dataset, fragments: &[Fragment]) -> lancedb::Result<Vec<Arc<T>>> {
        let mut known = self.0.lock().await;
        let in_use: BTreeSet<FileKey> = version.fragments().iter().map(key_of).collect();
        known.retain(|key, _| in_use.contains(key));
        let unread: Vec<Fragment> = fragments.iter().filter(|it| !known.contains_key(&key_of(it))).cloned().collect();
        let mut read = HashMap::new();
        for fragment in &unread {
            read.insert(fragment.id, T::begin(fragment)?);
        }
        let columns = [T::COLUMNS, &["_rowaddr"]].concat();
        let scanning = Scan { columns: &columns, filter: None, fragments: &unread }.run(version, |batch| {
            for (id, rows) in by_fragment(batch)? {
                read.get_mut(&id).map_or(Ok(()), |summary| summary.add(&rows))?;
            }
            Ok(())
        });
        Box::pin(scanning).await?;
        for fragment in &unread {
            known.extend(read.remove(&fragment.id).map(|it| (key_of(fragment), Arc::new(it.finish()))));
        }
        Ok(fragments.iter().filter_map(|fragment| known.get(&key_of(fragment)).cloned()).collect())
    }
}

/// A hash of the file's name and of the id of its marks.
type FileKey = u64;

fn key_of(fragment: &Fragment) -> FileKey {
    let name = fragment.files.first().map(|file| &file.path);
    FixedState::default().hash_one((name, fragment.deletion_file.as_ref().map(|marks| marks.id)))
}

/// The times of a file's oldest and newest row.
pub struct Span {
    pub oldest: i64,
    pub newest: i64,
}

impl Summary for Span {
    const COLUMNS: &[&str] = &["time_ms"];

    fn begin(_: &Fragment) -> lancedb::Result<Self> {
        Ok(Self { oldest: i64::MAX, newest: i64::MIN })
    }

    fn add(&mut self, rows: &RecordBatch) -> lancedb::Result<()> {
        for time in column::<Int64Array>(rows, "time_ms")?.values() {
            self.oldest = self.oldest.min(*time);
            self.newest = self.newest.max(*time);
        }
        Ok(())
    }
}
