//! A config in which every name is known to exist and every value has been parsed.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use serde_json::{Map, Value};

use super::{Backend, Case, Failover, Grounding, Knowledge, Pooling, Preset, Rule, Server, Tool, ToolKind, ToolUse};
use crate::wire::Request;

/// A position in `Config::routes`.
pub type RouteId = usize;

pub struct Config {
    pub server: Server,
    pub store: Store,
    pub encoder: Encoder,
    pub backends: Vec<Arc<Backend>>,
    pub routing: Routing,
    pub routes: Vec<Route>,
    pub(super) route_ids: HashMap<Arc<str>, RouteId>,
    pub tests: Vec<Case>,
    pub warnings: Vec<String>,
}

impl Config {
    pub fn route_named(&self, name: &str) -> Option<RouteId> {
        self.route_ids.get(name).copied()
    }

    /// Whether anything is matched by meaning.
    pub fn needs_encoder(&self) -> bool {
        self.routes.iter().any(|route| route.has_examples() || route.action.searches())
    }

    /// Whether the route blocks, or gives a fixed reply where the default would give a real answer.
    pub fn withholds_an_answer(&self, route: RouteId) -> bool {
        let (route, default) = (&self.routes[route], &self.routes[self.routing.default]);
        route.has_fixed_reply() && (route.guard || !default.has_fixed_reply())
    }

    /// For a set of routes, as in `code + math`.
    pub fn names_of(&self, routes: &[RouteId]) -> String {
        routes.iter().map(|route| &*self.routes[*route].name).collect::<Vec<_>>().join(" + ")
    }

    pub fn route_names(&self) -> impl Iterator<Item = &str> {
        self.routes.iter().map(|route| &*route.name)
    }
}

pub struct Store {
    pub uri: String,
    /// Nobody chose `uri`.
    pub is_default: bool,
    pub keep_unused: Duration,
    pub keep_responses: Duration,
    pub responses_size: usize,
}

#[derive(Clone, PartialEq)]
pub struct Encoder {
    pub source: EncoderSource,
    pub pooling: Option<Pooling>,
    pub query_prefix: Option<String>,
    pub passage_prefix: Option<String>,
}

pub(super) const DEFAULT_ENCODER: &str = "Xenova/all-MiniLM-L6-v2";

impl Default for Encoder {
    fn default() -> Self {
        let source = EncoderSource::Hub(DEFAULT_ENCODER.into());
        Self { source, pooling: None, query_prefix: None, passage_prefix: None }
    }
}

impl Encoder {
    /// This one, or the default in place of a remote one.
    pub fn local(&self) -> Self {
        match self.source {
            EncoderSource::Remote { .. } => Self::default(),
            _ => self.clone(),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum EncoderSource {
    Hub(String),
    Folder(PathBuf),
    Remote { backend: Arc<Backend>, batch_size: usize },
}

pub struct Routing {
    pub default: RouteId,
    pub allow_pinning: bool,
    pub multi_intent: bool,
    pub ignore_tags: Vec<String>,
    pub cache_size: usize,
    pub failover: Failover,
    pub judge: Option<Judge>,
}

pub struct Judge {
    pub model: Model,
    /// Infinite for `when: always`.
    pub unsure_below: f32,
    pub examples: usize,
    pub history: usize,
    pub clarify_below: f32,
    pub min_confidence: f32,
    pub plan: bool,
    pub learn: bool,
    pub timeout: Duration,
}

pub struct Route {
    pub name: Arc<str>,
    pub description: Option<String>,
    /// Its own, without repeats. The description stands in if there is no other way to match.
    pub utterances: Vec<String>,
    pub presets: Vec<&'static Preset>,
    pub min_confidence: Option<f32>,
    pub rules: Vec<Rule>,
    pub guard: bool,
    pub sticky: bool,
    /// A guard for private data with `fallback: []`. What it catches reaches its own backend, and no other.
    pub is_sealed: bool,
    pub action: Action,
    pub on_error: Option<RouteId>,
}

impl Route {
    /// Its own utterances, then those of its presets.
    pub fn examples(&self) -> impl Iterator<Item = &String> {
        self.utterances.iter().chain(self.presets.iter().flat_map(|preset| preset.utterances()))
    }

    pub fn has_examples(&self) -> bool {
        !self.utterances.is_empty() || !self.presets.is_empty()
    }

    pub fn tools(&self) -> &[Arc<Tool>] {
        match &self.action {
            Action::Tools(usage) => &usage.tools,
            Action::Service(tool) => std::slice::from_ref(tool),
            _ => &[],
        }
    }

    pub fn has_fixed_reply(&self) -> bool {
        matches!(self.action, Action::Reply(_))
    }

    pub fn model(&self) -> Option<&Model> {
        match &self.action {
            Action::Reply(_) | Action::Service(_) => None,
            Action::Knowledge(grounding) => grounding.model.as_ref(),
            Action::Forward(model) | Action::Tools(ToolUse { model, .. }) => Some(model),
        }
    }

    pub fn backend(&self) -> Option<&Arc<Backend>> {
        self.model().map(Model::backend)
    }
}

pub enum Action {
    Reply(String),
    Forward(Model),
    Tools(ToolUse),
    /// One tool, called with no model.
    Service(Arc<Tool>),
    Knowledge(Box<Grounding>),
}

impl Action {
    /// Whether it looks things up by the meaning of a request.
    pub fn searches(&self) -> bool {
        match self {
            Self::Tools(usage) if usage.max_tools.is_some() || !usage.examples.is_empty() => true,
            _ => self.knowledge().iter().any(|source| !source.roots.is_empty()),
        }
    }

    /// The knowledge bases that it reads. One may be listed more than once.
    pub fn knowledge(&self) -> Vec<&Arc<Knowledge>> {
        match self {
            Self::Knowledge(grounding) => vec![&grounding.source],
            Self::Tools(usage) => {
                let sources = usage.tools.iter().filter_map(|tool| match &tool.kind {
                    ToolKind::Knowledge(source, _) => Some(source),
                    _ => None,
                });
                sources.collect()
            }
            _ => Vec::new(),
        }
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Reply(_) => out.write_str("a fixed reply"),
            Self::Forward(model) => out.write_str(&model.backend().name),
            Self::Tools(usage) => write!(out, "{} with tools", usage.model.backend().name),
            Self::Knowledge(grounding) => match &grounding.model {
                Some(model) => write!(out, "{} with {}", model.backend().name, grounding.source.name),
                None => write!(out, "passages of {}", grounding.source.name),
            },
            Self::Service(tool) => write!(out, "the tool {}", tool.name),
        }
    }
}

/// A backend, and how a route asks it.
#[derive(Clone)]
pub struct Model {
    /// The backend, and then its fallbacks.
    pub backends: Vec<Arc<Backend>>,
    pub prompt: Option<String>,
    pub params: Map<String, Value>,
}

impl Model {
    /// With no prompt and no params, for the gateway's own questions.
    pub fn plain(backends: Vec<Arc<Backend>>) -> Self {
        Self { backends, prompt: None, params: Map::new() }
    }

    pub fn backend(&self) -> &Arc<Backend> {
        &self.backends[0]
    }

    pub fn apply_to(&self, request: &mut Request) {
        self.prompt.iter().for_each(|prompt| request.add_system_prompt(prompt));
        request.set_params(&self.params);
    }
}
