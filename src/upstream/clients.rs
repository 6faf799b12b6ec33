//! HTTP clients for tools, each with its pool of connections.

use std::{collections::HashMap, time::Duration};

use parking_lot::RwLock;
use reqwest::{Client, redirect};
use url::Url;

use pointsman_config::is_on_loopback;

pub(super) const USER_AGENT: &str = concat!("pointsman/", env!("CARGO_PKG_VERSION"));

/// How long an unused connection is kept. uvicorn and llama.cpp close theirs after 5 s, and balancers after 60 s.
pub(super) fn idle_time(url: &Url) -> Duration {
    Duration::from_secs(if url.scheme() == "https" { 50 } else { 4 })
}

/// What reqwest can set only for a whole client.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Settings {
    connect_timeout: Duration,
    loopback: bool,
    tls: bool,
    follows_redirects: bool,
}

#[derive(Default)]
pub struct Clients(RwLock<HashMap<Settings, Client>>);

impl Clients {
    pub fn get(&self, url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
        self.with(url, connect_timeout, false)
    }

    /// It follows a 307 or a 308 within the origin.
    pub fn following(&self, url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
        self.with(url, connect_timeout, true)
    }

    fn with(&self, url: &Url, connect_timeout: Duration, follows_redirects: bool) -> reqwest::Result<Client> {
        let loopback = is_on_loopback(url);
        let tls = url.scheme() == "https";
        let settings = Settings { connect_timeout, loopback, tls, follows_redirects };
        if let Some(client) = self.0.read().get(&settings) {
            return Ok(client.clone());
        }
        let client = build(settings, idle_time(url))?;
        Ok(self.0.write().entry(settings).or_insert(client).clone())
    }
}

fn build(settings: Settings, idle_time: Duration) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(USER_AGENT)
        // A redirect to another host would take `api-key` and the configured headers along.
        .redirect(redirect::Policy::custom(move |next| {
            let stays =
                next.previous().len() < 5 && next.previous().iter().all(|url| url.origin() == next.url().origin());
            if settings.follows_redirects && stays && matches!(next.status().as_u16(), 307 | 308) {
                next.follow()
            } else {
                next.stop()
            }
        }))
        .connect_timeout(settings.connect_timeout)
        // On a shared HTTP/2 connection, one stalled call would hold up the others.
        .http1_only()
        .pool_idle_timeout(idle_time);
    if settings.loopback {
        builder = builder.no_proxy();
    }
    if !settings.tls {
        // Plain HTTP then works on a system without root certificates.
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}
