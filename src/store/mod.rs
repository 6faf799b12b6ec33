//! The LanceDB store. This is the only module that imports LanceDB and Arrow, and it never knows about HTTP.

mod chunks;
mod embedder;
mod examples;
mod expiry;
mod format;
mod key;
mod opening;
#[cfg(test)]
mod races;
mod upkeep;
mod vectors;

use std::{path::Path, sync::Arc, time::Duration};

use arrow::array::{Array, RecordBatch};
use lancedb::{Connection, ObjectStoreRegistry, Session};

use crate::error::Fault;
pub use chunks::{Chunks, Row};
pub use embedder::Embedder;
pub use examples::{Examples, Learned, Teacher};
pub use key::Key;
use opening::{open_if_present, open_or_create};
use vectors::Vectors;

/// LanceDB's own defaults are 6 GiB and 1 GiB.
const INDEX_CACHE_SIZE: usize = 128 << 20;
const METADATA_CACHE_SIZE: usize = 8 << 20;

pub struct Store {
    pub vectors: Vectors,
    pub examples: Examples,
    database: Connection,
    /// Does not look for other processes' writes before each read, which would cost a search more than the search.
    searching: Connection,
}

impl Store {
    pub async fn open(uri: &str) -> Result<Self, Fault> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Fault(format!(
                "cannot use the store {uri}: {cause}. Make it writable, or choose another with `store.uri` or `--store`"
            ))
        };
        let folder =
            (!uri.contains("://")).then(|| std::path::absolute(uri)).transpose().map_err(|error| unusable(&error))?;
        folder.iter().try_for_each(std::fs::create_dir_all).map_err(|error| unusable(&error))?;
        let session = Session::new(INDEX_CACHE_SIZE, METADATA_CACHE_SIZE, Arc::new(ObjectStoreRegistry::default()));
        let session = Arc::new(session);
        let connecting = || {
            // The library's own patience would hold a reload up for minutes while a remote store is down.
            let limits = [("client_max_retries", "2"), ("client_retry_timeout", "5"), ("connect_timeout", "3s")];
            let connecting = lancedb::connect(folder.as_deref().and_then(Path::to_str).unwrap_or(uri));
            connecting.session(session.clone()).storage_options(limits.into_iter().filter(|_| folder.is_none()))
        };
        // Otherwise the writes of other processes stay invisible.
        let database =
            connecting().read_consistency_interval(Duration::ZERO).execute().await.map_err(|error| unusable(&error))?;
        let version = format::read(&database).await.map_err(|error| unusable(&error))?;
        if let Some(version) = version.filter(|version| *version > format::VERSION) {
            return Err(Fault(format!(
                "the store {uri} has format version {version}, and this Pointsman reads up to {}. It was left untouched. \
                 Upgrade Pointsman, or choose another store",
                format::VERSION
            )));
        }
        folder.as_deref().map_or(Ok(()), probe).map_err(|error| unusable(&error))?;
        if version.is_none() {
            format::write(&database).await.map_err(|error| unusable(&error))?;
        }
        let vectors = Vectors::open(&database).await.map_err(|error| unusable(&error))?;
        let examples = Examples::open(&database, folder.as_deref()).await.map_err(|error| unusable(&error))?;
        Ok(Self {
            vectors,
            examples,
            database,
            searching: connecting().execute().await.map_err(|error| unusable(&error))?,
        })
    }

    pub async fn chunks(&self, table: &str) -> Result<Option<Chunks>, Fault> {
        Chunks::open(&self.searching, table).await.map_err(failed("read"))
    }

    pub async fn new_chunks(&self, table: &str, dimensions: usize) -> Result<Chunks, Fault> {
        Chunks::create(&self.searching, table, dimensions).await.map_err(failed("write to"))
    }
}

fn failed(action: &str) -> impl Fn(lancedb::Error) -> Fault {
    move |error| Fault(format!("cannot {action} the store: {error}"))
}

fn now_ms() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

/// Finds a read-only folder now, and not at the first edit.
fn probe(folder: &Path) -> std::io::Result<()> {
    let path = folder.join(format!(".probe-{:x}", fastrand::u64(..)));
    std::fs::write(&path, "").and_then(|()| std::fs::remove_file(&path))
}

fn column<'a, T: Array + 'static>(batch: &'a RecordBatch, name: &str) -> lancedb::Result<&'a T> {
    let column = batch.column_by_name(name).and_then(|column| column.as_any().downcast_ref());
    column
        .ok_or_else(|| lancedb::Error::Schema { message: format!("the column `{name}` is missing or of another type") })
}
