//! How the gateway listens and whom it serves, as it is resolved.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use super::RouteId;

pub struct Server {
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
}

pub struct ApiKey {
    pub name: Arc<str>,
    /// Hashes are compared in constant time, and the key itself is not kept.
    pub hash: blake3::Hash,
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u32>,
    /// Sorted.
    pub routes: Option<Vec<RouteId>>,
}

pub fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

impl Server {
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
