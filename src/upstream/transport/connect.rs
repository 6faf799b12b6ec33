//! Opens a connection: TCP, then a proxy's tunnel if the environment names one, then TLS.

use std::{
    future::poll_fn,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::BytesMut;
use http::{HeaderName, HeaderValue, Uri, header};
use hyper_util::client::{
    legacy::connect::{
        HttpConnector,
        proxy::{SocksV4, SocksV5},
    },
    proxy::matcher::{Intercept, Matcher},
};
use rustls::{ClientConfig, pki_types::ServerName};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{Instant, timeout},
};
use tokio_rustls::TlsConnector;
use tower_service::Service;
use url::{Position, Url};

use pointsman_config::is_on_loopback;

use super::{
    closed_early,
    head::Head,
    socket::{Connection, Socket},
};

type Error = Box<dyn std::error::Error + Send + Sync>;

const SOCKS_PORT: u16 = 1080;

/// Made at the first use, so that plain HTTP works on a system without root certificates.
pub static TLS: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| {
    let mut config = ClientConfig::with_platform_verifier()?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config))
});

pub struct Connector {
    origin: Uri,
    proxy: Option<Intercept>,
    /// The origin, for a proxy that is sent each request itself.
    target_prefix: String,
    /// `host`, and the credentials for such a proxy.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub timeout: Duration,
}

impl Connector {
    pub fn new(url: &Url, timeout: Duration) -> Self {
        let origin: Uri = url[..Position::AfterPort].parse().unwrap_or_default();
        let proxy = Matcher::from_system().intercept(&origin).filter(|_| !is_on_loopback(url));
        let forwarding = proxy.as_ref().filter(|proxy| url.scheme() == "http" && !is_socks(proxy));
        let host = url[Position::BeforeHost..Position::AfterPort].parse().ok().map(|host| (header::HOST, host));
        let credentials = forwarding.and_then(|proxy| Some((header::PROXY_AUTHORIZATION, proxy.basic_auth()?.clone())));
        let target_prefix = forwarding.map(|_| url[..Position::AfterPort].into()).unwrap_or_default();
        Self { origin, proxy, target_prefix, headers: host.into_iter().chain(credentials).collect(), timeout }
    }

    pub fn target_prefix(&self) -> &str {
        &self.target_prefix
    }

    pub async fn connect(&self) -> Result<Box<Connection>, Error> {
        timeout(self.timeout, self.open()).await.map_err(|_| "connecting timed out")?.map(Box::new)
    }

    async fn open(&self) -> Result<Connection, Error> {
        let started = Instant::now();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Shared out among a name's addresses.
        tcp.set_connect_timeout(Some(self.timeout));
        // A peer that vanishes is noticed within 30 s, and a NAT keeps its entry.
        tcp.set_keepalive(Some(Duration::from_secs(15)));
        tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
        tcp.set_keepalive_retries(Some(3));
        let (stream, peer) = match &self.proxy {
            Some(proxy) if is_socks(proxy) => (self.through_socks(tcp, proxy).await?, &self.origin),
            proxy => {
                let first_hop = proxy.as_ref().map_or(&self.origin, Intercept::uri);
                (tcp.call(first_hop.clone()).await?.into_inner(), first_hop)
            }
        };
        let round_trip = started.elapsed();
        let mut connection =
            Connection { socket: secured(Socket::Tcp(stream), peer).await?, unread: BytesMut::new(), round_trip };
        if let Some(proxy) = self.proxy.as_ref().filter(|proxy| self.target_prefix.is_empty() && !is_socks(proxy)) {
            self.tunnel(&mut connection, proxy).await?;
            connection.socket = secured(connection.socket, &self.origin).await?;
        }
        Ok(connection)
    }

    /// As in curl, `socks5h` and `socks4a` leave the host's name to the proxy.
    async fn through_socks(&self, tcp: HttpConnector, proxy: &Intercept) -> Result<TcpStream, Error> {
        let address: Uri = format!("http://{}", host_and_port(proxy.uri())).parse()?;
        let target: Uri = format!("http://{}", host_and_port(&self.origin)).parse()?;
        let scheme = proxy.uri().scheme_str().unwrap_or_default();
        let resolves_here = matches!(scheme, "socks4" | "socks5");
        if scheme.starts_with("socks4") {
            return Ok(SocksV4::new(address, tcp).local_dns(resolves_here).call(target).await?.into_inner());
        }
        let mut socks = SocksV5::new(address, tcp).local_dns(resolves_here);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        Ok(socks.call(target).await?.into_inner())
    }

    async fn tunnel(&self, connection: &mut Connection, proxy: &Intercept) -> Result<(), Error> {
        let target = host_and_port(&self.origin);
        let credentials = proxy.basic_auth().map(HeaderValue::to_str).transpose()?;
        let credentials = credentials.map(|value| format!("proxy-authorization: {value}\r\n")).unwrap_or_default();
        let request = format!("CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n{credentials}\r\n");
        connection.socket.write_all(request.as_bytes()).await?;
        connection.socket.flush().await?;
        loop {
            match Head::take_from(&mut connection.unread)? {
                Some((head, _)) if head.status.is_success() && connection.unread.is_empty() => return Ok(()),
                Some((head, _)) => return Err(format!("the proxy answered {}", head.status).into()),
                None if poll_fn(|context| connection.poll_fill(context, 0)).await? => {}
                None => return Err(closed_early().into()),
            }
        }
    }
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

fn host_and_port(uri: &Uri) -> String {
    let usual = match uri.scheme_str() {
        Some("http") => 80,
        Some("https") => 443,
        _ => SOCKS_PORT,
    };
    format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(usual))
}

async fn secured(socket: Socket, peer: &Uri) -> Result<Socket, Error> {
    if peer.scheme_str() != Some("https") {
        return Ok(socket);
    }
    let name = ServerName::try_from(peer.host().unwrap_or_default().trim_matches(['[', ']']).to_string())?;
    Ok(Socket::Tls(Box::new(TlsConnector::from(TLS.clone()?).connect(name, socket).await?)))
}
