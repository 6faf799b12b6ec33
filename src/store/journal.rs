//! A table that is only added to, often and by any number of gateways, and whose rows expire by their `time_ms`.
//!
//! It goes to Lance itself. LanceDB would plan a query for each write, and would rewrite a large file at each
//! compaction.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use arrow::{
    array::{Int64Array, RecordBatch, RecordBatchIterator, UInt64Array},
    datatypes::SchemaRef,
};
use futures::TryStreamExt;
use lance::{
    Dataset,
    dataset::{
        WriteParams,
        optimize::{CompactionOptions, CompactionPlan, CompactionPlanner, TaskData, compact_files_with_planner},
    },
};
use lance_table::format::Fragment;
use lancedb::{Connection, Table, expr::DfExpr};
use tokio::sync::Mutex;

use pointsman_base::clock::unix_time_ms;
use pointsman_context::storage::ALL_TIME;

use super::{
    cells::{Cells, each_row},
    column, open_if_present, open_or_create,
    retry::retry_if_pruned,
};

/// This many files of like size are merged into one, so a row is rewritten only a few times.
const MERGED_AT_ONCE: usize = 16;
const MAX_MERGED_ROWS: usize = 1 << 18;
/// Time for readers to leave an old version, and for the system to put its successor on disk.
const OLD_VERSIONS_LAST: chrono::Duration = chrono::Duration::seconds(60);
const BATCH_ROWS: usize = 32_768;
/// The same two for rows that hold whole requests.
const MAX_MERGED_BYTES: u64 = 4 << 20;
const BULKY_BATCH_ROWS: usize = 64;

pub struct Journal {
    database: Connection,
    name: &'static str,
    schema: SchemaRef,
    merging: Merging,
    table: Mutex<Option<Table>>,
}

impl Journal {
    pub fn new(database: &Connection, name: &'static str, schema: SchemaRef) -> Self {
        Self { database: database.clone(), name, schema, merging: Merging::ByRows, table: Mutex::default() }
    }

    /// For rows that are large, and that must leave the files once they are deleted.
    pub fn of_texts(self) -> Self {
        Self { merging: Merging::ByBytes, ..self }
    }

    /// The newest version. `None` until the first write.
    pub async fn latest(&self) -> lancedb::Result<Option<Dataset>> {
        // Taken out, so that after a failure the table is opened afresh.
        let known = self.table.lock().await.take();
        let table = if known.is_some() { known } else { open_if_present(&self.database, self.name).await? };
        let Some(versions) = table.as_ref().and_then(Table::dataset) else { return Ok(None) };
        let latest = Dataset::clone(&*versions.get().await?);
        *self.table.lock().await = table;
        Ok(Some(latest))
    }

    pub async fn append(&self, batch: RecordBatch) -> lancedb::Result<()> {
        let mut latest = self.latest().await?;
        if latest.is_none() {
            open_or_create(&self.database, self.name, self.schema.clone()).await?;
            latest = self.latest().await?;
        }
        let gone = || lancedb::Error::Runtime { message: format!("the table `{}` is gone", self.name) };
        let rows = RecordBatchIterator::new([Ok(batch)], self.schema.clone());
        let params = WriteParams { skip_auto_cleanup: true, ..Default::default() };
        Ok(Box::pin(latest.ok_or_else(gone)?.append(rows, Some(params))).await?)
    }

    /// Merges small files, and removes old versions.
    pub async fn tidy(&self) -> lancedb::Result<()> {
        let Some(mut latest) = self.latest().await? else { return Ok(()) };
        self.merging.apply_to(&mut latest).await?;
        latest.cleanup_old_versions(OLD_VERSIONS_LAST, Some(false), Some(false)).await?;
        Ok(())
    }

    pub async fn prune(&self, keep: Duration) -> lancedb::Result<()> {
        self.delete_where(format!("time_ms < {}", unix_time_ms() - keep.as_millis() as i64)).await
    }

    pub async fn delete_where(&self, expired: String) -> lancedb::Result<()> {
        let Some(mut latest) = self.latest().await? else { return Ok(()) };
        if Box::pin(latest.count_rows(Some(expired.clone()))).await? > 0 {
            Box::pin(latest.delete(&expired)).await?;
        }
        Ok(())
    }

    /// The rows that pass the filter, all in memory.
    pub async fn find<T>(
        &self,
        columns: &[&str],
        filter: DfExpr,
        read: impl Fn(Cells) -> lancedb::Result<T>,
    ) -> lancedb::Result<Vec<T>> {
        let finding = || async {
            let mut rows = Vec::new();
            if let Some(latest) = self.latest().await? {
                let scan = Scan { columns, filter: Some(filter.clone()), fragments: latest.fragments() };
                let take = |batch: &RecordBatch| each_row(batch).try_for_each(|it| read(it).map(|row| rows.push(row)));
                scan.run(&latest, take).await?;
            }
            Ok(rows)
        };
        retry_if_pruned(|_| finding()).await
    }
}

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

/// Those of `fragments` that have a row whose `time_ms` is among `times`.
pub async fn within(dataset: &Dataset, fragments: &[Fragment], times: &Range<i64>) -> lancedb::Result<Vec<Fragment>> {
    if *times == ALL_TIME {
        return Ok(fragments.into());
    }
    let scan = Scan { columns: &["time_ms", "_rowaddr"], filter: None, fragments };
    let mut found = BTreeSet::new();
    let scanning = scan.run(dataset, |batch| {
        let all = column::<Int64Array>(batch, "time_ms")?;
        let addresses = column::<UInt64Array>(batch, "_rowaddr")?;
        let wanted = all.values().iter().zip(addresses.values()).filter(|(time, _)| times.contains(time));
        // A row's address begins with its fragment's id.
        let mut ids: Vec<u64> = wanted.map(|(_, address)| address >> 32).collect();
        ids.dedup();
        found.extend(ids);
        Ok(())
    });
    scanning.await?;
    Ok(fragments.iter().filter(|fragment| found.contains(&fragment.id)).cloned().collect())
}

pub fn rows_in(fragment: &Fragment) -> usize {
    fragment.physical_rows.unwrap_or(0)
}

/// Which files are written again.
#[derive(Clone, Copy, PartialEq)]
pub enum Merging {
    ByRows,
    /// And each that has deleted rows.
    ByBytes,
    OnlyDeleted,
}

impl Merging {
    pub async fn apply_to(self, latest: &mut Dataset) -> lancedb::Result<()> {
        // Of two gateways that merge the same files, one loses.
        match Box::pin(compact_files_with_planner(latest, None, &self)).await {
            Ok(_) | Err(lance::Error::RetryableCommitConflict { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// `None` for a file that is large enough.
    fn size_of(self, fragment: &Fragment) -> Option<u64> {
        let bytes = || fragment.files.iter().filter_map(|file| file.file_size_bytes.get()).map(u64::from).sum();
        match self {
            Self::ByRows => Some(rows_in(fragment) as u64).filter(|rows| *rows < MAX_MERGED_ROWS as u64),
            Self::ByBytes => Some(bytes()).filter(|bytes| *bytes < MAX_MERGED_BYTES),
            Self::OnlyDeleted => None,
        }
    }
}

#[async_trait::async_trait]
impl CompactionPlanner for Merging {
    async fn plan(&self, dataset: &Dataset) -> lance::Result<CompactionPlan> {
        let mut tiers = BTreeMap::<u32, Vec<Fragment>>::new();
        let mut tasks = Vec::new();
        for fragment in dataset.fragments().iter() {
            if *self != Self::ByRows && fragment.deletion_file.is_some() {
                tasks.push(vec![fragment.clone()]);
            } else if let Some(size) = self.size_of(fragment) {
                tiers.entry(size.max(1).ilog(MERGED_AT_ONCE as u64)).or_default().push(fragment.clone());
            }
        }
        tasks.extend(tiers.into_values().filter(|fragments| fragments.len() >= MERGED_AT_ONCE));
        let batch_size = (*self != Self::ByRows).then_some(BULKY_BATCH_ROWS);
        Ok(CompactionPlan {
            tasks: tasks.into_iter().map(|fragments| TaskData { fragments }).collect(),
            read_version: dataset.manifest.version,
            options: CompactionOptions {
                num_threads: Some(1),
                io_buffer_size: Some(32 << 20),
                batch_size,
                ..Default::default()
            },
        })
    }
}
