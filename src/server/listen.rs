//! Accepts connections, and lets open ones finish when the gateway stops.

use std::{
    convert::Infallible,
    io::ErrorKind,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::BoxFuture;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::{
        conn::auto,
        graceful::{GracefulShutdown, Watcher},
    },
};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use pointsman_base::error::{ApiError, Fault};
use pointsman_wire::ClientApi;

use super::{
    Handler, Port, Server,
    capacity::{ClientConnections, Counter},
    stalls::WatchedStreams,
};

const BACKLOG: u32 = 4096;
/// Longer than the 60 s for which common load balancers keep a connection.
const IDLE_TIME: Duration = Duration::from_secs(75);
const MAX_HEADER_BYTES: usize = 32 << 10;
const MAX_HTTP2_STREAMS: u32 = 256;
/// Connections past the limit that are being told so, and how long each may take.
const MAX_REFUSING: usize = 128;
const REFUSING_TIME: Duration = Duration::from_secs(6);
/// How long such a connection has to begin its request, which says in what shape it wants the error.
const REQUEST_WAIT: Duration = Duration::from_millis(100);
/// For replies that have ended and are still being written.
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// `setting` names what chose the address, for the error.
pub fn bind(address: SocketAddr, setting: &str) -> Result<(TcpListener, SocketAddr), Fault> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    listen().map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => Fault(format!(
            "{address} is already in use. Stop the program that holds it, or choose another with {setting}"
        )),
        _ => Fault(format!("cannot listen on {address}: {error}. Choose another address with {setting}")),
    })
}

/// Returns once the server is stopping and its requests have ended or run out of time.
pub fn serve(server: Arc<Server>, listeners: Vec<(TcpListener, Port)>) -> BoxFuture<'static, ()> {
    // Boxed, so that the request path is compiled in this crate, and not in the less optimised binary.
    Box::pin(accept_until_stopped(server, listeners))
}

async fn accept_until_stopped(server: Arc<Server>, listeners: Vec<(TcpListener, Port)>) {
    // The usual soft limit of 1,024 files is about 500 streams.
    let files =
        rlimit::increase_nofile_limit(u64::MAX).map_or(usize::MAX, |files| files.try_into().unwrap_or(usize::MAX));
    let open = GracefulShutdown::new();
    let accepting = listeners.iter().map(|(listener, port)| accept(&server, listener, *port, &open, files / 5 * 2));
    tokio::select! {
        _ = futures::future::join_all(accepting.collect::<Vec<_>>()) => {}
        () = drain(&server) => {}
    }
    drop(listeners);
    let _ = timeout(FLUSH_TIME, open.shutdown()).await;
    // A call is in the ledger only once it has ended, so those that are still open are ended here.
    server.disconnected.cancel();
    server.tasks.close();
    let _ = timeout(FLUSH_TIME, server.tasks.wait()).await;
    if let Some(engine) = server.engine.get() {
        engine.gateway.services.background.stop().await;
    }
}

/// The ports stay open meanwhile, so that health checks get an answer.
async fn drain(server: &Server) {
    server.stopping.cancelled().await;
    let config = server.config();
    sleep(config.server.shutdown_delay).await;
    server.is_closed.store(true, Ordering::Relaxed);
    let deadline = Instant::now() + config.server.shutdown_timeout;
    while server.requests.used() > 0 {
        if Instant::now() > deadline {
            tracing::warn!(requests = server.requests.used(), "stopping with requests still open");
            return server.aborted.cancel();
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// `most` leaves files for a backend's connection beside each client's, and some for the store.
async fn accept(server: &Arc<Server>, listener: &TcpListener, port: Port, open: &GracefulShutdown, most: usize) {
    let connections = Arc::new(ClientConnections::default());
    let refusing = Counter::default();
    loop {
        let (stream, address) = match listener.accept().await {
            Ok((stream, address)) => (stream, address.ip().to_canonical()),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let config = server.config();
        let tls = config.server.tls.clone();
        let slow_client = config.server.limits.slow_client;
        let admitted = connections.admit(config.server.limits.connections.min(most));
        let connection = admitted.as_ref().map(|(_, it)| it.clone()).unwrap_or_default();
        let is_refused = admitted.is_none();
        tune(&stream, config.server.limits.stalled_client);
        let is_secure = tls.is_some();
        let peer = Arc::new(Handler {
            server: server.clone(),
            port,
            address,
            connection: connection.clone(),
            is_secure,
            is_refused,
        });
        let watcher = open.watcher();
        let serving = async move {
            if is_refused && tls.is_none() && timeout(REQUEST_WAIT, stream.peek(&mut [0])).await.is_err() {
                return Box::pin(refuse_unasked(stream)).await;
            }
            let Some(tls) = tls else { return speak(stream, peer, watcher).await };
            let securing = async { speak(TlsAcceptor::from(tls).accept(stream).await.ok()?, peer, watcher).await };
            Box::pin(securing).await
        };
        let Some((id, _)) = admitted else {
            // A client reads no answer until it has sent its request, so even a refusal has to take that in.
            server.metrics.refusals.with_label_values(&["overloaded"]).inc();
            if let Some(place) = refusing.take(1, MAX_REFUSING) {
                tokio::spawn(async move { (timeout(REFUSING_TIME, serving).await, drop(place)) });
            }
            continue;
        };
        let connections = connections.clone();
        let server = server.clone();
        tokio::spawn(async move {
            let watching = server.tasks.spawn(serving);
            let ending = watching.abort_handle();
            let silent = async {
                sleep(slow_client).await;
                if connection.has_asked.load(Ordering::Relaxed) {
                    std::future::pending().await
                }
            };
            // The connection has a task of its own, so that these are not polled with its every byte.
            tokio::select! {
                _ = watching => {}
                () = silent => {}
                () = connection.evicted.notified() => {}
                () = server.disconnected.cancelled() => {}
            }
            ending.abort();
            connections.closed(id);
        });
    }
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Arc<Handler>,
    watcher: Watcher,
) -> Option<()> {
    let limit = peer.server.config().server.limits.stalled_client;
    let tasks = peer.server.tasks.clone();
    let mut protocols = auto::Builder::new(WatchedStreams { limit, tasks });
    protocols.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_buf_size(MAX_HEADER_BYTES);
    // For the usual small reply, one copy costs less than a gathering write.
    protocols.http1().writev(false);
    let mut http2 = protocols.http2();
    http2.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIME).max_concurrent_streams(MAX_HTTP2_STREAMS);
    // The window is what a connection can send before any limit on bodies sees it.
    http2.max_header_list_size(MAX_HEADER_BYTES as u32).initial_connection_window_size(256 << 10);
    let service = service_fn(move |request| {
        let peer = peer.clone();
        async move { Ok::<_, Infallible>(peer.handle(request).await) }
    });
    watcher.watch(protocols.serve_connection(TokioIo::new(stream), service)).await.ok()
}

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn tune(stream: &TcpStream, stalled_client: Duration) {
    let socket = SockRef::from(stream);
    let _ = (stream.set_nodelay(true), socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(IDLE_TIME)));
    // Ends the connection of a client that has stopped reading its reply.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_user_timeout(Some(stalled_client));
}

/// Reads on after answering, because closing with a request unread would reset the connection and lose the answer.
async fn refuse_unasked(mut stream: TcpStream) -> Option<()> {
    let body = ClientApi::Chat.error_body(&ApiError::overloaded("connections"));
    let head =
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\nconnection: close";
    stream
        .write_all(&[format!("{head}\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat())
        .await
        .ok()?;
    stream.shutdown().await.ok()?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok().map(drop)
}
