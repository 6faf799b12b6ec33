//! `models`.

use indexmap::IndexMap;

use super::{Place, Resolver, file};
use crate::{AUTO, Config, LeadsTo, MAX_MODEL_BYTES, ModelName, ModelNames, diagnostics::Diagnostics};

const MAX_NAMES: usize = 10_000;

impl Resolver<'_> {
    pub(super) fn models(&mut self, written: IndexMap<String, file::ModelName>) -> ModelNames {
        if written.len() > MAX_NAMES {
            self.error(Place::top("models"), format!("list at most {MAX_NAMES} names"));
            return ModelNames::default();
        }
        ModelNames::new(written.into_iter().filter_map(|(name, entry)| self.model_name(name, entry)))
    }

    fn model_name(&mut self, name: String, written: file::ModelName) -> Option<ModelName> {
        let place = Place::top("models").key(&name);
        let stars = name.matches('*').count();
        if !(1..=MAX_MODEL_BYTES).contains(&name.len()) || name.contains(char::is_control) || stars > 1 {
            self.error(
                place.clone(),
                format!("a name is 1 to {MAX_MODEL_BYTES} bytes on one line, with one `*` at most"),
            );
        }
        let leads_to = match (&written.backend, written.route.as_deref()) {
            (Some(backend), None) => LeadsTo::Backends(self.any_chain(place.key("backend"), backend, None)?),
            (None, Some(AUTO)) if self.route_names.iter().all(|route| route != AUTO) => LeadsTo::Routing,
            (None, Some(route)) => LeadsTo::Route(self.route_named(place.key("route"), route)?),
            _ => return self.accept(place, Err("set either `backend` or `route`")),
        };
        if let Some(model) = &written.model {
            if model.is_empty() || model.matches('*').count() > stars {
                self.error(place.key("model"), "name a model. It can have a `*` only if the name has one");
            }
            if let LeadsTo::Backends(chain) = &leads_to
                && chain.iter().all(|backend| backend.model().is_some())
            {
                self.error(place.key("model"), format!("the backend `{}` names its own `model`", chain[0].name));
            }
        }
        let model = written.model.unwrap_or_else(|| if stars > 0 { "*".into() } else { name.clone() });
        Some(ModelName { name, leads_to, model })
    }
}

/// With `other_models: refuse`, a rule sees only the names that `models` leaves to routing.
pub(super) fn warn_of_idle_rules(config: &Config, diagnostics: &mut Diagnostics) {
    let routed = || config.models.iter().filter(|entry| matches!(entry.leads_to, LeadsTo::Routing));
    if !config.routing.refuses_other_models || routed().any(ModelName::is_wildcard) {
        return;
    }
    for (id, route) in config.routes.iter().enumerate().filter(|(_, route)| !route.guard) {
        let pin = format!("route/{}", route.name);
        let names = || routed().map(|entry| &*entry.name).chain([AUTO, &pin]);
        if route.rules.iter().flat_map(|rule| &rule.models).any(|globs| !names().any(|name| globs.is_match(name))) {
            let message = "its `model` never matches, because `routing.other_models` refuses that name. List the name \
                           in `models`, with `route: auto`";
            diagnostics.warn(Place::top("routes").item(id).key("when"), message);
        }
    }
}
