//! Writes a journal's files, and commits them.

use std::{sync::Arc, time::SystemTime};

use arrow::{array::RecordBatch, datatypes::Schema};
use async_trait::async_trait;
use futures::stream;
use lance::{
    Dataset,
    dataset::{
        CommitBuilder, InsertBuilder, NewColumnTransform, WriteMode, WriteParams,
        transaction::{Operation, Transaction},
    },
};
use lance_table::format::Fragment;
use lancedb::arrow::{SendableRecordBatchStream, SendableRecordBatchStreamExt, SimpleRecordBatchStream};
use object_store::path::Path;

use super::{Journal, sweeping::OLD_VERSIONS_LAST};
use crate::{health::is_disk_full, opening::only_version};

/// Other gateways may keep taking the next version.
const MAX_COMMITS: usize = 20;

/// Rows may have fewer columns than the table. They have more only in a command, which does not migrate the table.
pub fn fitted_to(table: &Dataset, batches: &[RecordBatch]) -> lancedb::Result<SendableRecordBatchStream> {
    let width = table.schema().fields.len();
    let fitted = |batch: &RecordBatch| batch.project(&Vec::from_iter(0..width.min(batch.num_columns())));
    let batches = batches.iter().map(fitted).collect::<Result<Vec<_>, _>>()?;
    let schema = batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema);
    Ok(Box::pin(SimpleRecordBatchStream::new(stream::iter(batches.into_iter().map(Ok)), schema)))
}

pub fn rows_in(fragment: &Fragment) -> usize {
    fragment.physical_rows.unwrap_or(0)
}

pub fn bytes_in(fragment: &Fragment) -> u64 {
    fragment.files.iter().filter_map(|file| file.file_size_bytes.get()).map(u64::from).sum()
}

pub fn paths_of(version: &Dataset, fragments: &[Fragment]) -> Vec<Path> {
    let files = fragments.iter().flat_map(|fragment| &fragment.files);
    files.map(|file| version.data_dir().join(file.path.as_str())).collect()
}

/// Each part is at most `most` in size, or is a single item.
pub fn in_parts<T>(items: &[T], most: u64, size: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let mut total = items.first().map_or(0, &size);
    let belongs = |_: &T, next: &T| {
        let fits = total + size(next) <= most;
        total = size(next) + if fits { total } else { 0 };
        fits
    };
    items.chunk_by(belongs).collect()
}

/// What must be true of the version that rows are appended to.
#[async_trait]
pub trait Precondition: Sync {
    async fn holds(&self, version: &Dataset) -> lancedb::Result<bool>;
}

impl Journal {
    /// Appends rows that another process may be appending too. False if the precondition has ceased to hold.
    pub async fn append_if(&self, batches: Vec<RecordBatch>, precondition: &dyn Precondition) -> lancedb::Result<bool> {
        let base = self.latest_or_new().await?;
        let fragments = self.write_files(&base, fitted_to(&base, &batches)?).await?;
        let paths = paths_of(&base, &fragments);
        // The rows' other copy is about to be removed.
        self.ground.place.sync(&paths).await?;
        for _ in 0..MAX_COMMITS {
            let latest = self.latest_or_new().await?;
            if !precondition.holds(&latest).await? {
                break;
            }
            let next = Some(latest.manifest.version + 1);
            if let Some(committed) =
                self.commit(latest, Operation::Append { fragments: fragments.clone() }, next).await?
            {
                return self.sync_version(&committed).await.map(|()| true);
            }
        }
        self.ground.place.remove(paths).await.map(|()| false)
    }

    /// Adds this program's columns that the table lacks. They are null in all its rows, so no file is written again.
    pub async fn add_lacking_columns(&self) -> lancedb::Result<()> {
        for _ in 0..MAX_COMMITS {
            let Some(mut latest) = self.latest().await? else { return Ok(()) };
            let lacking = self.schema.fields().iter().filter(|field| latest.schema().field(field.name()).is_none());
            let lacking = Schema::new(lacking.cloned().collect::<Vec<_>>());
            if lacking.fields().is_empty() {
                return Ok(());
            }
            match Box::pin(latest.add_columns(NewColumnTransform::AllNulls(lacking.into()), None, None)).await {
                Ok(()) => return self.sync_version(&latest).await,
                Err(lance::Error::RetryableCommitConflict { .. } | lance::Error::IncompatibleTransaction { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(self.failure("keeps being changed by others"))
    }

    /// No version names the files yet.
    pub(super) async fn write_files(
        &self,
        base: &Dataset,
        rows: SendableRecordBatchStream,
    ) -> lancedb::Result<Vec<Fragment>> {
        let params = WriteParams { mode: WriteMode::Append, ..Default::default() };
        let insertion = InsertBuilder::new(Arc::new(base.clone())).with_params(&params);
        match Box::pin(insertion.execute_uncommitted_stream(rows.into_df_stream())).await?.operation {
            Operation::Append { fragments } => Ok(fragments),
            _ => Err(self.failure("is gone")),
        }
    }

    /// `None` if another process has changed the same files first, or has taken the `only` version that will do.
    pub(super) async fn commit(
        &self,
        base: Dataset,
        operation: Operation,
        only: Option<u64>,
    ) -> lancedb::Result<Option<Dataset>> {
        let new_files = match &operation {
            Operation::Append { fragments } | Operation::Update { new_fragments: fragments, .. } => {
                paths_of(&base, fragments)
            }
            _ => Vec::new(),
        };
        let may_lose = only.is_some() || !matches!(operation, Operation::Append { .. });
        let transaction = Transaction::new(base.manifest.version, operation, None);
        let mut commit = CommitBuilder::new(Arc::new(base)).with_skip_auto_cleanup(true);
        if let Some(version) = only {
            commit = commit.with_commit_handler(only_version(&self.ground.place.uri, version).await?);
        }
        let started = SystemTime::now();
        match Box::pin(commit.execute(transaction)).await {
            // It may have landed as a version that has come and gone, where no reader would see it.
            Ok(_) if started.elapsed().is_ok_and(|took| took > OLD_VERSIONS_LAST / 2) => {
                Err(self.failure("took too long to be written to"))
            }
            // The handle would go on with that handler.
            Ok(committed) if only.is_some() => Ok(Some(committed)),
            Ok(committed) => {
                self.versions.note_commit(committed.clone());
                Ok(Some(committed))
            }
            Err(lance::Error::RetryableCommitConflict { .. } | lance::Error::DatasetAlreadyExists { .. })
                if may_lose =>
            {
                Ok(None)
            }
            // After any other failure the commit may have landed, so its files are left to the sweep.
            Err(error) if is_disk_full(&error) => self.ground.place.remove(new_files).await.and(Err(error.into())),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn sync_version(&self, version: &Dataset) -> lancedb::Result<()> {
        self.ground.place.sync(std::slice::from_ref(&version.manifest_location().path)).await
    }
}
