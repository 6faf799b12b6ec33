//! Listens, authenticates, dispatches and drains.

mod access;
mod admin;
mod body;
mod capacity;
mod chat;
mod console;
mod endpoint;
mod headers;
mod incoming;
mod listen;
mod models;
mod rate;
mod respond;

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{HeaderValue, Method, StatusCode, header};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Config, is_loopback},
    error::ApiError,
    gateway::Gateway,
    learning::Learner,
    routing::Caller,
    telemetry::Metrics,
};
use capacity::{Connection, Counter};
use endpoint::Endpoint;
pub use listen::{bind, serve};
use rate::Limiter;

type Request = http::Request<hyper::body::Incoming>;
type Response = http::Response<body::Body>;

/// How long a request waits for a gateway that is still starting.
const START_WAIT: Duration = Duration::from_secs(30);

/// What one address serves.
#[derive(Clone, Copy, PartialEq)]
pub enum Port {
    Both,
    Clients,
    Admin,
}

pub struct Server {
    /// Empty while the encoder loads. Health checks are answered meanwhile.
    gateway: SetOnce<Arc<Gateway>>,
    learner: SetOnce<Learner>,
    pub stopping: CancellationToken,
    /// Set a while after `stopping`. No request is taken from then on.
    is_closed: AtomicBool,
    first_config: Arc<Config>,
    /// Whether the clients' address is on loopback, and whether every address is.
    is_local: bool,
    is_all_local: bool,
    metrics: Arc<Metrics>,
    requests: Counter,
    buffered: Counter,
    limiter: Arc<Limiter>,
}

/// One connection's view of the server.
struct Peer {
    server: Arc<Server>,
    port: Port,
    connection: Arc<Connection>,
}

impl Server {
    /// `bound` holds the addresses in use, the clients' first.
    pub fn new(config: Arc<Config>, metrics: Arc<Metrics>, bound: &[SocketAddr]) -> Self {
        Self {
            gateway: SetOnce::new(),
            learner: SetOnce::new(),
            stopping: CancellationToken::new(),
            is_closed: AtomicBool::new(false),
            first_config: config,
            is_local: bound.first().copied().is_some_and(is_loopback),
            is_all_local: bound.iter().copied().all(is_loopback),
            requests: Counter::default(),
            buffered: Counter::default(),
            limiter: Arc::new(Limiter::new(metrics.clone())),
            metrics,
        }
    }

    pub fn open(&self, gateway: &Arc<Gateway>) {
        let _ = (self.learner.set(Learner::start(gateway)).is_ok(), self.gateway.set(gateway.clone()).is_ok());
    }

    fn config(&self) -> Arc<Config> {
        self.gateway.get().map_or_else(|| self.first_config.clone(), |gateway| gateway.snapshot().config.clone())
    }

    async fn ready(&self) -> Result<&Arc<Gateway>, ApiError> {
        match self.gateway.get() {
            Some(gateway) => Ok(gateway),
            None => Box::pin(tokio::time::timeout(START_WAIT, self.gateway.wait())).await.map_err(|_| starting()),
        }
    }

    fn count_refusal(&self, error: &ApiError) {
        self.metrics.refusals.with_label_values(&[error.code]).inc();
    }
}

impl Peer {
    async fn handle(&self, request: Request) -> Response {
        self.connection.has_asked.store(true, Ordering::Relaxed);
        let endpoint = Endpoint::at(request.uri().path(), self.port);
        let is_from_page = request.headers().contains_key(header::ORIGIN)
            && endpoint.as_ref().is_ok_and(|endpoint| endpoint.is_for_clients());
        let cors =
            is_from_page.then(|| access::cors_headers(&self.server.config().server, request.headers())).flatten();
        let mut response = match endpoint {
            Ok(_) if cors.is_some() && request.method() == Method::OPTIONS => respond::empty(StatusCode::NO_CONTENT),
            Ok(endpoint) => self.dispatch(endpoint, request).await.unwrap_or_else(|error| respond::error(&error)),
            Err(error) => respond::error(&error),
        };
        if let Some(cors) = cors {
            response.headers_mut().extend(*cors);
        }
        // Sends the client's next request through its load balancer again.
        if self.server.stopping.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn dispatch(&self, endpoint: Endpoint, request: Request) -> Result<Response, ApiError> {
        let server = &*self.server;
        endpoint.check_method(request.method())?;
        match endpoint {
            Endpoint::Chat => Ok(self.complete(server.ready().await?, request, chat::Asker::Client).await),
            Endpoint::Route => Box::pin(self.explain(server.ready().await?, request, chat::Asker::Client)).await,
            Endpoint::Models => {
                let (snapshot, (head, _)) = (server.ready().await?.snapshot(), request.into_parts());
                let key = access::client(&snapshot.config.server, &head, server.is_local)?;
                models::list(&snapshot, &Caller { headers: head.headers, key, is_admin: false }, head.uri.path())
            }
            Endpoint::Admin => Box::pin(self.administer(server.ready().await?, request)).await,
            Endpoint::Console => console::file(request.uri().path()).ok_or_else(|| endpoint::not_found(self.port)),
            Endpoint::Health => Ok(respond::text("text/plain", "ok\n")),
            Endpoint::Readiness if server.stopping.is_cancelled() => Err(stopping()),
            Endpoint::Readiness => {
                server.gateway.get().map(|_| respond::text("text/plain", "ready\n")).ok_or_else(starting)
            }
            Endpoint::Metrics => {
                server.gateway.get().inspect(|gateway| gateway.measure());
                Ok(respond::text(prometheus::TEXT_FORMAT, server.metrics.render()))
            }
        }
    }
}

fn starting() -> ApiError {
    ApiError::unavailable("starting", "The gateway is still loading its encoder and its routes.")
}

fn stopping() -> ApiError {
    ApiError::unavailable("stopping", "The gateway is stopping.")
}
