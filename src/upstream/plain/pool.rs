//! The open connections to one address that are not in use.

use std::{
    io::ErrorKind,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::BytesMut;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::{net::TcpStream, time::Instant};
use tower_service::Service;

use crate::upstream::clients::PLAIN_IDLE_TIME;

pub struct Connection {
    pub socket: TcpStream,
    pub unread: BytesMut,
}

pub struct Pool {
    uri: Uri,
    connector: HttpConnector,
    /// Each with the time at which it was put back, oldest first.
    idle: Mutex<Vec<(Instant, Box<Connection>)>>,
}

impl Pool {
    pub fn new(uri: Uri, connect_timeout: Duration) -> Arc<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(connect_timeout));
        connector.set_keepalive(Some(Duration::from_secs(15)));
        let pool = Arc::new(Self { uri, connector, idle: Mutex::default() });
        let swept = Arc::downgrade(&pool);
        tokio::spawn(async move {
            while swept.upgrade().map(|pool| pool.close_stale()).is_some() {
                tokio::time::sleep(PLAIN_IDLE_TIME).await;
            }
        });
        pool
    }

    pub async fn connect(&self) -> Result<Box<Connection>, Box<dyn std::error::Error + Send + Sync>> {
        let socket = self.connector.clone().call(self.uri.clone()).await?.into_inner();
        Ok(Box::new(Connection { socket, unread: BytesMut::new() }))
    }

    /// The latest first, so that the ones left from a burst grow stale.
    pub fn take(&self) -> Option<Box<Connection>> {
        // Anything to read is a close, or bytes that would be taken for the next reply.
        let is_quiet =
            |socket: &TcpStream| socket.try_read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let mut latest = std::iter::from_fn(|| self.lock().pop_if(|(since, _)| since.elapsed() < PLAIN_IDLE_TIME));
        latest.find(|(_, connection)| is_quiet(&connection.socket)).map(|(_, connection)| connection)
    }

    pub fn put(&self, connection: Box<Connection>) {
        if connection.unread.is_empty() {
            self.lock().push((Instant::now(), connection));
        }
    }

    fn close_stale(&self) {
        let stale: Vec<_> = self.lock().extract_if(.., |(since, _)| since.elapsed() >= PLAIN_IDLE_TIME).collect();
        // Closed once the lock is free.
        drop(stale);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(Instant, Box<Connection>)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
