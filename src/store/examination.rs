//! Proves that a table is damaged, or fails to. LanceDB syncs nothing, so after a power cut any new file may be empty.
//!
//! A read of the store can fail for the network, the disk or a permission, and Lance's errors do not tell those from
//! damage. So files are first fetched whole, where any failure is an error. They are then decoded from memory, where
//! only their bytes can be at fault.

use std::{collections::HashMap, sync::Arc};

use arrow::array::RecordBatch;
use futures::{FutureExt, TryStreamExt};
use lance::{Dataset, dataset::builder::DatasetBuilder, io::ObjectStore};
use lance_table::format::Fragment;
use object_store::{ObjectStoreExt, path::Path};

use super::{Chunks, journal::rows_in, table_files::TableFiles};

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Each file is there, with the size that the manifest gives.
    Sizes,
    /// And its rows can be decoded.
    Rows,
}

/// A version whose manifest can be decoded.
pub struct Version {
    pub number: u64,
    pub sound: Vec<Fragment>,
    /// The ids of the other fragments.
    pub damaged: Vec<u64>,
}

/// What could be read of a damaged table.
pub struct Salvage {
    /// The newest first.
    pub batches: Vec<RecordBatch>,
    /// The newest version whose manifest can be decoded.
    pub version: u64,
}

pub struct Examination<'a> {
    files: &'a TableFiles,
    depth: Depth,
    sizes: HashMap<&'a Path, u64>,
    /// Whether the fragment with these files can be decoded. Most fragments are in many versions.
    verdicts: HashMap<Vec<(Path, Option<u64>)>, bool>,
    memory: Memory,
}

/// A folder of this process's memory, which Lance can open as a store.
struct Memory {
    uri: String,
    store: Arc<ObjectStore>,
    root: Path,
}

impl Drop for Memory {
    fn drop(&mut self) {
        let store = self.store.clone();
        let root = self.root.clone();
        tokio::spawn(async move { store.remove_dir_all(root).await });
    }
}

impl<'a> Examination<'a> {
    pub async fn of(files: &'a TableFiles, depth: Depth) -> lancedb::Result<Self> {
        let uri = format!("shared-memory://examination/{:x}", fastrand::u64(..));
        let (store, root) = ObjectStore::from_uri(&uri).await?;
        let sizes = files.files.iter().map(|file| (&file.location, file.size)).collect();
        Ok(Self { files, depth, sizes, verdicts: HashMap::new(), memory: Memory { uri, store, root } })
    }

    /// Whether the table's newest version is not whole.
    pub async fn finds_damage(&mut self) -> lancedb::Result<bool> {
        let Some((number, manifest)) = self.files.manifests().into_iter().next() else {
            return Ok(self.files.has_rows());
        };
        Ok(self.version(number, manifest).await?.is_none_or(|version| !version.damaged.is_empty()))
    }

    /// The one with the most rows in sound files. That is an older one if a merge of many rows was cut short.
    pub async fn soundest_version(&mut self) -> lancedb::Result<Option<Version>> {
        let rows = |version: &Version| version.sound.iter().map(rows_in).sum::<usize>();
        let mut best = None::<Version>;
        for (number, manifest) in self.files.manifests() {
            let Some(version) = self.version(number, manifest).await? else { continue };
            let is_whole = version.damaged.is_empty();
            if best.as_ref().is_none_or(|best| rows(&version) > rows(best)) {
                best = Some(version);
            }
            if is_whole {
                break;
            }
        }
        Ok(best)
    }

    /// The sound rows of the newest version that can be opened, and the newest whole version if that is another. `None`
    /// if no version can be opened.
    pub async fn salvage(&self) -> lancedb::Result<Option<Salvage>> {
        let mut salvage = None::<Salvage>;
        for (version, manifest) in self.files.manifests() {
            let Some(dataset) = self.open(version, manifest).await? else { continue };
            let mut batches = Vec::new();
            let mut is_whole = true;
            for fragment in dataset.fragments().iter() {
                let mut own = Vec::new();
                let is_sound = self.has_its_sizes(fragment).await?
                    && self.decodes(&dataset, fragment, |batch| own.push(batch)).await?;
                if is_sound {
                    batches.append(&mut own);
                }
                is_whole &= is_sound;
            }
            match &mut salvage {
                None => salvage = Some(Salvage { batches, version }),
                Some(newest) if is_whole => newest.batches.extend(batches),
                Some(_) => {}
            }
            if is_whole {
                break;
            }
        }
        Ok(salvage)
    }

    /// For a table of chunks: whether one of its indexes cannot be searched.
    pub async fn finds_broken_index(&self) -> lancedb::Result<bool> {
        for file in &self.files.files {
            self.fetch(&file.location).await?;
        }
        let database = lancedb::connect(&self.memory.uri).execute().await?;
        Ok(survived(Chunks::try_out(&database, &self.files.name)).await.is_none())
    }

    async fn version(&mut self, number: u64, manifest: &Path) -> lancedb::Result<Option<Version>> {
        let Some(dataset) = self.open(number, manifest).await? else { return Ok(None) };
        let mut version = Version { number, sound: Vec::new(), damaged: Vec::new() };
        for fragment in dataset.fragments().iter() {
            match self.is_sound(&dataset, fragment).await? {
                true => version.sound.push(fragment.clone()),
                false => version.damaged.push(fragment.id),
            }
        }
        Ok(Some(version))
    }

    async fn is_sound(&mut self, dataset: &Dataset, fragment: &Fragment) -> lancedb::Result<bool> {
        let files = self.files.of_fragment(fragment);
        if let Some(verdict) = self.verdicts.get(&files) {
            return Ok(*verdict);
        }
        let verdict = self.has_its_sizes(fragment).await?
            && (self.depth == Depth::Sizes || self.decodes(dataset, fragment, drop).await?);
        self.verdicts.insert(files, verdict);
        Ok(verdict)
    }

    async fn has_its_sizes(&self, fragment: &Fragment) -> lancedb::Result<bool> {
        for (path, expected) in self.files.of_fragment(fragment) {
            let size = match self.sizes.get(&path) {
                Some(size) => *size,
                // It may have been written while the files were listed.
                None => match self.files.store.inner.head(&path).await {
                    Err(object_store::Error::NotFound { .. }) => 0,
                    found => found?.size,
                },
            };
            if size == 0 || expected.is_some_and(|expected| expected != size) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// One fragment is in memory at a time.
    async fn decodes(
        &self,
        dataset: &Dataset,
        fragment: &Fragment,
        mut visit: impl FnMut(RecordBatch),
    ) -> lancedb::Result<bool> {
        let mut copies = Vec::new();
        for (path, _) in self.files.of_fragment(fragment) {
            copies.extend(self.fetch(&path).await?);
        }
        let reading = async {
            let mut batches = dataset.scan().with_fragments(vec![fragment.clone()]).try_into_stream().await?;
            while let Some(batch) = batches.try_next().await? {
                visit(batch);
            }
            Ok::<_, lance::Error>(())
        };
        let is_decoded = survived(reading).await.is_some();
        for copy in copies {
            self.memory.store.inner.delete(&copy).await?;
        }
        Ok(is_decoded)
    }

    /// `None` if the manifest cannot be decoded.
    async fn open(&self, version: u64, manifest: &Path) -> lancedb::Result<Option<Dataset>> {
        self.fetch(manifest).await?;
        let uri = format!("{}/{}.lance", self.memory.uri, self.files.name);
        Ok(survived(DatasetBuilder::from_uri(uri).with_version(version).load()).await)
    }

    /// Copies a file to memory, and returns its place there. `None` if the store says that it has no such file.
    async fn fetch(&self, path: &Path) -> lancedb::Result<Option<Path>> {
        let bytes = match self.files.store.inner.get(path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?.bytes().await?,
        };
        if self.sizes.get(path).is_some_and(|size| *size != bytes.len() as u64) {
            return Err(lancedb::Error::Runtime { message: format!("{path} did not arrive whole") });
        }
        let folder = self.memory.root.clone().join(format!("{}.lance", self.files.name));
        let copy = self.files.relocated(path, &folder);
        self.memory.store.inner.put(&copy, bytes.into()).await?;
        Ok(Some(copy))
    }
}

/// Lance's decoders panic on some kinds of damage.
pub async fn survived<T, E>(work: impl Future<Output = Result<T, E>>) -> Option<T> {
    Box::pin(std::panic::AssertUnwindSafe(work).catch_unwind()).await.ok()?.ok()
}
