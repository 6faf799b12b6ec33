//! Mends tables that a power cut or a bad copy has damaged. LanceDB syncs nothing, so any new file may be empty.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use arrow::array::RecordBatch;
use futures::{FutureExt, TryStreamExt};
use lance::{
    Dataset,
    dataset::{
        CommitBuilder,
        builder::DatasetBuilder,
        transaction::{Operation, Transaction},
    },
    io::ObjectStore,
};
use lance_table::io::commit::ManifestNamingScheme;
use lancedb::{Connection, query::ExecutableQuery};
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};

use super::{Settings, journal::rows_in, now_ms};

/// A table's files, reached without trusting its manifests.
pub struct TableFiles {
    name: String,
    uri: String,
    settings: Settings,
    store: Arc<ObjectStore>,
    root: Path,
    files: Vec<ObjectMeta>,
}

/// What could be read of a damaged table.
pub struct Salvage {
    /// The newest first.
    pub batches: Vec<RecordBatch>,
    /// The newest version whose manifest can be read.
    pub version: u64,
}

/// The version of a journal to go on from.
pub struct SoundVersion {
    pub dataset: Dataset,
    /// The ids of its damaged fragments.
    pub cut_short: Vec<u64>,
    pub is_latest: bool,
}

impl TableFiles {
    /// Fails if the store cannot be reached, which must never be taken for damage.
    pub async fn list(settings: &Settings, name: &str) -> lancedb::Result<Self> {
        let (store, root) = settings.object_store().await?;
        let files = store.inner.list(Some(&root.clone().join(format!("{name}.lance")))).try_collect().await?;
        let uri = format!("{}/{name}.lance", settings.uri.trim_end_matches('/'));
        Ok(Self { name: name.into(), uri, settings: settings.clone(), store, root, files })
    }

    pub fn has_rows(&self) -> bool {
        self.files.iter().any(|file| {
            file.location.parts().any(|part| part.as_ref() == "data") && file.location.extension() == Some("lance")
        })
    }

    /// Each manifest with its version, the newest first.
    fn manifests(&self) -> Vec<(u64, &Path)> {
        let versioned =
            self.files.iter().filter(|file| file.location.extension() == Some("manifest")).filter_map(|file| {
                let name = file.location.filename()?;
                Some((ManifestNamingScheme::detect_scheme(name)?.parse_version(name)?, &file.location))
            });
        versioned.collect::<BTreeSet<_>>().into_iter().rev().collect()
    }

    /// Whether the table's newest version cannot be read whole, although each of its files can be fetched.
    pub async fn is_damaged(&self, database: &Connection) -> lancedb::Result<bool> {
        let reading = || async {
            let table = database.open_table(&self.name).execute().await?;
            table.query().execute().await?.try_for_each(async |_| Ok(())).await
        };
        // Twice, because another process may have pruned the version that was being read.
        if (self.manifests().is_empty() && !self.has_rows())
            || survived(reading()).await.is_some()
            || survived(reading()).await.is_some()
        {
            return Ok(false);
        }
        self.check_access().await.map(|()| true)
    }

    pub async fn check_access(&self) -> lancedb::Result<()> {
        for file in self.files.iter().filter(|file| file.size > 0) {
            match self.store.inner.get_range(&file.location, 0..1).await {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub async fn delete(&self) -> lancedb::Result<()> {
        self.delete_where(|_| true).await
    }

    /// The data files that this version does not name.
    pub fn unused_by(&self, version: &Dataset) -> impl Iterator<Item = &ObjectMeta> {
        let (folder, files) = (version.data_dir(), version.fragments().iter().flat_map(|fragment| &fragment.files));
        let used: BTreeSet<Path> = files.map(|file| folder.clone().join(file.path.as_str())).collect();
        self.files.iter().filter(move |file| file.location.prefix_matches(&folder) && !used.contains(&file.location))
    }

    pub async fn delete_where(&self, is_doomed: impl Fn(&Path) -> bool) -> lancedb::Result<()> {
        let doomed: Vec<&Path> = self.files.iter().map(|file| &file.location).filter(|path| is_doomed(path)).collect();
        for path in doomed {
            match self.store.inner.delete(path).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Copies every file to a new folder of the store, and returns its name.
    pub async fn keep_copy(&self) -> lancedb::Result<String> {
        let folder = format!("{}.damaged-{}", self.name, now_ms());
        for file in &self.files {
            let inner = file.location.parts().skip(self.root.parts().count() + 1);
            let copy = inner.fold(self.root.clone().join(folder.as_str()), Path::join);
            self.store.inner.put(&copy, self.store.inner.get(&file.location).await?.bytes().await?.into()).await?;
        }
        Ok(folder)
    }

    /// Removes the manifests after `version`, so that it is the one that opens.
    pub async fn go_back_to(&self, version: u64) -> lancedb::Result<()> {
        let later: Vec<&Path> =
            self.manifests().into_iter().filter(|(own, _)| *own > version).map(|(_, path)| path).collect();
        self.delete_where(|path| later.contains(&path) || path.filename().is_some_and(|name| name.contains("hint")))
            .await
    }

    async fn open(&self, version: u64) -> Option<Dataset> {
        let opening = DatasetBuilder::from_uri(&self.uri).with_storage_options(self.settings.options());
        survived(opening.with_version(version).load()).await
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn has_versions_of(&self, other: &Self) -> bool {
        self.manifests() == other.manifests()
    }

    /// The one with the most rows in sound files. That is an older one if a merge of many rows was cut short.
    pub async fn soundest_version(&self) -> lancedb::Result<Option<SoundVersion>> {
        let mut best = None::<(usize, SoundVersion)>;
        for (position, (version, _)) in self.manifests().into_iter().enumerate() {
            // Twice, because a request that fails once is no damage.
            let opened = self.open(version).await;
            let Some(dataset) = (if opened.is_some() { opened } else { self.open(version).await }) else { continue };
            let cut_short = self.cut_short(&dataset).await?;
            let sound = dataset.fragments().iter().filter(|fragment| !cut_short.contains(&fragment.id));
            let (rows, is_whole) = (sound.map(rows_in).sum(), cut_short.is_empty());
            if best.as_ref().is_none_or(|(most, _)| rows > *most) {
                best = Some((rows, SoundVersion { dataset, cut_short, is_latest: position == 0 }));
            }
            if is_whole {
                break;
            }
        }
        Ok(best.map(|(_, soundest)| soundest))
    }

    /// The fragments with a file that is missing, or not of the size that the manifest gives.
    async fn cut_short(&self, dataset: &Dataset) -> lancedb::Result<Vec<u64>> {
        let listed: HashMap<_, _> = self.files.iter().map(|file| (&file.location, file.size)).collect();
        let mut damaged = Vec::new();
        for fragment in dataset.fragments().iter() {
            for file in &fragment.files {
                let path = dataset.data_dir().join(file.path.as_str());
                // It may have been written while the files were listed.
                let size = match listed.get(&path) {
                    Some(size) => *size,
                    None => match self.store.inner.head(&path).await {
                        Err(object_store::Error::NotFound { .. }) => 0,
                        found => found?.size,
                    },
                };
                if size == 0 || file.file_size_bytes.get().is_some_and(|expected| expected.get() != size) {
                    damaged.push(fragment.id);
                }
            }
        }
        Ok(damaged)
    }

    /// The sound files of the newest readable version, and the newest whole version if that is another. `None` if no
    /// manifest can be read.
    pub async fn salvage(&self) -> Option<Salvage> {
        let mut salvage = None::<Salvage>;
        for (version, _) in self.manifests() {
            let Some(dataset) = self.open(version).await else { continue };
            let (batches, is_whole) = sound_batches(&dataset).await;
            match &mut salvage {
                None => salvage = Some(Salvage { batches, version }),
                Some(newest) if is_whole => newest.batches.extend(batches),
                Some(_) => {}
            }
            if is_whole {
                break;
            }
        }
        salvage
    }
}

pub async fn drop_fragments(dataset: Dataset, ids: Vec<u64>) -> lancedb::Result<()> {
    let deletion =
        Operation::Delete { updated_fragments: Vec::new(), deleted_fragment_ids: ids, predicate: String::new() };
    let transaction = Transaction::new(dataset.manifest.version, deletion, None);
    Box::pin(CommitBuilder::new(Arc::new(dataset)).execute(transaction)).await?;
    Ok(())
}

async fn sound_batches(dataset: &Dataset) -> (Vec<RecordBatch>, bool) {
    let (mut batches, mut is_whole) = (Vec::new(), true);
    for fragment in dataset.get_fragments() {
        let read = survived(async { fragment.scan().try_into_batch().await }).await;
        is_whole &= read.is_some();
        batches.extend(read);
    }
    (batches, is_whole)
}

/// Lance's decoders panic on some kinds of damage.
pub async fn survived<T, E>(work: impl Future<Output = Result<T, E>>) -> Option<T> {
    Box::pin(std::panic::AssertUnwindSafe(work).catch_unwind()).await.ok()?.ok()
}
