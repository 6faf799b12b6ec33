//! The store and the gateway, for a command that serves nothing.

use std::sync::Arc;

use pointsman_base::error::Fault;
use pointsman_config::Config;
use pointsman_context::{storage::Store, telemetry::Metrics};
use pointsman_engine::gateway::{Gateway, Services};
use pointsman_store::Opener;

pub async fn store(settings: &pointsman_config::Store) -> Result<Arc<Store>, Fault> {
    pointsman_store::open(Opener::Command, settings).await
}

pub async fn services(settings: &pointsman_config::Store) -> Result<Services, Fault> {
    Ok(Services::new(store(settings).await?, Arc::new(Metrics::new()?)))
}

pub async fn gateway(config: Config) -> Result<Gateway, Fault> {
    let store = store(&config.store).await?;
    Box::pin(Gateway::start(Arc::new(config), store, Arc::new(Metrics::new()?))).await
}
