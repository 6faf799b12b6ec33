//! What is served at each path, and on which port.

use std::{borrow::Cow, collections::HashMap};

use http::{Method, StatusCode};

use pointsman_base::error::ApiError;
use pointsman_wire::ClientApi;

use super::{HttpRequest, Port};

/// What follows the `?` of a URL.
pub type QueryString<'a> = HashMap<Cow<'a, str>, Cow<'a, str>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Conversation(ClientApi),
    CountTokens,
    StoredResponse,
    Embeddings,
    Route,
    Feedback,
    Models,
    Health,
    Readiness,
    Metrics,
    Admin,
    Console,
}

/// A path without the version, which a client's base URL may lack or, for Anthropic's clients, have once too often.
fn bare(path: &str) -> &str {
    path.trim_end_matches('/').trim_start_matches("/v1")
}

/// What follows `/models` or `/responses` in a path.
pub fn id_in(path: &str) -> String {
    let id = bare(path).splitn(3, '/').nth(2).unwrap_or_default();
    percent_encoding::percent_decode_str(id).decode_utf8_lossy().into()
}

impl Endpoint {
    pub fn at(method: &Method, path: &str, port: Port) -> Result<Self, ApiError> {
        let endpoint = match (path.trim_end_matches('/'), bare(path)) {
            (_, "/chat/completions") => Some(Self::Conversation(ClientApi::Chat)),
            // There is no list of responses to get.
            (_, "/responses") if method != Method::GET => Some(Self::Conversation(ClientApi::Responses)),
            // Endpoints of OpenAI's that are not served, and no responses' ids.
            (_, "/responses/compact" | "/responses/input_tokens") => None,
            (_, "/messages") => Some(Self::Conversation(ClientApi::Messages)),
            (_, "/messages/count_tokens") => Some(Self::CountTokens),
            (_, "/embeddings") => Some(Self::Embeddings),
            ("/v1/route", _) => Some(Self::Route),
            (_, "/feedback") => Some(Self::Feedback),
            // Claude Code asks for the second as it starts.
            ("/healthz" | "/api/hello", _) => Some(Self::Health),
            ("/readyz", _) => Some(Self::Readiness),
            ("/metrics", _) => Some(Self::Metrics),
            (path, _) if path == "/ui" || path.starts_with("/ui/") => Some(Self::Console),
            (path, _) if path.starts_with("/admin/") => Some(Self::Admin),
            (_, path) if path.strip_prefix("/responses/").is_some_and(|id| !id.contains('/')) => {
                Some(Self::StoredResponse)
            }
            (_, path) => (path == "/models" || path.starts_with("/models/")).then_some(Self::Models),
        };
        let is_served = |endpoint: &Self| match endpoint {
            Self::Health | Self::Readiness => true,
            _ if endpoint.is_for_clients() => port != Port::Admin,
            _ => port != Port::Clients,
        };
        endpoint.filter(is_served).ok_or_else(|| not_found(port))
    }

    pub fn is_for_clients(self) -> bool {
        !matches!(self, Self::Health | Self::Readiness | Self::Metrics | Self::Admin | Self::Console)
    }

    pub fn check_method(self, method: &Method) -> Result<(), ApiError> {
        let allowed = match self {
            Self::Admin => return Ok(()),
            Self::Conversation(_) | Self::CountTokens | Self::Embeddings | Self::Route | Self::Feedback => "POST",
            Self::StoredResponse => "GET, DELETE",
            _ => "GET, HEAD",
        };
        allowed.split(", ").any(|one| method == one).then_some(()).ok_or_else(|| wrong_method(allowed))
    }
}

/// The protocol that `?api=` names, and else Chat Completions.
pub fn api_in_query(uri: &http::Uri) -> Result<ClientApi, ApiError> {
    let named = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).find(|(name, _)| name == "api");
    let unknown = || ApiError::invalid("api", "`api` must be chat, responses or messages.");
    named.map_or(Ok(ClientApi::Chat), |(_, name)| ClientApi::named(&name).ok_or_else(unknown))
}

/// The protocol in whose shape a request's errors are written.
pub fn error_shape(request: &HttpRequest) -> ClientApi {
    let path = bare(request.uri().path());
    match path {
        "/chat/completions" | "/responses" | "/embeddings" => ClientApi::Chat,
        _ if path.starts_with("/messages") || request.headers().contains_key("anthropic-version") => {
            ClientApi::Messages
        }
        _ => api_in_query(request.uri()).unwrap_or_default(),
    }
}

pub fn wrong_method(allowed: &'static str) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("This path takes {allowed}."))
        .with_header("allow", allowed)
}

pub fn not_found(port: Port) -> ApiError {
    let clients = if port == Port::Admin {
        ""
    } else {
        "POST /v1/chat/completions, /v1/responses, /v1/messages, /v1/embeddings, /v1/route and /v1/feedback, GET /v1/models, "
    };
    let admin = if port == Port::Clients {
        ""
    } else {
        "GET /ui, GET /metrics, GET /admin/status, GET /admin/decisions, GET /admin/traffic, GET /admin/spend, /admin/examples, "
    };
    let message =
        format!("Nothing is at this path. Pointsman serves {clients}{admin}GET /healthz and GET /readyz here.");
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
}

pub fn wants_csv(query: &QueryString) -> Result<bool, ApiError> {
    match query.get("format").map(|format| &**format) {
        None | Some("json") => Ok(false),
        Some("csv") => Ok(true),
        Some(_) => Err(ApiError::invalid("format", "`format` must be json or csv.")),
    }
}
