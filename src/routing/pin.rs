//! The `pin` stage: the model's name says which route or backend answers.

use pointsman_base::error::ApiError;
use pointsman_config::{AUTO, LeadsTo, ModelName, no_such_model, pin_in};

use super::{Caller, Decider, Decision, Router, Stage, Target};

impl Router {
    /// The entries of `models` that a client can use, wildcards included.
    pub fn names_for<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a ModelName> {
        self.config.models.iter().filter(|entry| caller.may_ask_for(entry))
    }

    /// The model names that a client can choose from, without those of wildcards.
    pub fn models(&self, caller: &Caller) -> Vec<String> {
        let config = &self.config;
        let routes = config.route_names().enumerate().filter(|(id, _)| caller.allows(*id));
        let routes = routes.map(|(_, name)| format!("route/{name}"));
        let backends = config.backends.iter().filter(|backend| backend.is_pinnable() && !caller.is_limited());
        let backends = backends.map(|backend| format!("backend/{}", backend.name));
        let pins = routes.chain(backends).filter(|_| config.routing.allow_pinning);
        let is_free = |name: &String| config.models.find(name).is_none();
        let listed = self.names_for(caller).filter(|entry| !entry.is_wildcard()).map(|entry| entry.name.clone());
        [AUTO.into()].into_iter().filter(is_free).chain(listed).chain(pins.filter(is_free)).collect()
    }

    /// The 404 for a name, with the nearest one that this client can use.
    pub fn unknown_model(&self, what: &str, asked: &str, caller: &Caller) -> ApiError {
        let mut names = self.models(caller);
        names.extend(self.names_for(caller).filter(|entry| entry.is_wildcard()).map(|entry| entry.name.clone()));
        no_such_model(what, asked, names.iter().map(String::as_str))
    }
}

impl Decider<'_> {
    /// Refuses a name that can have no conversation. This comes before the guards, which would answer under any name.
    pub(super) fn check_name(&self) -> Result<(), ApiError> {
        let Some(asked) = self.query.request.model() else { return Ok(()) };
        let routing = &self.config.routing;
        let is_ours = asked.is_empty() || asked == AUTO || (routing.allow_pinning && pin_in(&asked).is_some());
        match self.config.models.find(&asked).map(ModelName::backends) {
            Some([backend, ..]) if !backend.chats() && !self.query.caller.is_limited() => Err(ApiError::invalid(
                "model",
                format!("This model serves only {}, and takes no conversation.", backend.served()),
            )),
            None if routing.refuses_other_models && !is_ours => {
                Err(self.router.unknown_model("No such model.", &asked, self.query.caller))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn pin(&self) -> Result<Option<Decision>, ApiError> {
        let config = self.config;
        let asked = self.query.request.model().unwrap_or_default();
        if let Some(entry) = config.models.find(&asked) {
            let target = match &entry.leads_to {
                LeadsTo::Routing => return Ok(None),
                LeadsTo::Route(route) => Target::Route(*route),
                LeadsTo::Backends(chain) => {
                    let fallbacks = chain[1..].iter().filter(|backend| backend.chats());
                    Target::Backends(chain[..1].iter().chain(fallbacks).cloned().collect())
                }
            };
            return Ok(Some(Decision::new(target, Stage::Pin, 1.0, format!("`models` has `{}`", entry.name))));
        }
        let target = match pin_in(&asked).filter(|_| config.routing.allow_pinning) {
            Some(("route", name)) => config.route_named(name).map(Target::Route),
            Some((_, name)) => {
                let named = config.backends.iter().find(|backend| backend.is_pinnable() && &*backend.name == name);
                named.map(|backend| Target::Backends(vec![backend.clone()]))
            }
            None => return Ok(None),
        };
        let unknown = || self.router.unknown_model("No such route or exposed backend.", &asked, self.query.caller);
        Ok(Some(Decision::new(target.ok_or_else(unknown)?, Stage::Pin, 1.0, "pinned by the model name")))
    }
}
