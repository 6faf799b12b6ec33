//! The LanceDB store. This is the only crate that imports LanceDB and Arrow, and it never knows about HTTP.

// Proving that a future is `Send` goes through LanceDB's deeply nested types.
#![recursion_limit = "256"]

mod cells;
mod chunks;
mod claims;
mod conversation;
mod environment;
mod examination;
mod examples;
mod expiry;
mod feedback;
mod filters;
mod forgetting;
mod format;
mod healing;
mod journal;
mod ledger;
mod opening;
mod origins;
mod permissions;
#[cfg(test)]
mod races;
mod recordings;
mod responses;
mod retry;
mod table_files;
mod turns;
mod upkeep;
mod vectors;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use arrow::array::{Array, RecordBatch};
use async_trait::async_trait;
use futures::future::BoxFuture;
use lance::io::{ObjectStore, ObjectStoreParams, StorageOptionsAccessor};
use lancedb::{Connection, ObjectStoreRegistry, Session};

use pointsman_base::error::Fault;
use pointsman_context::storage::{Forgotten, Retention, Store, Upkeep, Whose};

use chunks::Chunks;
pub use claims::Holder;
pub use environment::withhold_foreign_variables;
use examples::Examples;
use feedback::FeedbackTable;
use healing::Healer;
use ledger::Ledger;
use opening::{open_if_present, open_or_create};
use recordings::Recordings;
use vectors::Vectors;

/// LanceDB's own defaults are 6 GiB and 1 GiB.
const INDEX_CACHE_SIZE: usize = 128 << 20;
const METADATA_CACHE_SIZE: usize = 8 << 20;

/// What the tables share, for the work that needs more than one of them.
struct LanceStore {
    examples: Arc<Examples>,
    recordings: Arc<Recordings>,
    database: Connection,
    /// Does not look for other processes' writes before each read, which would cost a search more than the search.
    searching: Connection,
    healer: Healer,
}

/// Who has the store open.
#[derive(Clone, PartialEq)]
pub enum Opener {
    /// `serve`, which alone repairs and prunes it.
    Server(Holder),
    Command,
}

/// Where the store is, and how it is reached.
#[derive(Clone)]
struct Settings {
    uri: String,
    /// `None` for object storage.
    folder: Option<PathBuf>,
}

impl Settings {
    fn of(uri: &str) -> Result<Self, Fault> {
        let mut settings = Self { uri: uri.into(), folder: None };
        if !uri.contains("://") {
            let folder = std::path::absolute(uri).and_then(|folder| permissions::make_closed(&folder).map(|()| folder));
            let folder = folder.map_err(|error| settings.unusable(&error))?;
            settings = Self { uri: folder.to_string_lossy().into(), folder: Some(folder) };
        }
        Ok(settings)
    }

    /// The library's own patience would hold a reload up for minutes while a remote store is down.
    fn options(&self) -> HashMap<String, String> {
        let limits = [("client_max_retries", "2"), ("client_retry_timeout", "5"), ("connect_timeout", "3s")];
        limits.into_iter().filter(|_| self.folder.is_none()).map(|(key, value)| (key.into(), value.into())).collect()
    }

    async fn object_store(&self) -> lance::Result<(Arc<ObjectStore>, object_store::path::Path)> {
        let accessor = Some(Arc::new(StorageOptionsAccessor::with_static_options(self.options())));
        let params = ObjectStoreParams { storage_options_accessor: accessor, ..Default::default() };
        ObjectStore::from_uri_and_params(Arc::default(), &self.uri, &params).await
    }

    fn unusable(&self, cause: &dyn std::fmt::Display) -> Fault {
        let fix = if self.folder.is_some() { "Make it writable" } else { "Check the bucket and the AWS_ variables" };
        let cause = without_source_paths(cause);
        Fault(format!(
            "cannot use the store {}: {cause}. {fix}, or choose another with `store.uri` or `--store`",
            self.uri
        ))
    }
}

/// Checks the store's format and its tables, and makes it if there is none.
pub fn open(opener: Opener, config: &pointsman_config::Store) -> BoxFuture<'_, Result<Arc<Store>, Fault>> {
    Box::pin(LanceStore::connect(opener, config))
}

impl LanceStore {
    async fn connect(opener: Opener, config: &pointsman_config::Store) -> Result<Arc<Store>, Fault> {
        let settings = Settings::of(&usable_uri(config))?;
        let uri = &settings.uri;
        let folder = settings.folder.as_deref();
        let unusable = |error| settings.unusable(&error);
        let session = Session::new(INDEX_CACHE_SIZE, METADATA_CACHE_SIZE, Arc::new(ObjectStoreRegistry::default()));
        let session = Arc::new(session);
        let connecting = || lancedb::connect(uri).session(session.clone()).storage_options(settings.options());
        // Otherwise the writes of other processes stay invisible.
        let database = connecting().read_consistency_interval(Duration::ZERO).execute().await.map_err(unusable)?;
        let uncached = Arc::new(Session::new(0, 0, Arc::default()));
        let inspecting = connecting().session(uncached).execute().await.map_err(unusable)?;
        let healer = Healer { settings: settings.clone(), database: inspecting, opener, repairs: Default::default() };
        Box::pin(healer.check_format()).await?;
        let version = format::read(&database).await.map_err(unusable)?;
        if let Some(version) = version.filter(|version| *version > format::VERSION) {
            return Err(Fault(format!(
                "the store {uri} has format version {version}, and this Pointsman reads up to {}. It was left untouched. \
                 Upgrade Pointsman, or choose another store",
                format::VERSION
            )));
        }
        folder.map_or(Ok(()), probe).map_err(|error| settings.unusable(&error))?;
        if version.is_none() {
            format::write(&database).await.map_err(unusable)?;
        }
        Box::pin(healer.check_tables()).await?;
        let examples = Arc::new(Examples::open(&database, folder).await.map_err(unusable)?);
        let vectors = Vectors::open(&database).await.map_err(unusable)?;
        let searching = connecting().execute().await.map_err(unusable)?;
        let recordings = Arc::new(Recordings::new(&database));
        let shared = Arc::new(Self { examples, recordings, database, searching, healer });
        Ok(Arc::new(Store {
            vectors: Arc::new(vectors),
            examples: shared.examples.clone(),
            chunks: shared.clone(),
            ledger: Arc::new(Ledger::new(&shared.database)),
            feedback: Arc::new(FeedbackTable::new(&shared.database, feedback::TABLE)),
            grades: Arc::new(FeedbackTable::new(&shared.database, feedback::GRADES)),
            recordings: shared.recordings.clone(),
            responses: shared.clone(),
            upkeep: shared,
        }))
    }
}

#[async_trait]
impl Upkeep for LanceStore {
    fn is_remote(&self) -> bool {
        self.healer.settings.folder.is_none()
    }

    fn repairs(&self) -> Vec<String> {
        self.healer.repairs.lock().clone()
    }

    async fn agree_on(&self, table: &str, own: Retention) -> Result<Retention, Fault> {
        self.claim(table, own).await
    }

    async fn take_turn(&self, name: &str) -> Result<bool, Fault> {
        self.take_or_renew_turn(name).await
    }

    async fn end_turn(&self, name: &str) -> Result<(), Fault> {
        self.give_up_turn(name).await
    }

    async fn prune_recordings(&self, own: Option<Retention>) -> Result<(), Fault> {
        self.expire_recordings(own).await
    }

    async fn forget(&self, whose: &Whose) -> Result<Forgotten, Fault> {
        self.erase(whose).await
    }
}

fn failed(action: &str) -> impl Fn(lancedb::Error) -> Fault {
    move |error| Fault(format!("cannot {action} the store: {}", without_source_paths(&error)))
}

/// Lance ends each cause with a place in its own source.
fn without_source_paths(error: &dyn std::fmt::Display) -> String {
    let text = error.to_string();
    text.split(", ").filter(|part| !part.contains(".rs:")).collect::<Vec<_>>().join(", ")
}

/// The default is beside the config. In a container that folder is often read-only, and the user's own is taken.
fn usable_uri(config: &pointsman_config::Store) -> String {
    let is_writable = |folder: &Path| permissions::make_closed(folder).and_then(|()| probe(folder)).is_ok();
    let beside = Path::new(&config.uri);
    if !config.is_default || beside.exists() || is_writable(beside) {
        return config.uri.clone();
    }
    let identity = blake3::hash(std::path::absolute(beside).unwrap_or_default().as_os_str().as_encoded_bytes());
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let homes = state.into_iter().chain(std::env::home_dir().map(|home| home.join(".local/state")));
    let mut folders = homes.map(|home| home.join("pointsman").join(&identity.to_hex()[..12]));
    let Some(folder) = folders.find(|folder| is_writable(folder)) else { return config.uri.clone() };
    let uri = folder.to_string_lossy().into_owned();
    tracing::warn!(
        "the config's folder is read-only, so the store is {uri}. To keep learned examples, set `store.uri` to a volume"
    );
    uri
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
