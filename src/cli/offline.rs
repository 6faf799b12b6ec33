//! The store and the gateway, for a command that serves nothing.

use std::sync::Arc;

use crate::{
    config::{self, Config},
    error::Fault,
    gateway::{Gateway, Services},
    storage::Store,
    store::Opener,
    telemetry::Metrics,
};

pub async fn store(settings: &config::Store) -> Result<Arc<Store>, Fault> {
    crate::store::open(Opener::Command, settings).await
}

pub async fn services(settings: &config::Store) -> Result<Services, Fault> {
    Ok(Services::new(store(settings).await?, Arc::new(Metrics::new()?)))
}

pub async fn gateway(config: Config) -> Result<Gateway, Fault> {
    let store = store(&config.store).await?;
    Box::pin(Gateway::start(Arc::new(config), store, Arc::new(Metrics::new()?))).await
}
