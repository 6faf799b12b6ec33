//! `pointsman serve`.

use std::{net::SocketAddr, sync::Arc};

use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Location, Route};
use pointsman_context::telemetry::{Metrics, start_tracing};
use pointsman_engine::gateway::{Gateway, keep_current};
use pointsman_server::{Port, Server};
use pointsman_store::{Holder, Opener};

use super::output::{print, section};

pub async fn run(location: Location) -> Result<(), Fault> {
    let (config, sources) = location.load();
    let config = Arc::new(config?);
    let metrics = Arc::new(Metrics::new()?);
    // Bound first: a port in use is reported at once, and not after a download.
    let (listener, address) = pointsman_server::bind(config.server.listen, "`--listen` or `server.listen`")?;
    config.refuse_own_address(address)?;
    let admin = config
        .server
        .admin_listen
        .map(|address| pointsman_server::bind(address, "`server.admin_listen`"))
        .transpose()?;
    let admin_address = admin.as_ref().map(|(_, address)| *address);
    let mut listeners = vec![(listener, if admin.is_some() { Port::Clients } else { Port::Both })];
    listeners.extend(admin.map(|(listener, _)| (listener, Port::Admin)));
    let bound = [address].into_iter().chain(admin_address).collect::<Vec<_>>();
    let traces = start_tracing()?;
    let server = Arc::new(Server::new(config.clone(), metrics.clone(), &bound));
    let reload = Arc::new(Notify::new());
    obey_signals(server.clone(), reload.clone())
        .map_err(|error| Fault(format!("cannot listen for signals: {error}")))?;
    let serving = tokio::spawn(pointsman_server::serve(server.clone(), listeners));
    tracing::info!(%address, admin_address = admin_address.map(|address| address.to_string()), "starting");
    let opener = Opener::Server(Holder::new(&location.path, config.server.listen));
    let starting = async {
        let store = pointsman_store::open(opener, &config.store).await?;
        Gateway::start(config.clone(), store, metrics).await
    };
    if let Some(started) = server.stopping.run_until_cancelled(starting).await {
        let gateway = Arc::new(started?);
        server.open(&gateway);
        let _ = print(&welcome(&gateway, &location, address, admin_address.unwrap_or(address)));
        keep_current(&gateway, location, sources, address, reload);
    }
    let served = serving.await.map_err(|error| Fault(format!("the server failed: {error}")));
    let _ = tokio::task::spawn_blocking(|| traces.map(|traces| traces.shutdown())).await;
    served
}

fn obey_signals(server: Arc<Server>, reload: Arc<Notify>) -> std::io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = hang_up.recv() => { reload.notify_one(); continue }
                _ = terminate.recv() => {}
                _ = interrupt.recv() => if server.stopping.is_cancelled() { std::process::exit(130) },
            }
            tracing::info!("stopping once open requests have ended. Ctrl-C again stops at once");
            server.stopping.cancel();
        }
    });
    Ok(())
}

fn welcome(gateway: &Gateway, location: &Location, mut address: SocketAddr, console: SocketAddr) -> String {
    const MAX_LISTED: usize = 20;
    let config = &gateway.snapshot().config.clone();
    let needs_key = config.server.needs_key || gateway.services.keyring.closes(config);
    let scheme = if config.server.tls.is_some() { "https" } else { "http" };
    let key = if needs_key { " -H \"authorization: Bearer $KEY\"" } else { "" };
    let listening =
        format!("Pointsman is listening on {scheme}://{address}/v1\nIts console is at {scheme}://{console}/ui\n");
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let row = |(id, route): (usize, &Route)| {
        let matches = [
            (route.guard, "guard".into()),
            (route.has_examples(), counted(route.examples().count(), "utterance")),
            (!route.rules.is_empty(), counted(route.rules.len(), "rule")),
            (id == config.routing.default, "default".into()),
        ];
        let matches: Vec<String> = matches.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect();
        vec![route.name.to_string(), format!("-> {}", route.summary()), matches.join(", ")]
    };
    let more = config
        .routes
        .len()
        .checked_sub(MAX_LISTED)
        .filter(|more| *more > 0)
        .map(|more| vec![format!("and {more} more")]);
    let heading = format!("Routes, from {} (edits apply as you save):", location.path.display());
    let routes = section(&heading, config.routes.iter().enumerate().take(MAX_LISTED).map(row).chain(more));
    // Plain enough to stand inside a shell's quotes.
    let is_plain = |text: &&String| {
        text.len() <= 60 && text.chars().all(|letter| letter.is_alphanumeric() || " ?,.".contains(letter))
    };
    let mut utterances = config.routes.iter().filter(|route| !route.guard).flat_map(Route::examples);
    let body = json!({"model": "auto", "messages": [{"role": "user", "content": utterances.find(is_plain).map_or("Hello", String::as_str)}]});
    format!(
        "{listening}{routes}\nTry:\n  curl -i {scheme}://{address}/v1/chat/completions{key} -H 'content-type: application/json' \\\n    -d '{body}'\n "
    )
}
