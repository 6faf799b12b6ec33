//! What is served at each path, and on which port.

use std::{borrow::Cow, collections::HashMap};

use http::{Method, StatusCode};

use pointsman_base::error::ApiError;
use pointsman_engine::pipeline::Operation;
use pointsman_wire::{ClientApi, relay::Kind};

use self::Path::{Api, ApiItem, ApiUnder, Exact, Item, Under};
use super::{HttpRequest, Port};

/// What follows the `?` of a URL.
pub type QueryString<'a> = HashMap<Cow<'a, str>, Cow<'a, str>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Pipeline(Operation),
    /// The dry run, whose protocol the query names.
    Route,
    StoredResponse,
    Models,
    Usage,
    Health,
    Readiness,
    Metrics,
    Console,
    SignIn,
    Admin(Admin),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Admin {
    Session,
    Status,
    Routes,
    Decisions,
    Spend,
    Traffic,
    Review,
    Comparisons,
    Replay,
    Route,
    Chat,
    Examples,
    Example,
    Keys,
    Key,
    Rotation,
    Audit,
    /// Only the admin is told that nothing is there.
    Unknown,
}

#[derive(Clone, Copy)]
enum Path {
    /// A client's, with or without `/v1` before it.
    Api(&'static str),
    /// The same, with an id after it.
    ApiItem(&'static str),
    /// The same, but the id may have slashes in it.
    ApiUnder(&'static str),
    Exact(&'static str),
    /// What comes before an id, and what after it.
    Item(&'static str, &'static str),
    Under(&'static str),
}

/// Every path that is served, with its methods. The first that fits is taken.
const ENDPOINTS: &[(Path, &str, Endpoint)] = &[
    (Api("/chat/completions"), "POST", Endpoint::Pipeline(Operation::Answer(ClientApi::Chat))),
    (Api("/responses"), "POST", Endpoint::Pipeline(Operation::Answer(ClientApi::Responses))),
    (Api("/messages"), "POST", Endpoint::Pipeline(Operation::Answer(ClientApi::Messages))),
    (Api("/messages/count_tokens"), "POST", Endpoint::Pipeline(Operation::CountTokens)),
    (Api("/embeddings"), "POST", Endpoint::Pipeline(Operation::Embed)),
    (Api("/responses/compact"), "POST", Endpoint::Pipeline(Operation::Compact)),
    (Api("/audio/transcriptions"), "POST", relayed(Kind::Transcription)),
    (Api("/audio/translations"), "POST", relayed(Kind::Translation)),
    (Api("/audio/speech"), "POST", relayed(Kind::Speech)),
    (Api("/images/generations"), "POST", relayed(Kind::Drawing)),
    (Api("/images/edits"), "POST", relayed(Kind::Editing)),
    (Api("/rerank"), "POST", relayed(Kind::Rerank)),
    // Cohere's client.
    (Api("/v2/rerank"), "POST", relayed(Kind::Rerank)),
    (Api("/moderations"), "POST", relayed(Kind::Moderation)),
    (Api("/completions"), "POST", relayed(Kind::Completion)),
    (Api("/feedback"), "POST", Endpoint::Pipeline(Operation::Feedback)),
    (Exact("/v1/route"), "POST", Endpoint::Route),
    (ApiItem("/responses/"), "GET, DELETE", Endpoint::StoredResponse),
    (Api("/models"), "GET, HEAD", Endpoint::Models),
    (ApiUnder("/models/"), "GET, HEAD", Endpoint::Models),
    (Api("/usage"), "GET", Endpoint::Usage),
    (Exact("/ui/sign-in"), "GET, POST", Endpoint::SignIn),
    (Exact("/ui"), "GET, HEAD", Endpoint::Console),
    (Under("/ui/"), "GET, HEAD", Endpoint::Console),
    (Exact("/metrics"), "GET, HEAD", Endpoint::Metrics),
    (Exact("/admin/session"), "GET", Endpoint::Admin(Admin::Session)),
    (Exact("/admin/status"), "GET", Endpoint::Admin(Admin::Status)),
    (Exact("/admin/routes"), "GET", Endpoint::Admin(Admin::Routes)),
    (Exact("/admin/decisions"), "GET", Endpoint::Admin(Admin::Decisions)),
    (Exact("/admin/spend"), "GET", Endpoint::Admin(Admin::Spend)),
    (Exact("/admin/traffic"), "GET", Endpoint::Admin(Admin::Traffic)),
    (Exact("/admin/review"), "GET", Endpoint::Admin(Admin::Review)),
    (Exact("/admin/comparisons"), "GET", Endpoint::Admin(Admin::Comparisons)),
    (Exact("/admin/replay"), "POST", Endpoint::Admin(Admin::Replay)),
    (Exact("/admin/route"), "POST", Endpoint::Admin(Admin::Route)),
    (Exact("/admin/chat"), "POST", Endpoint::Admin(Admin::Chat)),
    (Exact("/admin/examples"), "GET, POST", Endpoint::Admin(Admin::Examples)),
    (Under("/admin/examples/"), "DELETE", Endpoint::Admin(Admin::Example)),
    (Exact("/admin/keys"), "GET, POST", Endpoint::Admin(Admin::Keys)),
    (Item("/admin/keys/", "/rotate"), "POST", Endpoint::Admin(Admin::Rotation)),
    (Under("/admin/keys/"), "PATCH, DELETE", Endpoint::Admin(Admin::Key)),
    (Exact("/admin/audit"), "GET", Endpoint::Admin(Admin::Audit)),
    (Under("/admin/"), "", Endpoint::Admin(Admin::Unknown)),
    (Exact("/healthz"), "GET, HEAD", Endpoint::Health),
    // Claude Code asks for this as it starts.
    (Exact("/api/hello"), "GET, HEAD", Endpoint::Health),
    (Exact("/readyz"), "GET, HEAD", Endpoint::Readiness),
];

/// The providers' APIs that keep something between calls, which would tie a client to one backend.
const UNSERVED: [(&str, &str); 5] = [
    ("/files", "files"),
    ("/uploads", "files"),
    ("/batches", "batches"),
    ("/messages/batches", "batches"),
    ("/realtime", "realtime sessions"),
];
/// Where Azure's clients put the model's name.
const DEPLOYMENTS: &str = "/openai/deployments/";

const fn relayed(kind: Kind) -> Endpoint {
    Endpoint::Pipeline(Operation::Relay(kind))
}

/// An endpoint, with the methods that it takes.
#[derive(Clone, Copy)]
pub struct Found {
    pub endpoint: Endpoint,
    methods: &'static str,
}

pub fn find(method: &Method, path: &str, port: Port) -> Result<Found, ApiError> {
    let trimmed = path.trim_end_matches('/');
    let bare = bare(path);
    // These would pass for a response's id, or for a list of responses. OpenAI serves them, and this gateway does not.
    let is_unserved = bare == "/responses/input_tokens" || (bare == "/responses" && method == Method::GET);
    let fits = |own: Path| match own {
        Api(own) => bare == own,
        ApiItem(start) => bare.strip_prefix(start).is_some_and(|id| !id.contains('/')),
        ApiUnder(start) => bare.starts_with(start),
        Exact(own) => trimmed == own,
        Item(start, end) => trimmed.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        Under(start) => trimmed.starts_with(start),
    };
    match ENDPOINTS.iter().find(|(own, ..)| fits(*own)) {
        Some(&(_, methods, endpoint)) if !is_unserved && endpoint.is_on(port) => Ok(Found { endpoint, methods }),
        _ => Err(not_served(bare).filter(|_| port != Port::Admin).unwrap_or_else(|| not_found(port))),
    }
}

fn not_served(path: &str) -> Option<ApiError> {
    let is_under = |start: &str| path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let (_, what) = UNSERVED.into_iter().find(|(start, _)| is_under(start))?;
    let message = format!("Pointsman does not serve {what}. Call the provider itself for those.");
    Some(ApiError::new(StatusCode::NOT_FOUND, "not_served", message))
}

impl Found {
    pub fn check_method(self, method: &Method) -> Result<(), ApiError> {
        if self.methods.split(',').any(|allowed| method == allowed.trim_start()) {
            Ok(())
        } else {
            Err(wrong_method(self.methods))
        }
    }
}

impl Endpoint {
    pub fn is_for_clients(self) -> bool {
        matches!(self, Self::Pipeline(_) | Self::Route | Self::StoredResponse | Self::Models | Self::Usage)
    }

    fn is_on(self, port: Port) -> bool {
        match self {
            Self::Health | Self::Readiness => true,
            _ if self.is_for_clients() => port != Port::Admin,
            _ => port != Port::Clients,
        }
    }
}

/// It names the first path of each endpoint on this port, unless that has an id in it.
pub fn not_found(port: Port) -> ApiError {
    let mut served: Vec<_> = ENDPOINTS.iter().filter(|(.., endpoint)| endpoint.is_on(port)).collect();
    served.dedup_by_key(|(.., endpoint)| *endpoint);
    let named = served.into_iter().filter_map(|(path, methods, _)| {
        let method = methods.split(", ").next()?;
        match path {
            Api(path) => Some(format!("{method} /v1{path}")),
            Exact(path) => Some(format!("{method} {path}")),
            ApiItem(_) | ApiUnder(_) | Item(..) | Under(_) => None,
        }
    });
    let message = format!("Nothing is at this path. Here Pointsman serves {}.", named.collect::<Vec<_>>().join(", "));
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
}

/// A path without the version, which a client's base URL may lack or, for Anthropic's clients, have once too often.
/// It is also without what Azure's clients put in front.
fn bare(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    if let Some((_, endpoint)) = split_at_deployment(path) {
        return endpoint;
    }
    let mut rest = without_version(path);
    if let Some(after) = rest.strip_prefix("/openai") {
        rest = without_version(after);
    }
    rest
}

fn without_version(mut rest: &str) -> &str {
    while let Some(after) = rest.strip_prefix("/v1") {
        rest = after;
    }
    rest
}

/// A deployment's name, which may have slashes in it, and the endpoint after it.
fn split_at_deployment(path: &str) -> Option<(&str, &str)> {
    let rest = without_version(path).strip_prefix(DEPLOYMENTS)?;
    ENDPOINTS.iter().find_map(|(own, ..)| match own {
        Api(own) => Some((rest.strip_suffix(own)?, *own)),
        _ => None,
    })
}

pub fn deployment_in(path: &str) -> Option<String> {
    let (name, _) = split_at_deployment(path.trim_end_matches('/'))?;
    Some(percent_encoding::percent_decode_str(name).decode_utf8_lossy().into())
}

/// What follows `/models` or `/responses` in a path.
pub fn id_in(path: &str) -> String {
    let id = bare(path).splitn(3, '/').nth(2).unwrap_or_default();
    percent_encoding::percent_decode_str(id).decode_utf8_lossy().into()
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

fn wrong_method(allowed: &'static str) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("This path takes {allowed}."))
        .with_header("allow", allowed)
}

pub fn wants_csv(query: &QueryString) -> Result<bool, ApiError> {
    match query.get("format").map(|format| &**format) {
        None | Some("json") => Ok(false),
        Some("csv") => Ok(true),
        Some(_) => Err(ApiError::invalid("format", "`format` must be json or csv.")),
    }
}
