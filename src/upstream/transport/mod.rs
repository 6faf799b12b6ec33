//! The one way to a backend, plain or TLS, direct or through a proxy: pooled HTTP/1.1.
//!
//! Each call has a connection to itself, so no request waits behind another. The request's own task writes and reads
//! the socket, where a general client passes each message through channels to a task of the connection's. That is
//! what this client earns over hyper's pooled one. `make bench-client` measures it, and it stays only while it gains
//! 15% or more on the TLS paths.

mod body;
mod connect;
mod exchange;
mod framing;
mod head;
#[cfg(feature = "hyper-client")]
mod hyper_client;
mod pool;
mod socket;

use std::{
    collections::{BTreeMap, HashSet},
    io,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use parking_lot::RwLock;
use tokio::time::Instant;
use url::{Position, Url};

use pointsman_base::error::root_cause;
use pointsman_config::Backend;
use pointsman_wire::{Call, Platform};

use super::clients::USER_AGENT;
pub use body::ReplyBody;
use connect::Connector;
use exchange::{Breakdown, Outbound, exchange};
use head::Head;
use pool::Pool;

/// A body up to this size is copied behind the head. That is quicker than a gathering write.
const MAX_COPIED: usize = 16 << 10;

static USUAL_FIELDS: [(HeaderName, HeaderValue); 3] = [
    (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
    // A compressor may hold deltas back.
    (header::ACCEPT_ENCODING, HeaderValue::from_static("identity")),
    (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
];

pub struct Post<'a> {
    pub call: &'a Call,
    /// These win over `headers`.
    pub configured: &'a HeaderMap,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub needs_new_connection: bool,
}

/// How far a call got. It is kept outside the call, which may be dropped at any point.
#[derive(Default)]
pub struct Progress {
    pub connecting: Option<Duration>,
    pub is_sent: bool,
}

pub struct Response {
    pub status: StatusCode,
    /// Its content type says that it is no stream of events.
    pub is_whole: bool,
    /// Its content type, unless that is JSON or a stream of events.
    pub other_type: Option<HeaderValue>,
    pub request_id: Option<String>,
    /// Only a refusal's are kept.
    pub headers: Option<Box<HeaderMap>>,
    pub body: ReplyBody,
}

/// No cause holds the URL, whose query may hold a key.
pub enum TransportError {
    /// Nothing was sent.
    Connect(String),
    /// A connection that had been idle closed at once. The backend may have read the request, and did no work.
    Stale(String),
    Midway(String),
}

impl TransportError {
    pub fn cause(&self) -> &str {
        let (Self::Connect(cause) | Self::Stale(cause) | Self::Midway(cause)) = self;
        cause
    }

    fn midway(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Midway(root_cause(error))
    }
}

/// The way to one replica.
pub struct Transport {
    url: Url,
    platform: Platform,
    connector: Connector,
    pool: Arc<Pool>,
}

#[derive(Default)]
pub struct Transports(RwLock<BTreeMap<(u64, Duration), Arc<Transport>>>);

impl Transports {
    pub fn to(&self, backend: &Backend, replica: usize) -> Arc<Transport> {
        let url = &backend.replicas[replica].url;
        let key = (backend.replicas[replica].id, backend.timeouts.connect);
        let known = self.0.read().get(&key).cloned();
        known.unwrap_or_else(|| {
            let pool = Pool::new(super::clients::idle_time(url));
            let transport = Arc::new(Transport {
                url: url.clone(),
                platform: backend.dialect.platform,
                connector: Connector::new(url, key.1),
                pool,
            });
            self.0.write().entry(key).or_insert(transport).clone()
        })
    }

    pub fn keep_only(&self, replicas: &HashSet<u64>) {
        self.0.write().retain(|(id, _), _| replicas.contains(id));
    }
}

impl Transport {
    pub async fn post(&self, post: Post<'_>, progress: &mut Progress) -> Result<Response, TransportError> {
        #[cfg(feature = "hyper-client")]
        if let Some(client) = &*hyper_client::CHOSEN {
            return futures::FutureExt::boxed(hyper_client::post(client, self, post, progress)).await;
        }
        let mut idle = if post.needs_new_connection { None } else { self.pool.take() };
        let request = self.outbound(&post);
        loop {
            let is_reused = idle.is_some();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => {
                    let started = Instant::now();
                    let connected = Box::pin(self.connector.connect()).await;
                    progress.connecting = Some(started.elapsed());
                    connected.map_err(|error| TransportError::Connect(root_cause(&*error)))?
                }
            };
            let patience = is_reused.then_some(self.connector.timeout);
            let (head, framing) = match exchange(&mut connection, &request, patience, &mut progress.is_sent).await {
                Ok(reply) => reply,
                Err(Breakdown::Unread) => {
                    progress.is_sent = false;
                    self.close_idle();
                    continue;
                }
                Err(Breakdown::ClosedAtOnce) => {
                    return Err(TransportError::Stale("the idle connection was closing".into()));
                }
                Err(Breakdown::Failed(error)) => return Err(TransportError::midway(&error)),
            };
            let Head { status, is_whole, other_type, request_id, headers, keeps_alive } = head;
            let mut body = ReplyBody::new(connection, framing, keeps_alive.then(|| self.pool.clone()));
            if headers.contains_key(header::CONTENT_ENCODING) {
                body = Box::pin(body.decompressed(headers.clone())).await;
            }
            let headers = (!status.is_success()).then(|| headers.into());
            return Ok(Response { status, is_whole, other_type, request_id, headers, body });
        }
    }

    pub fn close_idle(&self) {
        self.pool.clear();
    }

    pub fn url_of(&self, call: &Call) -> String {
        format!("{}{}", &self.url[..Position::AfterPort], self.target(call).concat())
    }

    /// The path and the query, in pieces.
    fn target<'a>(&'a self, call: &'a Call) -> [&'a str; 6] {
        let (base, version) = self.platform.base_path(call.protocol, self.url.path());
        // The query is kept, because Azure has its API version there.
        let query = self.url.query().unwrap_or_default();
        let joint = if query.is_empty() {
            ""
        } else if call.path.contains('?') {
            "&"
        } else {
            "?"
        };
        [base, version, "/", &call.path, joint, query]
    }

    /// All but `content-length`.
    fn fields<'a>(&'a self, post: &'a Post) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        let usual = USUAL_FIELDS.iter().filter(|(name, _)| post.call.headers.iter().all(|(own, _)| own != name));
        let own = self.connector.headers.iter().chain(&post.headers).chain(&post.call.headers).chain(usual);
        // Betas add up, so the client's go along with the configured ones.
        let is_kept = |name: &HeaderName| !post.configured.contains_key(name) || name.as_str().ends_with("-beta");
        own.filter(move |(name, _)| is_kept(name)).map(|(name, value)| (name, value)).chain(post.configured)
    }

    fn outbound<'a>(&self, post: &Post<'a>) -> Outbound<'a> {
        let length: usize = post.call.body.iter().map(Bytes::len).sum();
        let (copied, rest) = post.call.body.split_at(if length <= MAX_COPIED { post.call.body.len() } else { 0 });
        let mut start = Vec::with_capacity(512 + if rest.is_empty() { length } else { 0 });
        start.extend_from_slice(if post.call.body.is_empty() { b"GET " } else { b"POST " });
        start.extend_from_slice(self.connector.target_prefix().as_bytes());
        for part in self.target(post.call) {
            start.extend_from_slice(part.as_bytes());
        }
        start.extend_from_slice(b" HTTP/1.1\r\n");
        let mut add = |name: &HeaderName, value: &[u8]| {
            for part in [name.as_str().as_bytes(), b": ", value, b"\r\n"] {
                start.extend_from_slice(part);
            }
        };
        for (name, value) in self.fields(post) {
            add(name, value.as_bytes());
        }
        add(&header::CONTENT_LENGTH, itoa::Buffer::new().format(length).as_bytes());
        start.extend_from_slice(b"\r\n");
        for piece in copied {
            start.extend_from_slice(piece);
        }
        Outbound { start, rest }
    }
}

fn closed_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed before the reply was complete")
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the reply has {what}"))
}
