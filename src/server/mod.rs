//! Listens, dispatches and drains.

mod body;
mod chat;
mod incoming;
mod listen;
mod models;
mod respond;

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::{error::ApiError, gateway::Gateway, telemetry::Metrics};
pub use listen::{bind, serve};

type Request = http::Request<hyper::body::Incoming>;
type Response = http::Response<body::Body>;

/// How long a request waits for a gateway that is still starting.
const START_WAIT: Duration = Duration::from_secs(30);
const SERVED: &str =
    "POST /v1/chat/completions, POST /v1/route, GET /v1/models, GET /healthz, GET /readyz and GET /metrics";

pub struct Server {
    /// Empty while the encoder loads. Health checks are answered meanwhile.
    pub gateway: SetOnce<Arc<Gateway>>,
    pub stopping: CancellationToken,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Copy)]
enum Endpoint {
    Chat,
    Route,
    Models,
    Health,
    Readiness,
    Metrics,
}

impl Endpoint {
    fn at(path: &str) -> Option<(Self, Method)> {
        Some(match path.trim_end_matches('/') {
            "/v1/chat/completions" | "/chat/completions" => (Self::Chat, Method::POST),
            "/v1/route" => (Self::Route, Method::POST),
            "/healthz" => (Self::Health, Method::GET),
            "/readyz" => (Self::Readiness, Method::GET),
            "/metrics" => (Self::Metrics, Method::GET),
            path => models::named_in(path).map(|_| (Self::Models, Method::GET))?,
        })
    }
}

impl Server {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { gateway: SetOnce::new(), stopping: CancellationToken::new(), metrics }
    }

    async fn handle(&self, request: Request) -> Response {
        self.dispatch(request).await.unwrap_or_else(|error| respond::error(&error))
    }

    async fn dispatch(&self, request: Request) -> Result<Response, ApiError> {
        let Some((endpoint, method)) = Endpoint::at(request.uri().path()) else {
            return Err(ApiError::new(
                StatusCode::NOT_FOUND,
                "not_found",
                format!("Nothing is at this path. Pointsman serves {SERVED}."),
            ));
        };
        if request.method() != method && !(request.method() == Method::HEAD && method == Method::GET) {
            let error = ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                format!("This path takes {method}."),
            );
            return Err(error.with_header("allow", if method == Method::GET { "GET, HEAD" } else { "POST" }));
        }
        match endpoint {
            Endpoint::Chat => Ok(chat::complete(self.ready().await?, request).await),
            Endpoint::Route => Box::pin(chat::explain(self.ready().await?, request)).await,
            Endpoint::Models => models::list(&self.ready().await?.snapshot(), request.uri().path()),
            Endpoint::Health => Ok(respond::text("text/plain", "ok\n")),
            Endpoint::Readiness if self.stopping.is_cancelled() => {
                Err(ApiError::unavailable("stopping", "The gateway is stopping."))
            }
            Endpoint::Readiness => {
                self.gateway.get().map(|_| respond::text("text/plain", "ready\n")).ok_or_else(starting)
            }
            Endpoint::Metrics => Ok(respond::text(prometheus::TEXT_FORMAT, self.metrics.render())),
        }
    }

    async fn ready(&self) -> Result<&Arc<Gateway>, ApiError> {
        match self.gateway.get() {
            Some(gateway) => Ok(gateway),
            None => tokio::time::timeout(START_WAIT, self.gateway.wait()).await.map_err(|_| starting()),
        }
    }
}

fn starting() -> ApiError {
    ApiError::unavailable("starting", "The gateway is still loading its encoder and its routes.")
}
