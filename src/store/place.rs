//! Where the store is, and how it is reached.

use std::{
    collections::HashMap,
    path::{Path as LocalPath, PathBuf},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use lance::io::{ObjectStore, ObjectStoreParams, StorageOptionsAccessor};
use object_store::path::Path;
use tokio::sync::OnceCell;

use pointsman_base::error::Fault;

use super::{permissions, without_source_paths};

#[derive(Clone)]
pub struct Place {
    pub uri: String,
    /// `None` for object storage.
    pub folder: Option<PathBuf>,
    /// Made once, because a new client would look its credentials up and connect again.
    objects: Arc<OnceCell<(Arc<ObjectStore>, Path)>>,
}

impl Place {
    pub fn of(config: &pointsman_config::Store) -> Result<Self, Fault> {
        let mut place = Self { uri: usable_uri(config), folder: None, objects: Arc::default() };
        if !place.uri.contains("://") {
            let folder = std::path::absolute(&place.uri);
            let folder = folder.and_then(|folder| permissions::make_closed(&folder).map(|()| folder));
            let folder = folder.map_err(|error| place.unusable(&error))?;
            place.uri = folder.to_string_lossy().into();
            place.folder = Some(folder);
        }
        Ok(place)
    }

    pub fn is_remote(&self) -> bool {
        self.folder.is_none()
    }

    /// The library's own patience would hold a reload up for minutes while a remote store is down.
    pub fn options(&self) -> HashMap<String, String> {
        let limits = [("client_max_retries", "2"), ("client_retry_timeout", "5"), ("connect_timeout", "3s")];
        limits.into_iter().filter(|_| self.is_remote()).map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// With the store's own path in it.
    pub async fn object_store(&self) -> lance::Result<(Arc<ObjectStore>, Path)> {
        let connecting = || async {
            let accessor = Some(Arc::new(StorageOptionsAccessor::with_static_options(self.options())));
            let params = ObjectStoreParams { storage_options_accessor: accessor, ..Default::default() };
            Box::pin(ObjectStore::from_uri_and_params(Arc::default(), &self.uri, &params)).await
        };
        self.objects.get_or_try_init(connecting).await.cloned()
    }

    /// Another process may have removed some of them first.
    pub async fn remove(&self, files: Vec<Path>) -> lancedb::Result<()> {
        let (store, _) = self.object_store().await?;
        let mut removed = store.inner.delete_stream(stream::iter(files).map(Ok).boxed());
        loop {
            match removed.try_next().await {
                Ok(None) => return Ok(()),
                Ok(Some(_)) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Puts files of a folder on disk, with their names. LanceDB syncs nothing itself.
    pub async fn sync(&self, files: &[Path]) -> lancedb::Result<()> {
        for file in files.iter().filter(|_| !self.is_remote()) {
            let path = LocalPath::new("/").join(file.as_ref());
            for path in path.ancestors().take(2) {
                let syncing = async { tokio::fs::File::open(path).await?.sync_all().await };
                syncing.await.map_err(lance::Error::from)?;
            }
        }
        Ok(())
    }

    /// Finds a read-only folder now, and not at the first edit. A full one is used, because it frees itself.
    pub fn check_writable(&self) -> Result<(), Fault> {
        match self.folder.as_deref().map_or(Ok(()), probe) {
            Err(error) if !super::health::is_disk_full(&error) => Err(self.unusable(&error)),
            _ => Ok(()),
        }
    }

    pub fn unusable(&self, cause: &dyn std::fmt::Display) -> Fault {
        let fix = match self.uri.contains("://") {
            true => "Check the bucket and the AWS_ variables",
            false if super::health::is_disk_full(cause) => "Make room on its disk",
            false => "Make it writable",
        };
        let cause = without_source_paths(cause);
        Fault(format!(
            "cannot use the store {}: {cause}. {fix}, or choose another with `store.uri` or `--store`",
            self.uri
        ))
    }
}

/// The default is beside the config. In a container that folder is often read-only, and the user's own is taken.
fn usable_uri(config: &pointsman_config::Store) -> String {
    let is_writable = |folder: &LocalPath| permissions::make_closed(folder).and_then(|()| probe(folder)).is_ok();
    let beside = LocalPath::new(&config.uri);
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

fn probe(folder: &LocalPath) -> std::io::Result<()> {
    let path = folder.join(format!(".probe-{:x}", fastrand::u64(..)));
    std::fs::write(&path, "").and_then(|()| std::fs::remove_file(&path))
}
