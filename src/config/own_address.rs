//! A backend must not be the gateway itself.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::{Host, Url};

use pointsman_base::error::Fault;

use super::Config;

impl Config {
    /// Not a part of loading, because a command that serves nothing does not know where the gateway listens.
    pub fn refuse_own_address(&self, listen: SocketAddr) -> Result<(), Fault> {
        let is_own =
            |backend: &&std::sync::Arc<super::Backend>| backend.replicas.iter().any(|it| leads_to(&it.url, listen));
        let Some(backend) = self.backends.iter().find(is_own) else { return Ok(()) };
        Err(Fault(format!(
            "`backends.{}.url` is the gateway's own address, {listen}, so it would call itself. Give the backend its `url`, \
             or move the gateway with `server.listen` or `--listen`",
            backend.name
        )))
    }
}

fn leads_to(url: &Url, listen: SocketAddr) -> bool {
    let address: IpAddr = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        Some(Host::Domain("localhost")) if listen.ip().is_loopback() && listen.is_ipv6() => listen.ip(),
        Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
        _ => return false,
    };
    let address = if address.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address };
    let is_listened_on = address == listen.ip() || (listen.ip().is_unspecified() && address.is_loopback());
    is_listened_on && url.port_or_known_default() == Some(listen.port())
}
