//! A config in which every name is known to exist and every value has been parsed.

use std::{borrow::Cow, collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use http::HeaderMap;

use pointsman_base::error::Fault;
use pointsman_wire::Request;

use super::{
    Action, ApiKey, Backend, Choose, Failover, Knowledge, MAX_MODEL_BYTES, Model, ModelNames, Pooling, Preset, Price,
    PriceList, PrivateData, Rule, Seal, ServerSettings, Shadow, Split, Tool, did_you_mean,
};

/// A position in `Config::routes`.
pub type RouteId = usize;

pub struct Config {
    pub server: ServerSettings,
    pub store: Store,
    pub ledger: Ledger,
    pub encoder: Encoder,
    pub backends: Vec<Arc<Backend>>,
    pub models: ModelNames,
    /// Where `price_list` is, and what it holds.
    pub price_file: Option<PathBuf>,
    pub price_list: Option<Arc<PriceList>>,
    pub knowledge: Vec<Arc<Knowledge>>,
    pub routing: Routing,
    pub private_data: Arc<PrivateData>,
    pub routes: Vec<Route>,
    pub(super) route_ids: HashMap<Arc<str>, RouteId>,
    pub tests: Vec<Test>,
    /// The file that defines each backend.
    pub backend_files: HashMap<String, PathBuf>,
    pub warnings: Vec<String>,
    /// A rule or a test names a key that there is not, which may have been revoked or mistyped.
    pub names_missing_key: bool,
}

impl Config {
    pub fn route_named(&self, name: &str) -> Option<RouteId> {
        self.route_ids.get(name).copied()
    }

    /// For a name from the command line.
    pub fn known_route(&self, name: &str) -> Result<RouteId, Fault> {
        self.route_named(name)
            .ok_or_else(|| Fault(format!("no route is named `{name}`. {}", did_you_mean(name, self.route_names()))))
    }

    pub fn backend_names(&self) -> Vec<Arc<str>> {
        self.backends.iter().map(|backend| backend.name.clone()).collect()
    }

    pub fn backend_named(&self, name: &str) -> Result<&Arc<Backend>, Fault> {
        let names = self.backends.iter().map(|backend| &*backend.name);
        let unknown = || Fault(format!("no backend is named `{name}`. {}", did_you_mean(name, names)));
        self.backends.iter().find(|backend| &*backend.name == name).ok_or_else(unknown)
    }

    /// The price of the model that a client's name stands for, and the backend that has it, if one does.
    pub fn priced_model<'a>(&'a self, asked: &str) -> Option<(Option<&'a Arc<Backend>>, &'a Price)> {
        let entry = self.models.find(Some(asked).filter(|name| name.len() <= MAX_MODEL_BYTES)?);
        let model = entry.map_or(asked.into(), |entry| Cow::Owned(entry.model_for(asked)));
        let priced = |backend: &'a Arc<Backend>| Some((Some(backend), backend.price_for(&model)?));
        let named = entry.and_then(|entry| entry.backends().first());
        let own = named.filter(|backend| backend.model().is_none_or(|own| own == model)).and_then(priced);
        let mut alike = self.backends.iter().filter(|backend| backend.chats() && backend.model() == Some(&model));
        // A model that writes nothing, such as one for embeddings, could not have answered.
        let listed = || self.price_list.as_ref()?.price_of(&model).filter(|price| price.rates.output > Some(0.0));
        own.or_else(|| alike.find_map(priced)).or_else(|| Some((None, listed()?))).or_else(|| priced(named?))
    }

    /// Whether anything is matched by meaning.
    pub fn needs_encoder(&self) -> bool {
        self.routes.iter().any(Route::needs_encoder)
    }

    /// Whether the route blocks, or gives a fixed reply where the default would give a real answer.
    pub fn withholds_an_answer(&self, route: RouteId) -> bool {
        let route = &self.routes[route];
        let default = &self.routes[self.routing.default];
        route.has_fixed_reply() && (route.guard || !default.has_fixed_reply())
    }

    /// Whether the route is matched by its own description and utterances, and may so be broad or taught.
    pub fn goes_by_own_words(&self, id: RouteId) -> bool {
        let route = &self.routes[id];
        !route.guard && id != self.routing.default && route.presets.is_empty() && !route.utterances.is_empty()
    }

    /// For a set of routes, as in `code + math`.
    pub fn names_of(&self, routes: &[RouteId]) -> String {
        routes.iter().map(|route| &*self.routes[*route].name).collect::<Vec<_>>().join(" + ")
    }

    pub fn route_names(&self) -> impl Iterator<Item = &str> {
        self.routes.iter().map(|route| &*route.name)
    }
}

#[derive(Clone)]
pub struct Store {
    pub uri: String,
    /// Nobody chose `uri`.
    pub is_default: bool,
    pub keep_unused: Duration,
    pub keep_responses: Duration,
    pub responses_size: usize,
}

pub struct Ledger {
    pub is_on: bool,
    pub keep: Duration,
    /// It has a price. `None` if no backend has.
    pub baseline: Option<Arc<Backend>>,
    pub record: Option<Recording>,
}

#[derive(Clone, Copy)]
pub struct Recording {
    pub share: f64,
    pub keep: Duration,
    pub size: usize,
}

impl Recording {
    pub const USUAL_KEEP: Duration = Duration::from_secs(7 * 24 * 3600);
}

#[derive(Clone, PartialEq)]
pub struct Encoder {
    pub source: EncoderSource,
    pub pooling: Option<Pooling>,
    pub query_prefix: Option<String>,
    pub passage_prefix: Option<String>,
}

pub const DEFAULT_ENCODER: &str = "Xenova/all-MiniLM-L6-v2";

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
    pub refuses_other_models: bool,
    pub multi_intent: bool,
    pub ignore_tags: Vec<String>,
    pub cache_size: usize,
    pub failover: Failover,
    pub judge: Option<Judge>,
    /// It has no fallback, because only this backend has been checked.
    pub teacher: Option<Model>,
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
    /// Set for a guard with `contains`.
    pub seal: Option<Arc<Seal>>,
    /// It has `fallback: []`.
    pub keeps_to_its_backends: bool,
    /// With `choose`, that of its dearest candidate, and with `split`, that of its first side.
    pub action: Action,
    pub choose: Option<Choose>,
    pub split: Option<Split>,
    pub shadow: Option<Shadow>,
    pub is_recorded: bool,
    pub cache: Option<Caching>,
    pub on_error: Option<RouteId>,
}

/// One of the config's own `tests`.
pub struct Test {
    pub request: Request,
    pub key: Option<Arc<ApiKey>>,
    pub headers: HeaderMap,
    pub route: RouteId,
}

#[derive(Clone, Copy)]
pub struct Caching {
    pub ttl: Duration,
    pub by_meaning: bool,
    pub is_shared: bool,
}

impl Route {
    fn needs_encoder(&self) -> bool {
        let caches_by_meaning = self.cache.is_some_and(|cache| cache.by_meaning);
        self.has_examples() || self.action.searches() || self.choose.is_some() || caches_by_meaning
    }

    /// Its own utterances, then those of its presets.
    pub fn examples(&self) -> impl Iterator<Item = &String> {
        self.utterances.iter().chain(self.presets.iter().flat_map(|preset| preset.utterances()))
    }

    pub fn has_examples(&self) -> bool {
        !self.utterances.is_empty() || !self.presets.is_empty()
    }

    pub fn tools(&self) -> &[Arc<Tool>] {
        self.action.tools()
    }

    /// With the candidate or the side at this position, if it has `choose` or `split`.
    pub fn action_with(&self, candidate: Option<usize>) -> &Action {
        let actions = self.choose.as_ref().map(|it| &it.actions).or(self.split.as_ref().map(|it| &it.actions));
        actions.zip(candidate).map_or(&self.action, |(actions, candidate)| &actions[candidate])
    }

    /// What it does, for people.
    pub fn summary(&self) -> String {
        let cheaper = self.choose.iter().flat_map(|choose| choose.candidates.backends.split_last());
        let names = cheaper.flat_map(|(_, cheaper)| cheaper).map(|backend| format!("{} or ", backend.name));
        let shadow = self.shadow.as_ref().map(|it| format!(", shadowed by {}", it.model.backend().name));
        let answering = match &self.split {
            Some(split) => {
                let sides = split.actions.iter().zip(&split.sides);
                sides
                    .map(|(action, (_, share))| format!("{action} ({}%)", (share * 1e4).round() / 1e2))
                    .collect::<Vec<_>>()
                    .join(" or ")
            }
            None => format!("{}{}", names.collect::<String>(), self.action),
        };
        answering + &shadow.unwrap_or_default()
    }

    pub fn finds_private_data(&self) -> bool {
        self.rules.iter().any(|rule| rule.contains.is_some())
    }

    /// What it may do with a request: one action, or one for each candidate or side that gets any.
    pub fn actions(&self) -> Vec<&Action> {
        match (&self.choose, &self.split) {
            (Some(choose), _) => choose.actions.iter().collect(),
            (_, Some(split)) => split
                .actions
                .iter()
                .zip(&split.sides)
                .filter(|(_, (_, share))| *share > 0.0)
                .map(|(it, _)| it)
                .collect(),
            _ => vec![&self.action],
        }
    }

    pub fn has_fixed_reply(&self) -> bool {
        matches!(self.action, Action::Reply(_))
    }

    pub fn model(&self) -> Option<&Model> {
        self.action.model()
    }

    pub fn backend(&self) -> Option<&Arc<Backend>> {
        self.model().map(Model::backend)
    }
}
