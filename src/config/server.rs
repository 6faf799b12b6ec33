//! How the gateway listens and whom it serves, as it is resolved.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::HeaderName;
use indexmap::IndexMap;
use url::{Host, Url};

use super::{Budget, KeyList, Secret, SignIn, Team};

pub struct ServerSettings {
    pub listen: SocketAddr,
    pub admin_listen: Option<SocketAddr>,
    pub max_body: usize,
    pub log_text: bool,
    pub allow_anonymous: bool,
    pub api_keys: KeyList,
    /// Clients need a key, whatever the store holds. There may be none to give them.
    pub needs_key: bool,
    pub admin_key: Option<Secret>,
    pub teams: IndexMap<Arc<str>, Arc<Team>>,
    pub user_headers: Vec<HeaderName>,
    pub sign_in: Option<SignIn>,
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

pub fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

pub fn is_on_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Whether nobody on the way could change what is answered there.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_on_loopback(url))
}

impl ServerSettings {
    /// Of its keys, its teams and their users.
    pub fn budgets(&self) -> impl Iterator<Item = Budget> {
        let of_teams = self.teams.values().flat_map(|team| [team.caps, team.each_user]);
        of_teams.chain(self.api_keys.iter().map(|listed| listed.key.caps)).filter_map(|caps| caps.budget)
    }

    pub fn may_listen_on(&self, address: SocketAddr) -> Result<(), String> {
        if is_loopback(address) || self.allow_anonymous || self.needs_key {
            return Ok(());
        }
        Err(format!(
            "anyone who can reach {address} could use the backends. Add `server.api_keys`, or `server.admin_key` for keys \
             in the store. Or listen on 127.0.0.1, or set `server.allow_anonymous: true` to accept that"
        ))
    }
}
