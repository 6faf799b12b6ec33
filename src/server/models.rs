//! `GET /v1/models` and `GET /v1/models/{id}`.

use std::sync::{Arc, LazyLock};

use futures::future::join_all;

use pointsman_base::{clock::unix_time, error::ApiError};
use pointsman_config::{Backend, Config, ModelName};
use pointsman_context::{
    Hops, RequestContext,
    telemetry::{Span, Trace},
};
use pointsman_engine::gateway::Gateway;
use pointsman_routing::Caller;
use pointsman_wire::{ClientApi, model_entry, model_list};

use super::{Response, access, respond};

static CREATED: LazyLock<u64> = LazyLock::new(unix_time);

/// `wanted` is empty for the list. `api` says whose client asks.
pub async fn list(gateway: &Gateway, caller: &Caller, api: ClientApi, wanted: &str) -> Result<Response, ApiError> {
    let snapshot = gateway.snapshot();
    let config = &snapshot.config;
    let mut models = snapshot.router.models(caller);
    if !wanted.is_empty() {
        let is_known = models.iter().any(|id| id == wanted || id.replacen('/', ":", 1) == wanted)
            || config.models.find(wanted).is_some_and(|entry| caller.may_ask_for(entry));
        let unknown = || snapshot.router.unknown_model("No such model.", wanted, caller);
        return is_known.then(|| respond::written(model_entry(wanted, *CREATED))).ok_or_else(unknown);
    }
    let trace = Trace::new(Trace::fresh_id(), gateway.services.metrics.clone(), Span::default());
    let context = RequestContext::new(trace, Hops::of(&caller.headers));
    if let Some(credentials) = access::own_credentials(&config.server, Some(api), &caller.headers) {
        context.credentials.get_or_init(|| credentials);
    }
    let wildcards = snapshot.router.names_for(caller).filter(|entry| entry.is_wildcard() && !context.hops.is_loop());
    let asking = wildcards.filter_map(|entry| Some((entry, open_backend(entry, config)?))).map(|(entry, backend)| {
        let context = &context;
        async move { (entry, gateway.services.upstream.models_of(backend, context).await) }
    });
    for (entry, own) in join_all(asking.collect::<Vec<_>>()).await {
        let leads_here = |name: &String| config.models.find(name).is_some_and(|found| found.name == entry.name);
        models.extend(own.iter().filter_map(|model| entry.name_for(model)).filter(leads_here));
    }
    Ok(respond::written(model_list(&models, *CREATED)))
}

/// The backend that a name leads to, if that takes any of its models.
fn open_backend<'a>(entry: &'a ModelName, config: &'a Config) -> Option<&'a Arc<Backend>> {
    let backend = entry.backends().first().or_else(|| config.routes[entry.route()?].backend());
    backend.filter(|backend| backend.model().is_none())
}
