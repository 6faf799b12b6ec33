//! The store and the gateway, for a command that serves nothing.

use std::sync::Arc;

use pointsman_base::error::{Fault, counted};
use pointsman_config::Config;
use pointsman_context::{storage::Store, telemetry::Metrics};
use pointsman_engine::{
    gateway::{Gateway, Services},
    learning::teacher::Standing,
    spending::write_ledger,
};
use pointsman_store::Opener;

use crate::output::complain;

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

/// For a command that decides as `serve` would. It says so if `serve` would soon decide otherwise.
pub async fn deciding_gateway(config: Config) -> Result<Gateway, Fault> {
    let gateway = gateway(config).await?;
    let snapshot = gateway.snapshot();
    let waiting = Standing::of(&snapshot.config, &snapshot.learned).waiting.len();
    if waiting > 0 {
        let routes = counted(waiting, "route");
        complain(&format!("The teacher has yet to write examples for {routes}. `serve` or `examples write` asks it."));
    }
    Ok(gateway)
}

/// Does work that calls a model, and writes those calls to the ledger, also if it fails or is interrupted.
pub async fn on_the_ledger<T>(
    services: &Services,
    config: &Config,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    services.metrics.ledger.switch(config.ledger.is_on);
    write_ledger(&services.store, &services.metrics, &services.background);
    let outcome = interruptible(work).await;
    services.background.stop().await;
    outcome
}

/// Once this has been used, Ctrl-C no longer ends the process by itself.
pub async fn interruptible<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    tokio::select! {
        outcome = Box::pin(work) => outcome,
        _ = tokio::signal::ctrl_c() => Err(Fault::new("it was interrupted")),
    }
}
