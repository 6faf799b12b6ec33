//! The `examples` table: learned examples. They exist nowhere else, so each write is synced before it counts.

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use arrow::{
    array::{Int64Array, RecordBatch, RecordBatchIterator, StringArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use async_trait::async_trait;
use futures::TryStreamExt;
use lancedb::{
    Connection, Table,
    expr::{col, lit},
    query::ExecutableQuery,
    table::{AddDataMode, CompactionOptions, OptimizeAction},
};
use tokio::sync::Mutex;

use pointsman_base::error::Fault;
use pointsman_context::storage::{Author, ExampleTable, Learned};

use super::{
    Place, column, failed,
    filters::is_one_of,
    journal::Ground,
    open_or_create,
    origins::Origins,
    retry::{is_missing, retry_if_pruned},
    table_files::TableFiles,
    upkeep,
    versions::Versions,
};

pub(super) const TABLE: &str = "examples";
/// Other gateways may merge the same files meanwhile.
const MAX_REWRITES: usize = 10;

pub struct Examples {
    table: Table,
    versions: Versions,
    pub(super) origins: Origins,
    place: Place,
    /// The files that are known to be on disk. Holding it also keeps this process's writes from conflicting.
    synced: Mutex<HashSet<PathBuf>>,
}

fn schema() -> SchemaRef {
    let mut fields: Vec<Field> =
        ["id", "text", "route", "source"].map(|name| Field::new(name, DataType::Utf8, false)).into();
    fields.push(Field::new("created_ms", DataType::Int64, false));
    Arc::new(Schema::new(fields))
}

impl Examples {
    pub(super) async fn open(database: &Connection, ground: &Arc<Ground>) -> lancedb::Result<Self> {
        Ok(Self {
            table: open_or_create(database, TABLE, schema()).await?,
            versions: Versions::new(database, TABLE),
            origins: Origins::new(ground),
            place: ground.place.clone(),
            synced: Mutex::default(),
        })
    }

    async fn read(&self) -> lancedb::Result<Vec<Learned>> {
        in_batches(&self.table.query().execute().await?.try_collect::<Vec<_>>().await?)
    }

    /// Reads none of the table's own files, so it works on a damaged one.
    pub(super) async fn replace_all(&self, examples: &[Learned]) -> Result<(), Fault> {
        let rows: Vec<&Learned> = examples.iter().collect();
        self.durably(async { self.table.add(batch_of(&rows)?).mode(AddDataMode::Overwrite).execute().await })
            .await
            .map(drop)
    }

    /// Writes the files that had them again without them.
    pub(super) async fn erase(&self, ids: &[String]) -> lancedb::Result<()> {
        self.table.delete(&is_one_of("id", ids)).await?;
        for _ in 0..MAX_REWRITES {
            let latest = self.versions.latest().await?;
            if latest.is_none_or(|latest| latest.fragments().iter().all(|it| it.deletion_file.is_none())) {
                return Ok(());
            }
            let options = CompactionOptions { materialize_deletions_threshold: 0.0, ..Default::default() };
            match self.table.optimize(OptimizeAction::Compact { options, remap_options: None }).await {
                Ok(_) | Err(lancedb::Error::Lance { source: lance::Error::RetryableCommitConflict { .. } }) => {}
                Err(error) => return Err(error),
            }
        }
        Err(kept_changing())
    }

    /// For changes that were made through another handle.
    pub(super) async fn sync(&self) -> Result<(), Fault> {
        self.durably(async { Ok(()) }).await
    }

    /// Others may prune the version that a slow write began with. The write then fails, or lands as a version that has
    /// come and gone, where no reader would see it. Either way it is made again. `write` returns its version.
    async fn until_seen<F>(&self, write: impl Fn() -> F) -> lancedb::Result<()>
    where
        F: Future<Output = lancedb::Result<u64>>,
    {
        for attempt in 1..=MAX_REWRITES {
            match Box::pin(write()).await {
                Ok(version) if self.is_in_history(version).await? => return Ok(()),
                Err(error) if !is_missing(&error) || attempt == MAX_REWRITES => return Err(error),
                _ => self.table.checkout_latest().await?,
            }
        }
        Err(kept_changing())
    }

    /// It goes by the files' names, because a version may be pruned while it is being opened.
    async fn is_in_history(&self, own: u64) -> lancedb::Result<bool> {
        let files = TableFiles::list(&self.place, TABLE).await?;
        let versions: Vec<u64> = files.manifests().into_iter().map(|(version, _)| version).collect();
        Ok(versions.iter().all(|version| *version <= own) || versions.contains(&own.saturating_sub(1)))
    }

    async fn durably<T>(&self, write: impl Future<Output = lancedb::Result<T>>) -> Result<T, Fault> {
        let mut synced = self.synced.lock().await;
        let result = write.await.map_err(failed("write to"))?;
        if let Err(error) = upkeep::tidy(&self.table).await {
            tracing::warn!("{}", failed("tidy")(error));
        }
        // On object storage, a write that has returned is durable.
        if let Some(folder) = self.place.folder.as_ref().map(|store| store.join(format!("{TABLE}.lance"))) {
            let known = std::mem::take(&mut *synced);
            let syncing = tokio::task::spawn_blocking(move || sync(&folder, &known))
                .await
                .unwrap_or_else(|error| Err(error.into()));
            *synced = syncing.map_err(|error| Fault(format!("cannot sync the store to disk: {error}")))?;
        }
        Ok(result)
    }
}

#[async_trait]
impl ExampleTable for Examples {
    async fn version(&self) -> Result<u64, Fault> {
        let latest = self.versions.latest().await.map_err(failed("read"))?;
        Ok(latest.map_or(0, |version| version.manifest.version))
    }

    async fn count(&self) -> Result<usize, Fault> {
        self.table.count_rows(None).await.map_err(failed("read"))
    }

    async fn all(&self) -> Result<Vec<Learned>, Fault> {
        retry_if_pruned(|_| self.read()).await.map_err(failed("read"))
    }

    async fn put(&self, examples: &[Learned]) -> Result<(), Fault> {
        self.origins.add(examples).await?;
        let rows: Vec<&Learned> =
            examples.iter().map(|example| (&example.id, example)).collect::<BTreeMap<_, _>>().into_values().collect();
        let write = || async {
            let batch = batch_of(&rows);
            let mut merge = self.table.merge_insert(&["id"]);
            merge.when_not_matched_insert_all();
            if rows.iter().all(|row| row.source.is_a_person()) {
                merge.when_matched_update_all(None);
            }
            merge.execute(Box::new(RecordBatchIterator::new([batch], schema()))).await.map(|merged| merged.version)
        };
        self.durably(self.until_seen(write)).await
    }

    async fn delete(&self, ids: &[&str]) -> Result<usize, Fault> {
        let filter = col("id").in_list(ids.iter().map(|id| lit(*id)).collect(), false);
        let deleted = AtomicU64::new(0);
        let write = || async {
            let result = self.table.delete(&filter).await?;
            deleted.fetch_max(result.num_deleted_rows, Ordering::Relaxed);
            Ok(result.version)
        };
        self.durably(self.until_seen(write)).await?;
        Ok(deleted.into_inner() as usize)
    }
}

fn kept_changing() -> lancedb::Error {
    lancedb::Error::Runtime { message: format!("others keep changing `{TABLE}`. Try again") }
}

fn batch_of(rows: &[&Learned]) -> Result<RecordBatch, arrow::error::ArrowError> {
    let texts = |cell: fn(&Learned) -> &str| Arc::new(StringArray::from_iter_values(rows.iter().map(|row| cell(row))));
    let times = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.created_ms)));
    let [id, text, route] = [texts(|row| &row.id), texts(|row| &row.text), texts(|row| &row.route)];
    RecordBatch::try_new(schema(), vec![id, text, route, texts(|row| row.source.name()), times])
}

/// In the order of their ids.
pub(super) fn in_batches(batches: &[RecordBatch]) -> lancedb::Result<Vec<Learned>> {
    let mut all = BTreeMap::<String, Learned>::new();
    for batch in batches {
        for (row, created_ms) in column::<Int64Array>(batch, "created_ms")?.values().iter().copied().enumerate() {
            let cell = |name| column::<StringArray>(batch, name).map(|column| column.value(row).to_string());
            let source = Author::named(&cell("source")?).unwrap_or(Author::Person);
            let example = Learned {
                id: cell("id")?,
                text: cell("text")?,
                route: cell("route")?,
                source,
                created_ms,
                origin: None,
            };
            // Two processes that write one new id at once can both insert it.
            let outranks =
                |other: &Learned| (other.source, other.created_ms, &other.route) < (source, created_ms, &example.route);
            if all.get(&example.id).is_none_or(outranks) {
                all.insert(example.id.clone(), example);
            }
        }
    }
    Ok(all.into_values().collect())
}

/// LanceDB syncs nothing itself. Its files never change once they are written, so each is synced only once.
fn sync(folder: &Path, known: &HashSet<PathBuf>) -> io::Result<HashSet<PathBuf>> {
    let flush = |path: &Path| match File::open(path) {
        // Another process is tidying.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        file => file?.sync_all(),
    };
    let mut files = HashSet::new();
    for entry in walkdir::WalkDir::new(folder).contents_first(true).into_iter().flatten() {
        if !known.contains(entry.path()) {
            flush(entry.path())?;
        }
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    if known.is_empty() {
        // The table's and the store's own entries in the folders above.
        folder.ancestors().skip(1).take(2).try_for_each(flush)?;
    }
    Ok(files)
}
