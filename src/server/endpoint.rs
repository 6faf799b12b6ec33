//! What is served at each path, and on which port.

use http::{Method, StatusCode};

use super::{Port, models};
use crate::error::ApiError;

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Chat,
    Route,
    Models,
    Health,
    Readiness,
    Metrics,
    Admin,
    Console,
}

impl Endpoint {
    pub fn at(path: &str, port: Port) -> Result<Self, ApiError> {
        let endpoint = match path.trim_end_matches('/') {
            "/v1/chat/completions" | "/chat/completions" => Some(Self::Chat),
            "/v1/route" => Some(Self::Route),
            "/healthz" => Some(Self::Health),
            "/readyz" => Some(Self::Readiness),
            "/metrics" => Some(Self::Metrics),
            path if path == "/ui" || path.starts_with("/ui/") => Some(Self::Console),
            path if path.starts_with("/admin/") => Some(Self::Admin),
            path => models::named_in(path).map(|_| Self::Models),
        };
        let is_served = |endpoint: &Self| match endpoint {
            Self::Health | Self::Readiness => true,
            _ if endpoint.is_for_clients() => port != Port::Admin,
            _ => port != Port::Clients,
        };
        endpoint.filter(is_served).ok_or_else(|| not_found(port))
    }

    pub fn is_for_clients(self) -> bool {
        matches!(self, Self::Chat | Self::Route | Self::Models)
    }

    pub fn check_method(self, method: &Method) -> Result<(), ApiError> {
        match (self, method) {
            (Self::Admin, _) | (Self::Chat | Self::Route, &Method::POST) => Ok(()),
            (Self::Chat | Self::Route, _) => Err(wrong_method("POST")),
            (_, &Method::GET | &Method::HEAD) => Ok(()),
            _ => Err(wrong_method("GET, HEAD")),
        }
    }
}

pub fn wrong_method(allowed: &'static str) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("This path takes {allowed}."))
        .with_header("allow", allowed)
}

pub fn not_found(port: Port) -> ApiError {
    let clients = if port == Port::Admin { "" } else { "POST /v1/chat/completions, POST /v1/route, GET /v1/models, " };
    let admin = if port == Port::Clients {
        ""
    } else {
        "GET /ui, GET /metrics, GET /admin/status, GET /admin/decisions, /admin/examples, "
    };
    let message =
        format!("Nothing is at this path. Pointsman serves {clients}{admin}GET /healthz and GET /readyz here.");
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
}
