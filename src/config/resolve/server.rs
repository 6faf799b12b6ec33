//! `server`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use url::Url;

use super::{Place, Resolver, file, values};
use crate::{KeyHash, Ledger, Limits, Secret, ServerSettings, is_loopback};

impl Resolver<'_> {
    pub(super) fn server(
        &mut self,
        server: file::ServerSection,
        ledger: &Ledger,
        has_includes: bool,
    ) -> ServerSettings {
        let place = Place::top("server");
        let default = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
        let configured = self.parsed(place.key("listen"), server.listen, values::address, default);
        let listen = self.location.listen.unwrap_or(configured);
        let max_body = self.parsed(place.key("max_body"), server.max_body, values::size, 32 << 20);
        if max_body == 0 {
            self.error(place.key("max_body"), "must be above zero");
        }
        let teams = self.teams(&place.key("teams"), server.teams, ledger);
        let api_keys = self.api_keys(&place.key("api_keys"), server.api_keys, &teams, ledger);
        let admin_key = server.admin_key.and_then(|key| self.accept(place.key("admin_key"), KeyHash::of_written(&key)));
        if let Some(key) = admin_key.and_then(|hash| api_keys.find(hash)) {
            self.error(place.key("admin_key"), format!("the client `{}` has the same key", key.name));
        }
        let is_for_people = !teams.is_empty() || server.sign_in.is_some();
        // Removing the last file of keys must neither stop a start, nor open the gateway to all.
        let expects_keys = (has_includes || admin_key.is_some()) && !is_loopback(listen);
        let needs_key = !api_keys.is_empty() || (!server.allow_anonymous && (is_for_people || expects_keys));
        if needs_key && api_keys.is_empty() && !is_for_people && has_includes {
            let warning = "no file has `server.api_keys`, so every client is refused but those with keys in the store";
            self.diagnostics.warn(place.key("listen"), warning);
        }
        let shutdown = place.key("shutdown");
        let server = ServerSettings {
            listen,
            admin_listen: server
                .admin_listen
                .and_then(|text| self.accept(place.key("admin_listen"), values::address(text.trim()))),
            max_body,
            log_text: server.log_text,
            allow_anonymous: server.allow_anonymous,
            needs_key,
            api_keys,
            teams,
            user_headers: server
                .user_headers
                .iter()
                .filter_map(|text| self.accept(place.key("user_headers"), user_header(text)))
                .collect(),
            sign_in: server.sign_in.and_then(|written| self.company_sign_in(&place.key("sign_in"), written)),
            admin_key: admin_key.map(|hash| Secret::new(Some(hash))),
            cors_origins: server
                .cors_origins
                .iter()
                .filter_map(|text| self.accept(place.key("cors_origins"), origin(text)))
                .collect(),
            allowed_hosts: server
                .allowed_hosts
                .iter()
                .filter_map(|text| self.accept(place.key("allowed_hosts"), host(text)))
                .collect(),
            shared_limits: server
                .shared_limits
                .filter(|url| !url.is_empty())
                .and_then(|url| self.accept(place.key("shared_limits"), redis_url(url))),
            limits: self.limits(&place.key("limits"), server.limits, max_body),
            shutdown_delay: self.parsed(shutdown.key("delay"), server.shutdown.delay, values::duration, Duration::ZERO),
            shutdown_timeout: self.parsed(
                shutdown.key("timeout"),
                server.shutdown.timeout,
                values::duration,
                Duration::from_secs(25),
            ),
            tls: server.tls.and_then(|tls| self.tls(&place.key("tls"), &tls)),
        };
        self.accept(place.key("listen"), server.may_listen_on(listen));
        server
    }

    fn limits(&mut self, place: &Place, limits: file::Limits, max_body: usize) -> Limits {
        let buffered_bodies = self.parsed(
            place.key("buffered_bodies"),
            limits.buffered_bodies,
            values::size,
            (max_body * 2).max(256 << 20),
        );
        if buffered_bodies < max_body * 2 {
            self.error(place.key("buffered_bodies"), "must be at least twice `max_body`");
        }
        Limits {
            connections: limits.connections.unwrap_or(10_000),
            requests: limits.requests.unwrap_or(4096),
            buffered_bodies,
            stalled_client: self.parsed(
                place.key("stalled_client"),
                limits.stalled_client,
                values::duration,
                Duration::from_secs(75),
            ),
            slow_client: self.parsed(
                place.key("slow_client"),
                limits.slow_client,
                values::duration,
                Duration::from_secs(10),
            ),
        }
    }

    fn tls(&mut self, place: &Place, tls: &file::Tls) -> Option<Arc<rustls::ServerConfig>> {
        let chain = self.read(place.key("cert"), &tls.cert);
        let key = self.read(place.key("key"), &tls.key);
        let chain = CertificateDer::pem_slice_iter(chain?.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty());
        let chain = self.accept(place.key("cert"), chain.ok_or("the file holds no PEM certificate"));
        let key = PrivateKeyDer::from_pem_slice(key?.as_bytes())
            .map_err(|_| "the file holds no PEM private key without a passphrase");
        let key = self.accept(place.key("key"), key)?;
        let chain = chain?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let built = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = self
            .accept(place.clone(), built.map_err(|error| format!("the key does not suit the certificate: {error}")))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Some(Arc::new(config))
    }
}

fn user_header(text: &str) -> Result<http::HeaderName, &'static str> {
    let name = values::header_name(text.trim())?;
    let holds_key = ["authorization", "api-key", "x-api-key", "x-pointsman-key", "cookie"].contains(&name.as_str());
    if holds_key { Err("this header holds a secret, and users' names are stored") } else { Ok(name) }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/').to_lowercase();
    match Url::parse(&text) {
        _ if text == "*" => Ok(text),
        Ok(url) if url.has_host() && matches!(url.path(), "" | "/") && url.query().is_none() => {
            Ok(if url.origin().is_tuple() { url.origin().ascii_serialization() } else { text })
        }
        _ => Err("expected an origin with no path, such as https://chat.example.com"),
    }
}

fn host(text: &str) -> Result<String, &'static str> {
    let authority =
        text.trim().parse::<http::uri::Authority>().map_err(|_| "expected a host name, such as llm.example.com")?;
    Ok(authority.host().to_lowercase())
}

fn redis_url(text: String) -> Result<String, &'static str> {
    let is_usable = redis::Client::open(text.as_str()).is_ok();
    is_usable.then_some(text).ok_or("expected redis://[:PASSWORD@]HOST[:PORT][/DATABASE]. TLS is not supported")
}
