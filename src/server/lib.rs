//! Listens, runs each request through the pipeline, and drains. It also serves the admin and the console.

// Proving that a request's future is `Send` goes through all of its phases.
#![recursion_limit = "256"]

mod access;
mod admin;
mod body;
mod capacity;
mod changes;
mod console;
mod delivery;
mod endpoint;
mod examples;
mod headers;
mod incoming;
mod keys;
mod listen;
mod models;
mod pages;
mod pipeline;
mod relayed;
mod respond;
mod roles;
mod sign_in;
mod spend;
mod stalls;
mod traffic;
mod usage;

use std::{
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{HeaderValue, Method, StatusCode, header};
use tokio::sync::SetOnce;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use pointsman_base::error::ApiError;
use pointsman_config::{Config, is_loopback};
use pointsman_context::telemetry::Metrics;
use pointsman_engine::{
    gateway::{Gateway, Snapshot},
    pipeline::{Engine, Operation},
};
use pointsman_routing::Caller;
use pointsman_wire::deletion;

use capacity::{ClientConnection, Counter};
use endpoint::{Endpoint, Found};
pub use listen::{bind, serve};
use pipeline::Sender;
use roles::Role;
use sign_in::Providers;

type HttpRequest = http::Request<hyper::body::Incoming>;
type Response = http::Response<body::ResponseBody>;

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
    engine: SetOnce<Arc<Engine>>,
    /// One replay at a time, because it shares the encoder with clients.
    replaying: tokio::sync::Mutex<()>,
    pub stopping: CancellationToken,
    /// Ends the requests that have outlasted the stop.
    aborted: CancellationToken,
    /// Closes the connections that are open even then.
    disconnected: CancellationToken,
    /// Those of all connections, which hold their requests' records.
    tasks: TaskTracker,
    /// Set a while after `stopping`. No request is taken from then on.
    is_closed: AtomicBool,
    first_config: Arc<Config>,
    /// Whether the clients' address is on loopback, and whether every address is.
    is_local: bool,
    is_all_local: bool,
    client_port: u16,
    providers: Providers,
    metrics: Arc<Metrics>,
    requests: Counter,
    buffered: Counter,
}

/// One connection's view of the server.
struct Handler {
    server: Arc<Server>,
    port: Port,
    address: IpAddr,
    connection: Arc<ClientConnection>,
    is_secure: bool,
    /// The connection is past the limit, and is served only to say so.
    is_refused: bool,
}

impl Server {
    /// `bound` holds the addresses in use, the clients' first.
    pub fn new(config: Arc<Config>, metrics: Arc<Metrics>, bound: &[SocketAddr]) -> Self {
        Self {
            engine: SetOnce::new(),
            replaying: Default::default(),
            stopping: CancellationToken::new(),
            aborted: CancellationToken::new(),
            disconnected: CancellationToken::new(),
            tasks: TaskTracker::new(),
            is_closed: AtomicBool::new(false),
            first_config: config,
            is_local: bound.first().copied().is_some_and(is_loopback),
            is_all_local: bound.iter().copied().all(is_loopback),
            client_port: bound.first().map_or(0, SocketAddr::port),
            providers: Providers::default(),
            requests: Counter::default(),
            buffered: Counter::default(),
            metrics,
        }
    }

    /// Requests are answered from here on.
    pub fn open(&self, gateway: &Arc<Gateway>) {
        let _ = self.engine.set(Engine::start(gateway.clone()));
    }

    fn config(&self) -> Arc<Config> {
        self.engine.get().map_or_else(|| self.first_config.clone(), |engine| engine.gateway.snapshot().config.clone())
    }

    async fn ready(&self) -> Result<&Arc<Engine>, ApiError> {
        match self.engine.get() {
            Some(engine) => Ok(engine),
            None => Box::pin(tokio::time::timeout(START_WAIT, self.engine.wait())).await.map_err(|_| starting()),
        }
    }

    fn count_refusal(&self, error: &ApiError) {
        self.metrics.refusals.with_label_values(&[error.code]).inc();
    }
}

impl Handler {
    async fn handle(&self, request: HttpRequest) -> Response {
        self.connection.has_asked.store(true, Ordering::Relaxed);
        let method = request.method().clone();
        let uri = request.uri().clone();
        let shape = endpoint::error_shape(&request);
        let found = match self.is_refused {
            true => Err(ApiError::overloaded("connections")),
            false => endpoint::find(&method, uri.path(), self.port),
        };
        let is_from_page = request.headers().contains_key(header::ORIGIN)
            && found.as_ref().is_ok_and(|found| found.endpoint.is_for_clients());
        let cors = is_from_page.then(|| pages::cors_headers(&self.server.config().server, request.headers())).flatten();
        let is_preflight = cors.is_some() && method == Method::OPTIONS;
        let allowed = found.and_then(|found| match found.endpoint {
            // Its key is checked first, so that a stranger learns nothing of its paths.
            Endpoint::Admin(_) => Ok(found),
            _ => found.check_method(&method).map(|()| found),
        });
        let served = match allowed {
            _ if is_preflight => Ok(respond::empty(StatusCode::NO_CONTENT)),
            Ok(found) => self.dispatch(found, request).await,
            Err(error) => {
                Box::pin(incoming::drain(request)).await;
                Err(error)
            }
        };
        let mut response = served.unwrap_or_else(|error| {
            self.log_refusal(&method, uri.path(), &error);
            respond::error(shape, &error)
        });
        if let Some(cors) = cors {
            response.headers_mut().extend(*cors);
        }
        // Sends the client's next request through its load balancer again.
        if self.is_refused || self.server.stopping.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// For a request that has no record of its own.
    fn log_refusal(&self, method: &Method, path: &str, error: &ApiError) {
        const MAX_PATH_BYTES: usize = 100;
        if let Some(unlogged) = (path != "/readyz").then(|| self.server.metrics.refusal_lines.admit()).flatten() {
            tracing::info!(
                status = error.status.as_u16(),
                client = %self.address,
                method = &method.as_str()[..method.as_str().len().min(16)],
                path = &path[..path.floor_char_boundary(MAX_PATH_BYTES)],
                code = error.code,
                unlogged = Some(unlogged).filter(|count| *count > 0),
                "refused"
            );
        }
    }

    /// Checks the key of a request that has no body.
    async fn caller(&self, gateway: &Gateway, snapshot: &Snapshot, request: HttpRequest) -> Result<Caller, ApiError> {
        let (head, _) = request.into_parts();
        let (key, user) = self.authenticate(gateway, snapshot, &head, Sender::Client).await?;
        Ok(Caller { headers: head.headers, key, user, ..Caller::default() })
    }

    async fn metrics(&self, request: HttpRequest) -> Response {
        let server = &*self.server;
        let mut shows_keys = self.port == Port::Admin;
        if let Some(engine) = server.engine.get() {
            let visitor = server.known_visitor(&engine.gateway, &server.config().server, request.headers()).await;
            shows_keys |= visitor.is_ok_and(|visitor| visitor.is_some_and(|visitor| visitor.role >= Role::Viewer));
            engine.gateway.measure();
            if shows_keys {
                engine.ledger.budgets.measure();
            }
        }
        respond::text(prometheus::TEXT_FORMAT, server.metrics.render(shows_keys))
    }

    async fn stored_response(&self, engine: &Engine, request: HttpRequest) -> Result<Response, ApiError> {
        let config = engine.gateway.snapshot().config.clone();
        let responses = &engine.responses;
        let id = endpoint::id_in(request.uri().path());
        let deletes = request.method() == Method::DELETE;
        let caller = self.caller(&engine.gateway, &engine.gateway.snapshot(), request).await?;
        engine.count_request(&caller, &config).await.inspect_err(|error| self.server.count_refusal(error))?;
        let owner = &caller.owner().unwrap_or_default();
        let json = match deletes {
            true => responses.delete(owner, &id, &config).await.map(|()| deletion(&id)),
            false => responses.get(owner, &id, &config).await,
        };
        json.map(respond::written)
    }

    async fn dispatch(&self, found: Found, request: HttpRequest) -> Result<Response, ApiError> {
        let server = &*self.server;
        match found.endpoint {
            Endpoint::Pipeline(operation) => {
                self.serve(server.ready().await?, operation, request, Sender::Client).await
            }
            Endpoint::Route => {
                let operation = Operation::Explain(endpoint::api_in_query(request.uri())?);
                Box::pin(self.serve(server.ready().await?, operation, request, Sender::Client)).await
            }
            Endpoint::StoredResponse => Box::pin(self.stored_response(server.ready().await?, request)).await,
            Endpoint::Models => {
                let gateway = &server.ready().await?.gateway;
                let wanted = endpoint::id_in(request.uri().path());
                let api = endpoint::error_shape(&request);
                let caller = Box::pin(self.caller(gateway, &gateway.snapshot(), request)).await?;
                Box::pin(models::list(gateway, &caller, api, &wanted)).await
            }
            Endpoint::Usage => {
                let engine = server.ready().await?;
                let snapshot = engine.gateway.snapshot();
                let uri = request.uri().clone();
                let caller = Box::pin(self.caller(&engine.gateway, &snapshot, request)).await?;
                Box::pin(usage::usage(engine, &snapshot.config, caller, &uri)).await
            }
            Endpoint::SignIn => Box::pin(server.sign_in(&server.ready().await?.gateway, request)).await,
            Endpoint::Admin(admin) => Box::pin(self.administer(server.ready().await?, admin, found, request)).await,
            Endpoint::Console => console::file(request.uri().path()).ok_or_else(|| endpoint::not_found(self.port)),
            Endpoint::Health => Ok(respond::text("text/plain", "ok\n")),
            Endpoint::Readiness if server.stopping.is_cancelled() => Err(stopping()),
            Endpoint::Readiness => {
                // It stays ready, because all replicas share the store, and most requests do not need it.
                let trouble = server.engine.get().ok_or_else(starting)?.gateway.services.store.upkeep.trouble();
                let but = trouble.map(|trouble| format!(", but {}", trouble.in_words())).unwrap_or_default();
                Ok(respond::text("text/plain", format!("ready{but}\n")))
            }
            Endpoint::Metrics => Ok(Box::pin(self.metrics(request)).await),
        }
    }
}

fn starting() -> ApiError {
    ApiError::unavailable("starting", "The gateway is still loading its encoder and its routes.")
}

fn stopping() -> ApiError {
    ApiError::unavailable("stopping", "The gateway is stopping.")
}

fn cut_short() -> ApiError {
    ApiError::unavailable(
        "stopping",
        "The gateway is stopping, and this request has outlasted `server.shutdown.timeout`.",
    )
}
