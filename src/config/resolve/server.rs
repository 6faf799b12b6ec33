//! `server`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use super::{Place, Resolver, file, values};
use crate::config::{ApiKey, Server};

impl Resolver<'_, '_> {
    pub(super) fn server(&mut self, server: file::Server) -> Server {
        let place = Place::top("server");
        let default = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
        let configured = self.parsed(place.key("listen"), server.listen, values::address, default);
        let listen = self.location.listen.unwrap_or(configured);
        let max_body = self.parsed(place.key("max_body"), server.max_body, values::size, 32 << 20);
        if max_body == 0 {
            self.error(place.key("max_body"), "must be above zero");
        }
        let server = Server {
            listen,
            max_body,
            log_text: server.log_text,
            allow_anonymous: server.allow_anonymous,
            api_keys: self.api_keys(&place.key("api_keys"), server.api_keys),
        };
        self.accept(place.key("listen"), server.may_listen_on(listen));
        server
    }

    fn api_keys(&mut self, place: &Place, listed: Vec<file::ApiKey>) -> Vec<Arc<ApiKey>> {
        let mut keys: Vec<Arc<ApiKey>> = Vec::new();
        for (index, key) in listed.into_iter().enumerate() {
            let place = place.item(index);
            self.accept(place.key("name"), values::name(&key.name));
            let Some(hash) = self.accept(place.key("key"), hashed(&key.key)) else { continue };
            if let Some(other) = keys.iter().find(|other| other.hash == hash) {
                self.error(place.key("key"), format!("`{}` has the same key", other.name));
            }
            let routes = key.routes.map(|names| {
                let mut routes: Vec<_> =
                    names.iter().filter_map(|name| self.route_named(place.key("routes"), name)).collect();
                routes.sort_unstable();
                routes
            });
            let (requests_per_minute, tokens_per_minute) = (key.requests_per_minute, key.tokens_per_minute);
            keys.push(Arc::new(ApiKey { name: key.name.into(), hash, requests_per_minute, tokens_per_minute, routes }));
        }
        keys
    }
}

fn hashed(key: &str) -> Result<blake3::Hash, &'static str> {
    let key = key.trim();
    let is_usable = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
    is_usable.then(|| blake3::hash(key.as_bytes())).ok_or("a key is one word of ASCII, and not empty")
}

impl Server {
    pub fn may_listen_on(&self, address: SocketAddr) -> Result<(), String> {
        if address.ip().to_canonical().is_loopback() || self.allow_anonymous || !self.api_keys.is_empty() {
            return Ok(());
        }
        Err(format!(
            "anyone who can reach {address} could use the backends. \
             Add `server.api_keys`, listen on 127.0.0.1, or set `server.allow_anonymous: true` to accept that"
        ))
    }
}
