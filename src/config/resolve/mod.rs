//! Turns names into references and text into values. This is the only place that builds a `Config`.
//!
//! After an error it carries on with a stand-in value, to find the other errors. Such a config is never used.

mod actions;
mod backends;
mod choose;
mod clouds;
mod credentials;
mod dialects;
mod judge;
mod knowledge;
mod models;
mod people;
pub(super) mod prices;
mod private_data;
mod routes;
mod rules;
mod server;
mod settings;
mod sign_in;
pub(super) mod spending;
mod tools;
mod trials;
pub(super) mod values;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{
    Backend, Config, EnvFile, Knowledge, Location, PriceList, Sources, Tool,
    diagnostics::{Diagnostics, Place, did_you_mean},
    file::{self, File},
};

struct Resolver<'a> {
    location: &'a Location,
    /// Of the file that is being resolved. Its paths start here.
    folder: PathBuf,
    /// `None` for a config that may read none.
    variables: Option<&'a EnvFile>,
    sources: &'a mut Sources,
    diagnostics: &'a mut Diagnostics,
    /// `None` for one that is defined but has errors.
    backends: IndexMap<String, Option<Arc<Backend>>>,
    prompts: IndexMap<String, String>,
    fallbacks: IndexMap<String, Vec<String>>,
    tools: IndexMap<String, Option<Arc<Tool>>>,
    knowledge: IndexMap<String, Arc<Knowledge>>,
    route_names: Vec<String>,
    key_names: Vec<String>,
    team_names: Vec<String>,
    names_missing_key: bool,
    has_models: bool,
    wants_prices: bool,
    price_list: Option<Arc<PriceList>>,
}

/// Where a config's prices come from, besides its backends' own.
#[derive(Clone)]
pub enum Pricing {
    /// From its `price_list`. A budget is an error where a call could go unpriced.
    AsNamed,
    /// The same, from a list that has been read already.
    From(Option<Arc<PriceList>>),
    /// From nowhere, because they are about to be filled in.
    Wanting,
}

pub fn resolve(
    file: File,
    location: &Location,
    variables: Option<&EnvFile>,
    sources: &mut Sources,
    diagnostics: &mut Diagnostics,
    pricing: Pricing,
) -> Config {
    let wants_prices = !matches!(pricing, Pricing::Wanting);
    let has_includes = file.include.is_some();
    let route_names = file.routes.iter().map(routes::name_of).collect();
    let key_names = file.server.api_keys.iter().map(|key| key.name.clone()).collect();
    let team_names = file.server.teams.keys().cloned().collect();
    let fallbacks = file.backends.iter().map(|(name, backend)| (name.clone(), backend.fallback.clone())).collect();
    let mut resolver = Resolver {
        location,
        folder: PathBuf::new(),
        variables,
        sources,
        diagnostics,
        backends: Default::default(),
        prompts: Default::default(),
        fallbacks,
        tools: Default::default(),
        knowledge: Default::default(),
        route_names,
        key_names,
        team_names,
        names_missing_key: false,
        has_models: !file.models.is_empty(),
        wants_prices,
        price_list: None,
    };
    resolver.enter(&Place::default());
    let price_file = file.price_list.as_deref().map(|named| resolver.path(named));
    resolver.price_list = match (pricing, &file.price_list) {
        (Pricing::AsNamed, Some(named)) => resolver.read_price_list(named),
        (Pricing::From(list), Some(_)) => list,
        _ => None,
    };
    let mut backend_files = HashMap::new();
    let mut backends = Vec::new();
    for (name, backend) in file.backends {
        backend_files.insert(name.clone(), resolver.enter(&Place::top("backends").key(&name)).into());
        backends.push((resolver.backend(&name, backend), name));
    }
    resolver.keep_credentials_apart(backends.iter().filter_map(|(backend, _)| backend.as_ref()));
    resolver.backends.extend(backends.into_iter().map(|(backend, name)| (name, backend.map(Arc::new))));
    resolver.check_fallbacks();
    for (name, prompt) in file.prompts {
        resolver.enter(&Place::top("prompts").key(&name));
        let text = resolver.prompt(&name, prompt);
        resolver.prompts.insert(name, text);
    }
    for (name, tool) in file.tools {
        resolver.enter(&Place::top("tools").key(&name));
        let tool = resolver.tool(&name, tool);
        resolver.tools.insert(name, tool.map(Arc::new));
    }
    for (name, knowledge) in file.knowledge {
        resolver.enter(&Place::top("knowledge").key(&name));
        let knowledge = resolver.knowledge(&name, knowledge);
        resolver.knowledge.insert(name, Arc::new(knowledge));
    }
    resolver.enter(&Place::default());
    let routing = resolver.routing(file.routing);
    let mut ledger = resolver.ledger(file.ledger);
    let server = resolver.server(file.server, &ledger, has_includes);
    let store = resolver.store(file.store);
    let encoder = resolver.encoder(file.encoder);
    let models = resolver.models(file.models);
    let routes = resolver.routes(file.routes, routing.default, &server, &models);
    ledger.baseline = ledger.baseline.or_else(|| spending::usual_baseline(&routes));
    let tests = resolver.tests(file.tests, &server);
    let private_data = Arc::new(resolver.private_data(file.private_data, &routes));
    let config = Config {
        server,
        store,
        ledger,
        encoder,
        route_ids: routes.iter().map(|route| route.name.clone()).zip(0..).collect(),
        routes,
        tests,
        backend_files,
        knowledge: resolver.knowledge.into_values().collect(),
        backends: resolver.backends.into_values().flatten().collect(),
        models,
        price_file,
        price_list: resolver.price_list,
        routing,
        private_data,
        warnings: Vec::new(),
        names_missing_key: resolver.names_missing_key,
    };
    if wants_prices {
        spending::refuse_gaps(&config, diagnostics);
    }
    models::warn_of_idle_rules(&config, diagnostics);
    config
}

impl Resolver<'_> {
    fn error(&mut self, place: Place, message: impl Into<String>) {
        self.diagnostics.error(place, message);
    }

    fn accept<T>(&mut self, place: Place, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|message| self.error(place, message.to_string())).ok()
    }

    /// An optional value, parsed, or else its default.
    fn parsed<T>(&mut self, place: Place, text: Option<String>, parse: fn(&str) -> Result<T, String>, default: T) -> T {
        text.and_then(|text| self.accept(place, parse(text.trim()))).unwrap_or(default)
    }

    /// Goes on in the file that holds this place, and returns it.
    fn enter(&mut self, place: &Place) -> &Path {
        let file = self.diagnostics.file_of(place);
        self.folder = file.parent().unwrap_or(file).into();
        file
    }

    fn path(&self, named: &str) -> PathBuf {
        self.folder.join(named)
    }

    fn read(&mut self, place: Place, named: &str) -> Option<String> {
        let path = self.path(named);
        let text = self.sources.read(&path);
        self.accept(place, text)
    }

    fn prompt(&mut self, name: &str, prompt: file::Prompt) -> String {
        let place = Place::top("prompts").key(name);
        let text = match prompt {
            file::Prompt::Text(text) => Some(text),
            file::Prompt::File(named) => self.read(place.key("file"), &named.file),
        };
        if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
            self.error(place, "the prompt is empty");
        }
        text.unwrap_or_default().trim_end().into()
    }

    fn backend_named(&mut self, place: Place, name: &str) -> Option<Arc<Backend>> {
        let found = look_up("backend", name, self.backends.keys()).map(|index| self.backends[index].clone());
        self.accept(place, found)?
    }

    fn prompt_named(&mut self, place: Place, name: &str) -> Option<String> {
        let found = match look_up("prompt", name, self.prompts.keys()) {
            Err(_) if name.contains(' ') => {
                Err("this must be a name. Put the text under `prompts`, and name it here".into())
            }
            found => found.map(|index| self.prompts[index].clone()),
        };
        self.accept(place, found)
    }

    /// A key that is gone is only a warning, because revoking one must not stop a start.
    fn has_key(&mut self, place: Place, name: &str) -> bool {
        let Err(message) = look_up("key", name, self.key_names.iter()) else { return true };
        self.diagnostics.warn(place, message);
        self.names_missing_key = true;
        false
    }

    fn team_named(&mut self, place: Place, name: &str) -> Option<usize> {
        let found = look_up("team", name, self.team_names.iter());
        self.accept(place, found)
    }

    fn route_named(&mut self, place: Place, name: &str) -> Option<usize> {
        let found = look_up("route", name, self.route_names.iter());
        self.accept(place, found)
    }
}

fn look_up<'a>(kind: &str, name: &str, names: impl Iterator<Item = &'a String> + Clone) -> Result<usize, String> {
    names.clone().position(|known| known == name).ok_or_else(|| {
        format!("no {kind} is named `{}`. {}", name.escape_debug(), did_you_mean(name, names.map(String::as_str)))
    })
}
