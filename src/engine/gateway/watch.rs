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

use pointsman_base::{
    background::{Chore, Round},
    clock::unix_time,
    error::Fault,
};
use pointsman_config::{Config, Location, Sources};

use super::{Gateway, keys::KeyFollowing, memory::Trimming, status::Reload};

pub(super) const POLL: Duration = Duration::from_millis(500);
/// The files must hold still for this long, so that half a save is not loaded.
const SETTLE: Duration = Duration::from_millis(80);
/// A valid config that could not be built, as when a remote encoder is down, is tried again.
const RETRY: Duration = Duration::from_secs(15);

/// Follows the config's files until the gateway stops. A notice on `forced` reloads even if nothing has changed.
pub fn keep_current(
    gateway: &Arc<Gateway>,
    location: Location,
    loaded: Sources,
    bound: SocketAddr,
    forced: Arc<Notify>,
) {
    let background = &gateway.services.background;
    background.repeat(KeyFollowing::new(gateway.clone(), location.clone(), loaded.clone()));
    background.repeat(Tidying(gateway.clone()));
    background.repeat(Trimming::new(gateway.clone()));
    let mut folders = Folders::new();
    folders.watch(&loaded);
    let gateway = gateway.clone();
    background.repeat(Reloading {
        gateway,
        location,
        loaded,
        bound,
        folders,
        forced,
        is_forced: false,
        retry_at: None,
    });
}

struct Reloading {
    gateway: Arc<Gateway>,
    location: Location,
    loaded: Sources,
    bound: SocketAddr,
    folders: Folders,
    forced: Arc<Notify>,
    /// The next round reloads even if nothing has changed.
    is_forced: bool,
    retry_at: Option<Instant>,
}

impl Chore for Reloading {
    /// Each refused edit is reported, and none is a failure of the chore.
    async fn work(&mut self) -> Result<(), Fault> {
        if !has_changed(&self.loaded).await && !self.is_forced {
            // Other files in a watched folder may be busy, the log among them.
            sleep(SETTLE).await;
            return Ok(());
        }
        let location = self.location.clone();
        let Ok((config, sources)) = spawn_blocking(move || location.load()).await else { return Ok(()) };
        self.loaded = sources;
        self.retry_at = None;
        let started = Instant::now();
        let outcome = self.apply(config).await;
        report(&self.gateway, outcome, started.elapsed());
        Ok(())
    }

    async fn rest(&mut self, _: Round) {
        self.folders.watch(&self.loaded);
        self.is_forced = tokio::select! {
            () = self.folders.stirred.notified() => false,
            () = sleep(POLL) => self.retry_at.is_some_and(|time| time <= Instant::now()),
            () = self.forced.notified() => true,
        };
    }
}

impl Reloading {
    async fn apply(&mut self, loaded: Result<Config, Fault>) -> Result<(), Fault> {
        let config = loaded?;
        self.gateway.admit(&config, self.bound)?;
        let rebuilt = self.gateway.rebuild(Arc::new(config)).await;
        if rebuilt.is_err() {
            self.retry_at = Some(Instant::now() + RETRY);
        }
        rebuilt
    }
}

/// Removes the vectors and chunks that no gateway uses any more.
struct Tidying(Arc<Gateway>);

impl Chore for Tidying {
    async fn work(&mut self) -> Result<(), Fault> {
        let tidied = self.0.tidy_store().await;
        // An idle allocator would keep the memory that only a start or a reload needed.
        let _ = spawn_blocking(|| mimalloc::collect(true)).await;
        tidied
    }

    async fn rest(&mut self, _: Round) {
        let period = (self.0.snapshot().config.store.keep_unused / 4).clamp(POLL, Duration::from_secs(3600));
        let _ = tokio::time::timeout(period, self.0.rebuilt.notified()).await;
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
pub(super) async fn has_changed(loaded: &Sources) -> bool {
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
    stirred: Arc<Notify>,
}

impl Folders {
    fn new() -> Self {
        let stirred = Arc::new(Notify::new());
        let on_event = stirred.clone();
        let settings = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(move |_: notify::Result<notify::Event>| on_event.notify_one(), settings);
        Self { watcher: watcher.ok(), watched: HashSet::new(), stirred }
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
