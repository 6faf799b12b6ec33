//! The store and the gateway, for a command that serves nothing.

use std::sync::Arc;

use pointsman_base::error::{Fault, counted};
use pointsman_config::Config;
use pointsman_context::{storage::Store, telemetry::Metrics};
use pointsman_engine::{
    gateway::{Gateway, Services},
    learning::teacher::Standing,
    people::{Change, Deed, Keyring},
    spending::write_ledger,
};
use pointsman_store::Opener;

use crate::output::{complain, one_line};

pub async fn store(settings: &pointsman_config::Store) -> Result<Arc<Store>, Fault> {
    pointsman_store::open(Opener::Command, settings).await
}

pub async fn services(settings: &pointsman_config::Store) -> Result<Services, Fault> {
    let services = Services::new(store(settings).await?, Arc::new(Metrics::new()?));
    services.keyring.load().await.map(|()| services)
}

pub async fn keyring(store: &Store) -> Result<Keyring, Fault> {
    let keyring = Keyring::new(store.changes.clone());
    keyring.load().await.map(|()| keyring)
}

/// What the record of changes calls the one who runs a command. It is their own system's word.
pub fn operator() -> Arc<str> {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let host = hostname::get().unwrap_or_default();
    one_line(&format!("{} on {}", user.as_deref().unwrap_or("a command"), host.display()), 128).into()
}

/// For a change that has been made already.
pub async fn record(store: &Store, deed: Deed, subject: &str) -> Result<(), Fault> {
    let recording = async { keyring(store).await?.record(Change::now(&operator(), deed, subject)).await };
    recording.await.map_err(|fault| Fault(format!("the change is made, but could not be recorded: {fault}")))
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
