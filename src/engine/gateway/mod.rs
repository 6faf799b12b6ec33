//! Builds a snapshot from a config, and swaps it for a new one when the config changes.

mod checks;

mod keys;
mod memory;
mod snapshot;
mod status;
mod watch;

use std::{net::SocketAddr, sync::Arc};

use arc_swap::{ArcSwap, ArcSwapOption};

use pointsman_base::{background::Background, error::Fault};
use pointsman_config::{Config, ListedKey};
use pointsman_context::{
    RequestContext,
    gate::Withheld,
    storage::{Retention, Store},
    telemetry::Metrics,
};
use pointsman_encoder::Encoder;
use pointsman_knowledge::Library;
use pointsman_tools::McpClients;
use pointsman_upstream::Upstream;

use crate::{experiments::shadow::Shadows, people::Keyring};
pub use checks::FailedTest;
pub use snapshot::Snapshot;
use snapshot::SnapshotUse;
pub use watch::keep_current;

/// What outlives a reload.
pub struct Services {
    pub upstream: Arc<Upstream>,
    pub metrics: Arc<Metrics>,
    pub store: Arc<Store>,
    pub keyring: Arc<Keyring>,
    pub background: Background,
    pub shadows: Shadows,
    pub withheld: Withheld,
    mcp: McpClients,
    library: Library,
    /// For `/v1/embeddings`, where the config has loaded no encoder of the gateway's own.
    spare_encoder: tokio::sync::OnceCell<Arc<Encoder>>,
}

impl Services {
    pub fn new(store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        let background = Background::default();
        let upstream = Arc::new(Upstream::new(background.clone()));
        Self {
            mcp: McpClients::new(upstream.clone()),
            library: Library::new(store.clone(), metrics.clone()),
            spare_encoder: Default::default(),
            shadows: Shadows::new(background.clone()),
            withheld: Withheld::default(),
            keyring: Arc::new(Keyring::new(store.changes.clone())),
            upstream,
            metrics,
            store,
            background,
        }
    }

    /// For work that is not a chat request.
    pub fn internal_context(&self) -> Arc<RequestContext> {
        RequestContext::internal(self.metrics.clone())
    }
}

pub struct Gateway {
    pub services: Services,
    current: ArcSwap<Snapshot>,
    /// The config at start-up, whose address and store are the ones in use.
    started_with: Arc<Config>,
    last_reload: ArcSwapOption<status::Reload>,
    /// Held while a snapshot is built, so that a reload and a refit do not undo each other.
    building: tokio::sync::Mutex<()>,
    /// Says that the store has been written to, and may need tidying.
    rebuilt: tokio::sync::Notify,
}

impl Gateway {
    pub async fn start(config: Arc<Config>, store: Arc<Store>, metrics: Arc<Metrics>) -> Result<Self, Fault> {
        metrics.ledger.switch(config.ledger.is_on);
        let services = Services::new(store, metrics);
        services.keyring.load().await?;
        let learned = services.store.examples.all().await?.into();
        let snapshot = Snapshot::build(config.clone(), learned, &services, None, SnapshotUse::Serving).await?;
        Ok(Self {
            services,
            current: ArcSwap::from_pointee(snapshot),
            started_with: config,
            last_reload: ArcSwapOption::empty(),
            building: Default::default(),
            rebuilt: Default::default(),
        })
    }

    /// Waits until the documents have been read, however long that takes.
    pub async fn await_documents(&self) -> Result<(), Fault> {
        for (_, base) in self.snapshot().answerer.bases() {
            base.settled().await;
            base.status().error.map_or(Ok(()), |error| Err(Fault(error)))?;
        }
        Ok(())
    }

    /// A request keeps the snapshot that it began with.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    /// The encoder that runs in this process. It is loaded now if routing has had no need of one.
    pub async fn local_encoder(&self) -> Result<Arc<Encoder>, Fault> {
        let snapshot = self.snapshot();
        if let Some(embedder) = snapshot.embedder.as_ref().filter(|embedder| embedder.encoder.is_local()) {
            return Ok(embedder.encoder.clone());
        }
        let config = snapshot.config.encoder.local();
        let dispatcher = &snapshot.answerer.dispatcher;
        let loading = async || Encoder::load(&config, dispatcher, &self.services.metrics).await.map(Arc::new);
        self.services.spare_encoder.get_or_try_init(loading).await.cloned()
    }

    pub fn internal_context(&self) -> Arc<RequestContext> {
        self.services.internal_context()
    }

    /// Checks a new config against what cannot change while the gateway runs.
    fn admit(&self, config: &Config, bound: SocketAddr) -> Result<(), Fault> {
        config.server.may_listen_on(bound).map_err(Fault)?;
        config.refuse_own_address(bound)?;
        let server = &config.server;
        let running = self.snapshot().config.clone();
        let is_open = !server.needs_key && !self.services.keyring.closes(config);
        if is_open && !server.allow_anonymous && running.server.needs_key {
            return Err(Fault::new(
                "it removes the last client key. Set `server.allow_anonymous: true` if that is meant",
            ));
        }
        for ListedKey { key, secret, .. } in server.api_keys.iter().filter(|it| it.key.caps.budget.is_some()) {
            let earlier = secret.hash().and_then(|hash| running.server.api_keys.find(hash));
            if let Some(earlier) = earlier.filter(|earlier| earlier.name != key.name) {
                tracing::warn!(
                    "the key `{}` is renamed to `{}`, so its budget starts again. Spending is counted by name: lower the \
                     `amount` for this period by what it has spent, or undo the renaming",
                    earlier.name,
                    key.name
                );
            }
        }
        let changes = [
            ("server.admin_listen", server.admin_listen != self.started_with.server.admin_listen),
            ("server.listen", config.server.listen != self.started_with.server.listen),
            ("store.uri", config.store.uri != self.started_with.store.uri),
        ];
        for (key, _) in changes.iter().filter(|(_, changed)| *changed) {
            tracing::warn!("the change to `{key}` needs a restart");
        }
        Ok(())
    }

    async fn rebuild(&self, config: Arc<Config>) -> Result<(), Fault> {
        let _building = self.building.lock().await;
        let last = self.snapshot();
        let snapshot =
            Snapshot::build(config, last.learned.clone(), &self.services, Some(&last), SnapshotUse::Serving).await?;
        self.services.metrics.ledger.switch(snapshot.config.ledger.is_on);
        self.services.upstream.keep_only(&snapshot.config.backends);
        self.services.shadows.keep_only(&snapshot.config);
        self.current.store(Arc::new(snapshot));
        self.rebuilt.notify_one();
        Ok(())
    }

    /// Refits to the learned examples that the store now holds, if they are not the ones in use.
    pub async fn relearn(&self) -> Result<(), Fault> {
        let learned = self.services.store.examples.all().await?;
        let _building = self.building.lock().await;
        let last = self.snapshot();
        if *last.learned != learned {
            self.current.store(Arc::new(last.having_learned(learned.into(), &self.services).await?));
            self.rebuilt.notify_one();
        }
        Ok(())
    }

    async fn tidy_store(&self) -> Result<(), Fault> {
        let snapshot = self.snapshot();
        let in_use = snapshot.embedder.as_ref().map(|embedder| embedder.keys_in_use()).unwrap_or_default();
        let own = Retention::of_any_size(snapshot.config.store.keep_unused);
        drop(snapshot);
        let grace = self.services.store.upkeep.agree_on("unused", own).await?.keep;
        let vectors = self.services.store.vectors.maintain(&in_use, grace).await;
        let documents = self.services.library.tidy(grace).await;
        vectors.and(documents)
    }
}
