//! A config in which every name is known to exist and every value has been parsed.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use http::HeaderMap;
use serde_json::{Map, Value};
use url::Url;

use super::{Case, Flavor, LimitField, Pooling, Rule};

/// A position in `Config::routes`.
pub type RouteId = usize;

pub struct Config {
    pub server: Server,
    pub store: Store,
    pub encoder: Encoder,
    pub backends: Vec<Arc<Backend>>,
    pub routing: Routing,
    pub routes: Vec<Route>,
    pub tests: Vec<Case>,
    pub warnings: Vec<String>,
}

impl Config {
    pub fn route_named(&self, name: &str) -> Option<RouteId> {
        self.routes.iter().position(|route| &*route.name == name)
    }

    /// For a set of routes, as in `code + math`.
    pub fn names_of(&self, routes: &[RouteId]) -> String {
        routes.iter().map(|route| &*self.routes[*route].name).collect::<Vec<_>>().join(" + ")
    }

    pub fn route_names(&self) -> impl Iterator<Item = &str> {
        self.routes.iter().map(|route| &*route.name)
    }
}

pub struct Server {
    pub listen: SocketAddr,
    pub max_body: usize,
    pub log_text: bool,
    pub allow_anonymous: bool,
}

pub struct Store {
    pub uri: String,
    pub keep_unused: Duration,
}

#[derive(Clone, PartialEq)]
pub struct Encoder {
    pub source: EncoderSource,
    pub pooling: Option<Pooling>,
    pub query_prefix: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum EncoderSource {
    Hub(String),
    Folder(PathBuf),
    Remote { backend: Arc<Backend>, batch_size: usize },
}

/// Not `Debug`: it holds secrets.
#[derive(PartialEq)]
pub struct Backend {
    pub name: Arc<str>,
    pub url: Url,
    pub model: Option<String>,
    pub flavor: Flavor,
    /// The configured headers, with the key among them.
    pub headers: HeaderMap,
    /// What must be blanked out if the backend quotes it.
    pub secrets: Vec<String>,
    pub expose: bool,
    pub timeouts: Timeouts,
    pub stream_usage: Option<bool>,
    pub limit_field: Option<LimitField>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Timeouts {
    pub connect: Duration,
    pub first_byte: Duration,
    pub idle: Duration,
}

pub struct Routing {
    pub default: RouteId,
    pub allow_pinning: bool,
    pub multi_intent: bool,
    pub ignore_tags: Vec<String>,
    pub cache_size: usize,
}

pub struct Route {
    pub name: Arc<str>,
    /// From every source, without repeats. The description stands in if there is no other way to match.
    pub utterances: Vec<String>,
    pub min_confidence: Option<f32>,
    pub rules: Vec<Rule>,
    pub guard: bool,
    pub sticky: bool,
    pub action: Action,
}

impl Route {
    pub fn has_fixed_reply(&self) -> bool {
        matches!(self.action, Action::Reply(_))
    }

    pub fn backend(&self) -> Option<&Arc<Backend>> {
        match &self.action {
            Action::Reply(_) => None,
            Action::Forward(model) => Some(&model.backend),
        }
    }
}

pub enum Action {
    Reply(String),
    Forward(Model),
}

impl std::fmt::Display for Action {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Reply(_) => out.write_str("a fixed reply"),
            Self::Forward(model) => out.write_str(&model.backend.name),
        }
    }
}

/// A backend, and how a route asks it.
#[derive(Clone)]
pub struct Model {
    pub backend: Arc<Backend>,
    pub prompt: Option<String>,
    pub params: Map<String, Value>,
}
