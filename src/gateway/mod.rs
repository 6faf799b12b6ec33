//! Builds a snapshot from a config, and swaps it for a new one when the config changes.

mod snapshot;
mod watch;

use std::{net::SocketAddr, sync::Arc};

use arc_swap::ArcSwap;

use crate::{
    config::{Config, Location},
    error::Fault,
    store::Store,
    telemetry::Metrics,
    tools::Connections,
    upstream::Upstream,
};
pub use snapshot::Snapshot;
pub use watch::keep_current;

/// What outlives a reload.
pub struct Services {
    pub upstream: Arc<Upstream>,
    pub metrics: Arc<Metrics>,
    store: Arc<Store>,
    mcp: Connections,
}

pub struct Gateway {
    pub services: Services,
    current: ArcSwap<Snapshot>,
    /// The config at start-up, whose address and store are the ones in use.
    started_with: Arc<Config>,
}

impl Gateway {
    pub async fn start(config: Arc<Config>, metrics: Arc<Metrics>) -> Result<Self, Fault> {
        let (upstream, store) = (Arc::<Upstream>::default(), Arc::new(Store::open(&config.store.uri).await?));
        let services = Services { mcp: Connections::new(upstream.clone()), upstream, metrics, store };
        let snapshot = Snapshot::build(config.clone(), &services, None).await?;
        Ok(Self { services, current: ArcSwap::from_pointee(snapshot), started_with: config })
    }

    /// For a command that serves nothing.
    pub async fn offline(location: &Location) -> Result<Self, Fault> {
        Self::start(Arc::new(location.load().0?), Arc::new(Metrics::new()?)).await
    }

    /// A request keeps the snapshot that it began with.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    /// Checks a new config against what cannot change while the gateway runs.
    fn admit(&self, config: &Config, bound: SocketAddr) -> Result<(), Fault> {
        config.server.may_listen_on(bound).map_err(Fault)?;
        let changes = [
            ("server.listen", config.server.listen != self.started_with.server.listen),
            ("store.uri", config.store.uri != self.started_with.store.uri),
        ];
        for (key, _) in changes.iter().filter(|(_, changed)| *changed) {
            tracing::warn!("the change to `{key}` needs a restart");
        }
        Ok(())
    }

    async fn rebuild(&self, config: Arc<Config>) -> Result<(), Fault> {
        let snapshot = Snapshot::build(config, &self.services, Some(&self.snapshot())).await?;
        self.services.upstream.health.keep_only(&snapshot.config.backends);
        self.current.store(Arc::new(snapshot));
        Ok(())
    }

    async fn tidy_store(&self) {
        let snapshot = self.snapshot();
        let in_use = snapshot.embedder.as_ref().map(|embedder| embedder.keys_in_use()).unwrap_or_default();
        if let Err(fault) = self.services.store.vectors.maintain(&in_use, snapshot.config.store.keep_unused).await {
            tracing::warn!("{fault}");
        }
    }
}
