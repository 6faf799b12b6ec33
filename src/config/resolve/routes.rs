//! `routes`.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;

use pointsman_base::error::counted;

use super::{Place, Resolver, did_you_mean, file, values};
use crate::{
    Action, ModelName, ModelNames, Route, RouteId, ServerSettings,
    file::OneOrMany,
    presets::{PRESETS, Preset},
    utterances::{self, Labels, Taker},
};

const MAX_ROUTES: usize = 5_000;
const MAX_UTTERANCES: usize = 100_000;

pub fn name_of(route: &file::Route) -> String {
    match (&route.name, &route.preset) {
        (Some(name), _) | (None, Some(OneOrMany::One(name))) => name.clone(),
        _ => String::new(),
    }
}

impl Resolver<'_> {
    pub(super) fn routes(
        &mut self,
        listed: Vec<file::Route>,
        default: RouteId,
        server: &ServerSettings,
        models: &ModelNames,
    ) -> Vec<Route> {
        let place = Place::top("routes");
        if !(1..=MAX_ROUTES).contains(&listed.len()) {
            self.error(place, format!("list from 1 to {MAX_ROUTES} routes"));
            return Vec::new();
        }
        let routes: Vec<Route> =
            listed.into_iter().enumerate().map(|(id, route)| self.route(id, route, id == default)).collect();
        let total: usize = routes.iter().map(|route| route.utterances.len()).sum();
        if total > MAX_UTTERANCES {
            self.error(place, format!("there are {total} utterances, and the limit is {MAX_UTTERANCES}"));
        }
        self.warn_of_shared_utterances(&routes);
        self.warn_of_unreachable(&routes, default, server, models);
        self.warn_of_idle_rescues(&routes);
        routes
    }

    fn route(&mut self, id: RouteId, mut route: file::Route, is_default: bool) -> Route {
        let place = Place::top("routes").item(id);
        self.enter(&place);
        let name = self.route_names[id].clone();
        if name.is_empty() {
            self.error(place.clone(), "a route needs a `name`");
        } else if let Some(first) = self.route_names[..id].iter().position(|other| *other == name) {
            let message = format!("another route is already named `{name}`");
            self.diagnostics.defined_twice(place.key("name"), message, Place::top("routes").item(first));
        } else {
            self.accept(place.key("name"), values::name(&name));
        }
        let presets = self.presets(place.key("preset"), route.preset.take());
        let mut utterances = self.utterances(&place, Taker { name: &name, is_default }, &mut route);
        let description = route.description.take().or_else(|| presets.first().map(|preset| preset.description.into()));
        let description = description.map(|text| text.trim().to_string()).filter(|text| !text.is_empty());
        let rules = route.when.take().map(|when| self.rules(&place.key("when"), when)).unwrap_or_default();
        // Beside a rule, or on the default route, a description is only a note.
        if utterances.is_empty() && presets.is_empty() && rules.is_empty() && !is_default {
            utterances.extend(description.clone());
        }
        if route.guard && utterances.is_empty() && presets.is_empty() && rules.is_empty() {
            self.error(place.clone(), "a guard needs `utterances`, a `description` or `when` to match by");
        }
        if route.sticky && !route.guard && route.reply.is_some() {
            self.error(place.key("sticky"), "a fixed `reply` never keeps later turns, so it cannot be sticky");
        }
        let on_error = route.on_error.take().and_then(|name| self.route_named(place.key("on_error"), &name));
        if on_error == Some(id) {
            self.error(place.key("on_error"), "name another route");
        }
        let finds_private_data = route.guard && rules.iter().any(|rule| rule.contains.is_some());
        let spreading =
            [("choose", route.choose.is_some()), ("split", route.split.is_some()), ("shadow", route.shadow.is_some())];
        for (key, _) in spreading.into_iter().filter(|(_, is_set)| finds_private_data && *is_set) {
            self.error(place.key(key), "a guard for private data names one `backend`");
        }
        let keeps_to_its_backends = route.fallback.as_ref().is_some_and(Vec::is_empty);
        let has_own_fallback = route.fallback.is_some();
        let allow = std::mem::take(&mut route.allow);
        let min_confidence = route.min_confidence;
        let guard = route.guard;
        let sticky = route.sticky;
        let cache = route.cache.take();
        let shadow = route.shadow.take();
        let is_recorded = route.record != Some(false);
        let mut choose = None;
        let mut split = None;
        let action = if let Some(weights) = route.split.take() {
            let action;
            (action, split) = self.splitting(&place, route, weights).unzip();
            action
        } else if let Some(written) = route.choose.take() {
            let action;
            (action, choose) = self.choosing(&place, route, written).unzip();
            action
        } else {
            self.action(&place, route)
        };
        let shadow = shadow.filter(|_| action.is_some());
        let route = Route {
            is_recorded,
            split,
            shadow: None,
            seal: None,
            keeps_to_its_backends,
            cache: cache
                .zip(action.as_ref())
                .and_then(|(cache, action)| self.caching(place.key("cache"), cache, action)),
            on_error,
            description,
            name: name.into(),
            utterances: utterances.into_iter().collect(),
            presets,
            min_confidence,
            rules,
            guard,
            sticky,
            action: action.unwrap_or(Action::Reply(String::new())),
            choose,
        };
        let shadow = shadow.and_then(|shadow| self.shadow(place.key("shadow"), shadow, &route));
        let seal = self.seal(&place, (id, &route), &allow, has_own_fallback);
        Route { shadow, seal, ..route }
    }

    fn presets(&mut self, place: Place, names: Option<OneOrMany<String>>) -> Vec<&'static Preset> {
        let find = |name: &str| {
            let unknown =
                || format!("unknown preset. {}", did_you_mean(name, PRESETS.iter().map(|preset| preset.name)));
            PRESETS.iter().find(|preset| preset.name == name).ok_or_else(unknown)
        };
        let names: IndexSet<String> = names.into_iter().flat_map(OneOrMany::into_vec).collect();
        names.iter().filter_map(|name| self.accept(place.clone(), find(name))).collect()
    }

    fn utterances(&mut self, place: &Place, taker: Taker, route: &mut file::Route) -> IndexSet<String> {
        if let Some(index) = route.utterances.iter().position(|text| text.trim().is_empty()) {
            self.error(
                place.key("utterances").item(index),
                "an utterance is empty. One that starts with `#` needs quotes",
            );
        }
        let mut all: IndexSet<String> = route.utterances.drain(..).map(|text| text.trim().into()).collect();
        let place = place.key("utterances_file");
        if let Some(file) = &route.utterances_file
            && let Some(text) = self.read(place.clone(), file)
        {
            let mut labels = Labels::default();
            let parsed = utterances::parse(&self.path(file), &text, taker, &mut labels);
            all.extend(self.accept(place.clone(), parsed).into_iter().flatten());
            // Only the first of the routes that share a file says so.
            if self.route_names.iter().find(|known| labels.names.contains(*known)).is_some_and(|it| it == taker.name) {
                self.warn_of_labels(place, &labels);
            }
        }
        all
    }

    fn warn_of_labels(&mut self, place: Place, labels: &Labels) {
        let strays: Vec<&String> = labels.names.iter().filter(|label| !self.route_names.contains(label)).collect();
        if let Some(first) = strays.first() {
            let count = counted(strays.len(), "unknown route");
            let hint = did_you_mean(first, self.route_names.iter().map(String::as_str));
            let message = format!("the rows for {count} are not used, such as `{}`. {hint}", first.escape_debug());
            self.diagnostics.warn(place.clone(), message);
        }
        if let Some(line) = labels.blanks.first() {
            let count = counted(labels.blanks.len(), "row");
            let message = format!("`route` is empty in {count}, first on line {line}. That means the default route");
            self.diagnostics.warn(place, message);
        }
    }

    fn warn_of_unreachable(
        &mut self,
        routes: &[Route],
        default: RouteId,
        server: &ServerSettings,
        models: &ModelNames,
    ) {
        let after_budgets = server.budgets().filter_map(|budget| budget.then);
        let by_name = models.iter().filter_map(ModelName::route);
        let reached: BTreeSet<RouteId> =
            routes.iter().filter_map(|route| route.on_error).chain(after_budgets).chain(by_name).collect();
        for (id, route) in routes.iter().enumerate().filter(|(id, _)| *id != default && !reached.contains(id)) {
            if !route.has_examples() && route.rules.is_empty() {
                let message = format!(
                    "nothing but a pin leads to `{0}`. Give it `utterances`, a `preset`, a `description` or `when`. If a \
                     pin is all that is meant, say so with `when: {{model: route/{0}}}`",
                    route.name
                );
                self.diagnostics.warn(Place::top("routes").item(id), message);
            }
        }
    }

    fn warn_of_shared_utterances(&mut self, routes: &[Route]) {
        let mut owners: HashMap<String, RouteId> = HashMap::new();
        for (id, route) in routes.iter().enumerate() {
            let own = route.utterances.iter();
            // One of a preset's utterances stands for all.
            let mut shared =
                own.chain(route.presets.iter().filter_map(|preset| preset.utterances().first())).filter_map(|text| {
                    let owner = *owners.entry(text.to_lowercase()).or_insert(id);
                    (owner != id).then_some((text, owner))
                });
            if let Some((text, owner)) = shared.next() {
                let more = match shared.count() {
                    0 => String::new(),
                    count => format!(", and so are {count} more"),
                };
                let message =
                    format!("{text:?} is an utterance of both `{}` and `{}`{more}", routes[owner].name, route.name);
                self.diagnostics.warn(Place::top("routes").item(id), message);
            }
        }
    }
}
