//! How the gateway listens and whom it serves, as it is resolved.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;

use super::{Period, RouteId};

pub struct ServerSettings {
    pub listen: SocketAddr,
    pub admin_listen: Option<SocketAddr>,
    pub max_body: usize,
    pub log_text: bool,
    pub allow_anonymous: bool,
    pub api_keys: Vec<Arc<ApiKey>>,
    /// Clients need a key. There may be none left to give them, if all have been revoked.
    pub needs_key: bool,
    pub admin_key: Option<Secret>,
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
    pub secret: Secret,
    /// The secret follows it.
    pub(super) file: Option<PathBuf>,
    /// The config's file that lists it.
    pub(super) written_in: PathBuf,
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

/// A key, of which only the hash is kept. It can be revoked while its config is in use.
pub struct Secret {
    /// `None` while its file is gone.
    hash: ArcSwapOption<blake3::Hash>,
    /// The config's files no longer have it.
    is_unlisted: AtomicBool,
}

impl Secret {
    pub(super) fn new(hash: Option<blake3::Hash>) -> Self {
        Self { hash: hash.map(Arc::new).into(), is_unlisted: AtomicBool::new(false) }
    }

    /// Hashes are compared in constant time.
    pub fn is(&self, hash: blake3::Hash) -> bool {
        self.hash.load().as_deref() == Some(&hash) && !self.is_unlisted.load(Ordering::Relaxed)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.hash().is_some() && self.hash() == other.hash()
    }

    pub(super) fn hash(&self) -> Option<blake3::Hash> {
        self.hash.load().as_deref().copied()
    }

    /// Returns whether that is a change.
    pub(super) fn replace(&self, hash: Option<blake3::Hash>) -> bool {
        self.hash.swap(hash.map(Arc::new)).as_deref() != hash.as_ref()
    }

    /// Returns whether that revokes it.
    pub(super) fn set_listed(&self, is_listed: bool) -> bool {
        !self.is_unlisted.swap(!is_listed, Ordering::Relaxed) && !is_listed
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
        if is_loopback(address) || self.allow_anonymous || self.needs_key {
            return Ok(());
        }
        Err(format!(
            "anyone who can reach {address} could use the backends. \
             Add `server.api_keys`, listen on 127.0.0.1, or set `server.allow_anonymous: true` to accept that"
        ))
    }
}
