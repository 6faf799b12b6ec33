//! HTTP clients, each with its pool of connections.

use std::{
    collections::HashMap,
    sync::{PoisonError, RwLock},
    time::Duration,
};

use reqwest::{Client, redirect};
use url::{Host, Url};

pub(super) const USER_AGENT: &str = concat!("pointsman/", env!("CARGO_PKG_VERSION"));
/// Below the 5 s after which uvicorn and llama.cpp close an idle connection, so that a request never races that.
pub(super) const PLAIN_IDLE_TIME: Duration = Duration::from_secs(4);

/// What reqwest can set only for a whole client.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Settings {
    connect_timeout: Duration,
    loopback: bool,
    tls: bool,
}

#[derive(Default)]
pub struct Clients(RwLock<HashMap<Settings, Client>>);

impl Clients {
    pub fn get(&self, url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
        let settings = Settings { connect_timeout, loopback: is_loopback(url), tls: url.scheme() == "https" };
        if let Some(client) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&settings) {
            return Ok(client.clone());
        }
        let client = build(settings)?;
        Ok(self.0.write().unwrap_or_else(PoisonError::into_inner).entry(settings).or_insert(client).clone())
    }
}

/// No proxy is used for these.
pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn build(settings: Settings) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(USER_AGENT)
        // A redirect to another host would take `api-key` and the configured headers along.
        .redirect(redirect::Policy::none())
        .connect_timeout(settings.connect_timeout)
        .pool_idle_timeout(if settings.tls { Duration::from_secs(50) } else { PLAIN_IDLE_TIME });
    if settings.loopback {
        builder = builder.no_proxy();
    }
    if !settings.tls {
        // Plain HTTP then works on a system without root certificates.
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}
