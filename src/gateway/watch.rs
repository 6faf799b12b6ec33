//! Notices that the config's files have changed, and reloads them.
//!
//! Events only say when to look. The files' content decides, so renames, symlink swaps and file systems
//! without events all work, and reading a file never causes a reload.

use std::{collections::HashSet, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{
    sync::Notify,
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::{Gateway, footprint, status::Reload};
use crate::{
    config::{ListedKeys, Location, Sources},
    error::Fault,
    wire::unix_time,
};

const POLL: Duration = Duration::from_millis(500);
/// The files must hold still for this long, so that half a save is not loaded.
const SETTLE: Duration = Duration::from_millis(80);
/// A valid config that could not be built, as when a remote encoder is down, is tried again.
const RETRY: Duration = Duration::from_secs(15);

/// Runs until dropped. A notice on `forced` reloads even if nothing has changed.
pub async fn keep_current(
    gateway: Arc<Gateway>,
    location: Location,
    mut loaded: Sources,
    bound: SocketAddr,
    forced: Arc<Notify>,
) {
    let stirred = Arc::new(Notify::new());
    let at_start = loaded.clone();
    let reloading = async {
        let mut folders = Folders::new(stirred.clone());
        let mut retry_at = None;
        loop {
            folders.watch(&loaded);
            let is_forced = tokio::select! {
                () = stirred.notified() => false,
                () = sleep(POLL) => retry_at.is_some_and(|time| time <= Instant::now()),
                () = forced.notified() => true,
            };
            if !has_changed(&loaded).await && !is_forced {
                // Other files in a watched folder may be busy, the log among them.
                sleep(SETTLE).await;
                continue;
            }
            let location = location.clone();
            let Ok((config, sources)) = spawn_blocking(move || location.load()).await else { continue };
            loaded = sources;
            retry_at = None;
            let started = Instant::now();
            let outcome = match config.and_then(|config| gateway.admit(&config, bound).map(|()| config)) {
                Ok(config) => {
                    gateway.rebuild(Arc::new(config)).await.inspect_err(|_| retry_at = Some(Instant::now() + RETRY))
                }
                Err(fault) => Err(fault),
            };
            report(&gateway, outcome, started.elapsed());
        }
    };
    let tidying = async {
        loop {
            gateway.tidy_store().await;
            let _ = spawn_blocking(footprint::shrink).await;
            let period = (gateway.snapshot().config.store.keep_unused / 4).clamp(POLL, Duration::from_secs(3600));
            let _ = tokio::time::timeout(period, gateway.rebuilt.notified()).await;
        }
    };
    let following_keys = follow_keys(&gateway, &location, at_start);
    tokio::select! { () = reloading => {}, () = tidying => {}, () = following_keys => {} }
}

/// A reload that is accepted brings new keys by itself. This is for all the time that none is, or that one takes.
async fn follow_keys(gateway: &Gateway, location: &Location, mut listing: Sources) {
    let mut key_files = Sources::default();
    let mut read_for = 0;
    let mut listed = None;
    loop {
        // Taken before the files are looked at, so that what they list is never older than this config.
        let snapshot = gateway.snapshot();
        let config = snapshot.config.clone();
        let is_new = std::mem::replace(&mut read_for, snapshot.version) != snapshot.version;
        drop(snapshot);
        let is_edited = has_changed(&listing).await;
        if is_edited {
            let location = location.clone();
            let running = config.clone();
            if let Ok((keys, sources)) = spawn_blocking(move || ListedKeys::read(&location, &running)).await {
                listed = Some(keys);
                listing = sources;
            }
        }
        if let Some(listed) = listed.as_ref().filter(|_| is_new || is_edited) {
            listed.apply_to(&config);
        }
        if is_new || has_changed(&key_files).await {
            key_files = spawn_blocking(move || config.reread_keys()).await.unwrap_or_default();
        }
        sleep(POLL).await;
    }
}

fn report(gateway: &Gateway, outcome: Result<(), Fault>, took: Duration) {
    let snapshot = gateway.snapshot();
    match &outcome {
        Ok(()) => {
            let version = snapshot.version;
            let routes = snapshot.config.routes.len();
            tracing::info!(version, routes, duration_ms = took.as_millis() as u64, "config reloaded");
        }
        Err(fault) => tracing::error!(
            version = snapshot.version,
            "the edit was refused, and the last good config is still serving: {fault}"
        ),
    }
    gateway.services.metrics.reloaded(outcome.is_ok());
    gateway.last_reload.store(Some(Arc::new(Reload { time: unix_time(), error: outcome.err().map(|fault| fault.0) })));
}

/// Whether the files differ from `loaded`, once they have stopped changing.
async fn has_changed(loaded: &Sources) -> bool {
    let mut seen = loaded.clone();
    loop {
        let earlier = seen.clone();
        let Ok(now) = spawn_blocking(move || earlier.reread()).await else { return false };
        if now == seen {
            return now != *loaded;
        }
        seen = now;
        sleep(SETTLE).await;
    }
}

/// The folders of the config's files. A ConfigMap swap never touches the files' own names.
struct Folders {
    /// `None` where the system refuses a watcher. Polling then does the work.
    watcher: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
}

impl Folders {
    fn new(stirred: Arc<Notify>) -> Self {
        let settings = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(move |_: notify::Result<notify::Event>| stirred.notify_one(), settings);
        Self { watcher: watcher.ok(), watched: HashSet::new() }
    }

    fn watch(&mut self, sources: &Sources) {
        let Some(watcher) = &mut self.watcher else { return };
        let wanted = sources.paths().filter_map(|path| Some(std::path::absolute(path).ok()?.parent()?.to_path_buf()));
        let wanted: HashSet<PathBuf> = wanted.collect();
        for folder in self.watched.difference(&wanted) {
            let _ = watcher.unwatch(folder);
        }
        for folder in wanted.difference(&self.watched) {
            let _ = watcher.watch(folder, RecursiveMode::NonRecursive);
        }
        self.watched = wanted;
    }
}
