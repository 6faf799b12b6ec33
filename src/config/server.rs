//! How the gateway listens and whom it serves, as it is resolved.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;

use super::{Period, RouteId};

pub struct ServerSettings {
    pub listen: SocketAddr,
    pub admin_listen: Option<SocketAddr>,
    pub max_body: usize,
    pub log_text: bool,
    pub allow_anonymous: bool,
    pub api_keys: Vec<Arc<ApiKey>>,
    pub admin_key: Option<blake3::Hash>,
    /// In lower case, as browsers send them.
    pub cors_origins: Vec<String>,
    pub allowed_hosts: Vec<String>,
    /// May hold a password.
    pub shared_limits: Option<String>,
    pub limits: Limits,
    pub shutdown_delay: Duration,
    pub shutdown_timeout: Duration,
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

pub struct Limits {
    pub connections: usize,
    pub requests: usize,
    pub buffered_bodies: usize,
    pub slow_client: Duration,
    pub stalled_client: Duration,
}

pub struct ApiKey {
    pub name: Arc<str>,
    /// The key itself is not kept. It follows `file`, and is empty once revoked.
    pub(super) hash: ArcSwapOption<blake3::Hash>,
    pub(super) file: Option<PathBuf>,
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u32>,
    /// Sorted.
    pub routes: Option<Vec<RouteId>>,
    pub budget: Option<KeyBudget>,
    pub is_recorded: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct KeyBudget {
    pub amount: f64,
    pub per: Period,
    /// `None` refuses a key that has spent it.
    pub then: Option<RouteId>,
}

impl ApiKey {
    /// Hashes are compared in constant time.
    pub fn is(&self, hash: blake3::Hash) -> bool {
        self.hash.load().as_deref() == Some(&hash)
    }

    /// Returns the earlier hash.
    pub(super) fn replace(&self, hash: Option<blake3::Hash>) -> Option<blake3::Hash> {
        self.hash.swap(hash.map(Arc::new)).as_deref().copied()
    }
}

pub(super) fn hashed(key: &str) -> Result<blake3::Hash, &'static str> {
    let key = key.trim();
    let is_usable = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
    is_usable.then(|| blake3::hash(key.as_bytes())).ok_or("a key is one word of ASCII, and not empty")
}

pub fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

impl ServerSettings {
    pub fn key_named(&self, name: &str) -> Option<&Arc<ApiKey>> {
        self.api_keys.iter().find(|key| &*key.name == name)
    }

    pub fn budgets(&self) -> impl Iterator<Item = (&Arc<str>, KeyBudget)> {
        self.api_keys.iter().filter_map(|key| Some((&key.name, key.budget?)))
    }

    pub fn may_listen_on(&self, address: SocketAddr) -> Result<(), String> {
        if is_loopback(address) || self.allow_anonymous || !self.api_keys.is_empty() {
            return Ok(());
        }
        Err(format!(
            "anyone who can reach {address} could use the backends. \
             Add `server.api_keys`, listen on 127.0.0.1, or set `server.allow_anonymous: true` to accept that"
        ))
    }
}
