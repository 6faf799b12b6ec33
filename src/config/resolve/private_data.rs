//! `private_data`, and a guard's `allow`.

use std::sync::Arc;

use serde_json::json;

use pointsman_sensitive::{Exceptions, KindSet, Search, stand_ins_for};

use super::{Place, Resolver, did_you_mean, file};
use crate::{Action, PrivateData, Route, RouteId, Seal};

const MAX_EXCEPTIONS: usize = 10_000;

impl Resolver<'_> {
    pub(super) fn private_data(&mut self, written: file::PrivateData, routes: &[Route]) -> PrivateData {
        let place = Place::top("private_data").key("except");
        if written.except.len() > MAX_EXCEPTIONS {
            self.error(place, format!("list at most {MAX_EXCEPTIONS} entries"));
            return PrivateData::default();
        }
        for (index, entry) in written.except.iter().enumerate() {
            if !entry.contains(char::is_alphanumeric) {
                self.error(place.item(index), "name a value, or a pattern such as \"*@example.com\"");
            }
        }
        let except = self.accept(place, Exceptions::new(&written.except)).unwrap_or_default();
        let is_needed = routes.iter().any(|route| route.seal.is_some());
        PrivateData {
            except,
            written_in_config: if is_needed { self.values_in(routes) } else { Exceptions::default() },
        }
    }

    fn values_in(&self, routes: &[Route]) -> Exceptions {
        let tools = self.tools.values().flatten();
        let schemas: Vec<String> = tools.clone().map(|tool| json!(tool.parameters).to_string()).collect();
        // Recordings hold these in the place of what was masked.
        let stand_ins = stand_ins_for(KindSet::ALL);
        let of_routes = routes.iter().flat_map(|route| route.examples().chain(&route.description));
        let texts = of_routes.chain(self.prompts.values()).chain(tools.map(|tool| &tool.description));
        let none = Exceptions::default();
        Exceptions::exactly(
            texts.chain(&schemas).chain([&stand_ins]).flat_map(|text| Search::new(&none).values_in(text)),
        )
    }

    /// `None` unless the route is a guard with `contains`. `has_own_fallback` says that it names its fallbacks itself.
    pub(super) fn seal(
        &mut self,
        place: &Place,
        (id, route): (RouteId, &Route),
        allow: &[String],
        has_own_fallback: bool,
    ) -> Option<Arc<Seal>> {
        if !route.guard || !route.finds_private_data() {
            if !allow.is_empty() {
                self.error(place.key("allow"), "this applies only to a guard with `contains`");
            }
            return None;
        }
        let chain = route.model().map_or(&[][..], |model| &model.backends[..]);
        let chain = chain.iter().take(if has_own_fallback { usize::MAX } else { 1 });
        let mut backends: Vec<Arc<str>> = chain.map(|backend| backend.name.clone()).collect();
        if let Action::Service(tool) = &route.action {
            backends.extend(tool.agent().map(|model| model.backend().name.clone()));
        }
        let retrievers = route.action.knowledge().into_iter().flat_map(|knowledge| &knowledge.retriever);
        let mut tools: Vec<Arc<str>> = route.tools().iter().chain(retrievers).map(|tool| tool.name.clone()).collect();
        for name in allow {
            if self.backends.contains_key(name) {
                backends.push(name.as_str().into());
            } else if self.tools.contains_key(name) {
                tools.push(name.as_str().into());
            } else {
                let hint = did_you_mean(name, self.backends.keys().chain(self.tools.keys()).map(String::as_str));
                self.error(
                    place.key("allow"),
                    format!("no backend or tool is named `{}`. {hint}", name.escape_debug()),
                );
            }
        }
        Some(Arc::new(Seal { route: id, name: route.name.clone(), blocks: route.has_fixed_reply(), backends, tools }))
    }

    pub(super) fn warn_of_idle_rescues(&mut self, routes: &[Route]) {
        for (id, route) in routes.iter().enumerate() {
            let Some((seal, rescue)) = route.seal.as_ref().zip(route.on_error) else { continue };
            if let Some(backend) = routes[rescue].backend().filter(|backend| !seal.admits(backend)) {
                let message = format!(
                    "this never applies, because the guard keeps its requests from `{0}`. `allow: [{0}]` lets them go there",
                    backend.name
                );
                self.diagnostics.warn(Place::top("routes").item(id).key("on_error"), message);
            }
        }
    }
}
