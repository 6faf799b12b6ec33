//! `changes/`: a small file for each entry, and a summary now and then.
//!
//! It is no table. A gateway asks for the next entry every second, and here that is one cheap request. And a file that
//! can be created only once puts all gateways' changes in one order.

use std::io::{ErrorKind, Write};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectStoreExt, PutMode, path::Path};

use pointsman_base::error::Fault;
use pointsman_context::storage::ChangeLog;

use super::{Place, failed, permissions};

const FOLDER: &str = "changes";
const ENTRIES: &str = "entries";
const SUMMARIES: &str = "summaries";
/// Each file ends with a line of this many bytes: the checksum of the rest.
const SEAL_BYTES: usize = 17;

pub struct Changes(pub Place);

#[async_trait]
impl ChangeLog for Changes {
    async fn read(&self, number: u64) -> Result<Option<Bytes>, Fault> {
        let Some(file) = self.fetch(ENTRIES, number).await.map_err(failed("read"))? else { return Ok(None) };
        unsealed(file).map(Some).ok_or_else(|| Fault(format!("{FOLDER}/{ENTRIES}/{} is damaged", name_of(number))))
    }

    async fn append(&self, number: u64, entry: &[u8]) -> Result<bool, Fault> {
        let file = sealed(entry.to_vec());
        let appending = async {
            // An entry would be lost if the store had been moved away or unmounted, and this made its folder anew.
            if number > 1 && self.fetch(ENTRIES, number - 1).await?.is_none() {
                return Err(lancedb::Error::Runtime { message: format!("its folder `{FOLDER}` is gone") });
            }
            // The client repeats a write whose answer was lost, and then meets its own file.
            Ok(self.create(ENTRIES, number, file.clone()).await? || self.fetch(ENTRIES, number).await? == Some(file))
        };
        Box::pin(appending).await.map_err(failed("write to"))
    }

    async fn last(&self, known: u64) -> Result<u64, Fault> {
        Ok(self.numbers(ENTRIES, known).await.map_err(failed("read"))?.into_iter().max().unwrap_or(known))
    }

    async fn summary(&self) -> Result<Option<(u64, Bytes)>, Fault> {
        let reading = async {
            let Some(number) = self.numbers(SUMMARIES, 0).await?.into_iter().max() else { return Ok(None) };
            Ok(self.fetch(SUMMARIES, number).await?.and_then(unsealed).map(|summary| (number, summary)))
        };
        Box::pin(reading).await.map_err(failed("read"))
    }

    async fn summarise(&self, number: u64, summary: Vec<u8>) -> Result<(), Fault> {
        let writing = async {
            self.create(SUMMARIES, number, sealed(summary)).await?;
            let (_, root) = self.0.object_store().await?;
            let earlier = self.numbers(SUMMARIES, 0).await?.into_iter().filter(|other| *other < number);
            self.0.remove(earlier.map(|other| path_of(&root, SUMMARIES, other)).collect()).await
        };
        Box::pin(writing).await.map_err(failed("write to"))
    }
}

impl Changes {
    /// `serve` makes the folders as it starts. One that a command made under `sudo` would be closed to it.
    pub fn prepare(&self) {
        if let Some(store) = &self.0.folder {
            // A full disk must not stop a start. The first write tries again, and reports the cause.
            let _ = [ENTRIES, SUMMARIES].into_iter().try_for_each(|kind| make_folder(store, kind));
        }
    }

    async fn fetch(&self, kind: &str, number: u64) -> lancedb::Result<Option<Bytes>> {
        let (store, root) = self.0.object_store().await?;
        match store.inner.get(&path_of(&root, kind, number)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?)),
        }
    }

    async fn numbers(&self, kind: &str, above: u64) -> lancedb::Result<Vec<u64>> {
        let (store, root) = self.0.object_store().await?;
        let folder = root.clone().join(FOLDER).join(kind);
        let files = store.inner.list_with_offset(Some(&folder), &path_of(&root, kind, above));
        let number_of = |path: Path| path.filename()?.strip_suffix(".jsonl")?.parse::<u64>().ok();
        Ok(files.try_filter_map(|file| std::future::ready(Ok(number_of(file.location)))).try_collect().await?)
    }

    /// False if the file exists.
    async fn create(&self, kind: &'static str, number: u64, file: Bytes) -> lancedb::Result<bool> {
        if let Some(store) = self.0.folder.clone() {
            let writing = tokio::task::spawn_blocking(move || create_on_disk(&store, kind, number, &file));
            return Ok(writing.await.map_err(std::io::Error::other).flatten().map_err(lance::Error::from)?);
        }
        let (store, root) = self.0.object_store().await?;
        match store.inner.put_opts(&path_of(&root, kind, number), file.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            created => Ok(created.map(|_| true)?),
        }
    }
}

/// The bytes are on disk before the name is, so a power cut leaves the file whole or not at all.
fn create_on_disk(store: &std::path::Path, kind: &str, number: u64, bytes: &[u8]) -> std::io::Result<bool> {
    let folder = store.join(FOLDER).join(kind);
    if number == 1 || !folder.exists() {
        make_folder(store, kind)?;
        sync(&store.join(FOLDER))?;
        sync(store)?;
    }
    // The umask decides who may read it, as it does for the tables' files.
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(&folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(folder.join(name_of(number))) {
        Ok(_) => sync(&folder).map(|()| true),
        Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(refused) => Err(refused.error),
    }
}

/// It fails if the store itself is gone.
fn make_folder(store: &std::path::Path, kind: &str) -> std::io::Result<()> {
    store.metadata()?;
    permissions::make_closed(&store.join(FOLDER))?;
    std::fs::create_dir_all(store.join(FOLDER).join(kind))
}

fn sync(folder: &std::path::Path) -> std::io::Result<()> {
    std::fs::File::open(folder)?.sync_all()
}

fn name_of(number: u64) -> String {
    format!("{number:012}.jsonl")
}

fn path_of(root: &Path, kind: &str, number: u64) -> Path {
    root.clone().join(FOLDER).join(kind).join(name_of(number))
}

fn seal_of(content: &[u8]) -> String {
    format!("{}\n", &blake3::hash(content).to_hex()[..SEAL_BYTES - 1])
}

fn sealed(mut content: Vec<u8>) -> Bytes {
    let seal = seal_of(&content);
    content.extend_from_slice(seal.as_bytes());
    content.into()
}

fn unsealed(mut file: Bytes) -> Option<Bytes> {
    let seal = file.split_off(file.len().checked_sub(SEAL_BYTES)?);
    (seal == seal_of(&file)).then_some(file)
}
