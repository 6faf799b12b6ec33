//! Accepts connections, and lets open ones finish when the gateway stops.

use std::{convert::Infallible, io::ErrorKind, net::SocketAddr, sync::Arc, time::Duration};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{conn::auto, graceful::GracefulShutdown},
};
use tokio::net::{TcpListener, TcpSocket};

use super::Server;
use crate::error::Fault;

const BACKLOG: u32 = 4096;
/// Also how long an idle connection is kept: longer than the 60 s of common load balancers.
const HEADER_TIME: Duration = Duration::from_secs(75);
const DRAIN_TIME: Duration = Duration::from_secs(25);

pub fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Fault> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    listen().map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            Fault(format!("{address} is already in use. Stop the program that holds it, or choose another with `--listen` or `server.listen`"))
        }
        _ => Fault(format!("cannot listen on {address}: {error}. Choose another address with `--listen` or `server.listen`")),
    })
}

/// Returns once the server is stopping and its connections have ended or run out of time.
pub async fn serve(server: Arc<Server>, listener: TcpListener) {
    let mut protocols = auto::Builder::new(TokioExecutor::new());
    protocols.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
    let open = GracefulShutdown::new();
    while let Some(accepted) = server.stopping.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let server = server.clone();
        let service = service_fn(move |request| {
            let server = server.clone();
            async move { Ok::<_, Infallible>(server.handle(request).await) }
        });
        tokio::spawn(open.watch(protocols.serve_connection(TokioIo::new(stream), service).into_owned()));
    }
    drop(listener);
    if tokio::time::timeout(DRAIN_TIME, open.shutdown()).await.is_err() {
        tracing::warn!("stopping with requests still open");
    }
}
