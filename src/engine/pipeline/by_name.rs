//! The backends of a request that is no conversation. The model's name alone chooses them.

use std::{sync::Arc, time::Duration};

use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{AUTO, Backend, Config, ModelName, no_such_model};
use pointsman_context::{Record, Routed};
use pointsman_routing::Caller;
use pointsman_wire::relay::Service;

/// The name of the encoder that runs inside the gateway.
pub const LOCAL: &str = "local";

#[derive(Default)]
pub struct Chosen {
    /// A backend, and then those of its fallbacks that can stand in for it. Empty for `local`.
    pub backends: Vec<Arc<Backend>>,
    /// What a backend with no model of its own is asked for.
    pub model: String,
}

impl Chosen {
    pub fn by(asked: &str, service: Service, caller: &Caller, config: &Config) -> Result<Self, ApiError> {
        let chosen = find(asked, service, config);
        if caller.is_limited() && chosen.as_ref().is_some_and(|chosen| !chosen.backends.is_empty()) {
            let message = match service {
                Service::Embeddings => {
                    "This key is limited to its routes, so the only embeddings that it may use are `local`."
                }
                _ => "This key is limited to its routes, which take only conversations.",
            };
            return Err(ApiError::new(StatusCode::FORBIDDEN, "route_forbidden", message));
        }
        chosen.ok_or_else(|| unknown(asked, service, caller, config))
    }
}

/// A name in `models` comes first, then a backend's name or model, and then a wildcard.
fn find(asked: &str, service: Service, config: &Config) -> Option<Chosen> {
    let serving = || config.backends.iter().filter(|backend| backend.serves(service));
    let by_entry = |entry: &ModelName| {
        let chosen = chain(entry.backends().iter(), service, |backend| can_serve(backend, service));
        chosen.map(|backends| Chosen { backends, model: entry.model_for(asked) })
    };
    let by_backend = |first: &Arc<Backend>, model: &str| {
        let fallbacks = first.fallback.iter().filter_map(|name| config.backend_named(name).ok());
        let all = [first].into_iter().chain(fallbacks.filter(|other| other.name != first.name));
        chain(all, service, |backend| backend.serves(service)).map(|backends| Chosen { backends, model: model.into() })
    };
    let entry = config.models.find(asked).filter(|_| !asked.is_empty());
    let named = serving().find(|it| &*it.name == asked).or_else(|| serving().find(|it| it.model() == Some(asked)));
    let unnamed = || match service {
        Service::Embeddings => (asked == LOCAL).then(Chosen::default),
        // OpenAI's clients name no model for moderations and images, unless they are told to.
        _ => by_backend(serving().next().filter(|_| asked.is_empty() || asked == AUTO)?, ""),
    };
    let exact = entry.filter(|entry| !entry.is_wildcard()).and_then(by_entry);
    exact.or_else(|| by_backend(named?, asked)).or_else(unnamed).or_else(|| by_entry(entry?))
}

fn can_serve(backend: &Backend, service: Service) -> bool {
    backend.may_serve_anything || backend.serves(service)
}

/// `None` unless the first can serve.
fn chain<'a>(
    mut all: impl Iterator<Item = &'a Arc<Backend>>,
    service: Service,
    can_serve: impl Fn(&Backend) -> bool,
) -> Option<Vec<Arc<Backend>>> {
    let first = all.next().filter(|first| can_serve(first))?;
    // Another model's vectors would not be comparable.
    let is_alike = |other: &Backend| service != Service::Embeddings || other.model() == first.model();
    Some([first].into_iter().chain(all.filter(|other| can_serve(other) && is_alike(other))).cloned().collect())
}

fn unknown(asked: &str, service: Service, caller: &Caller, config: &Config) -> ApiError {
    let listed = config.models.iter().filter(|entry| entry.backends().first().is_some_and(|it| can_serve(it, service)));
    let serving = config.backends.iter().filter(|backend| backend.serves(service));
    let names = listed.map(|entry| &*entry.name).chain(serving.flat_map(|it| [Some(&*it.name), it.model()]).flatten());
    let local = (service == Service::Embeddings).then_some(LOCAL);
    let names: indexmap::IndexSet<&str> = names.filter(|_| !caller.is_limited()).chain(local).collect();
    let what = match asked {
        "" => format!("The request names no `model`, and no backend has `api: {}`.", service.name()),
        _ => format!("No such model for {}.", service.name()),
    };
    no_such_model(&what, asked, names)
}

/// `purpose` is what the ledger calls its calls.
pub fn note_choice(record: &mut Record, service: Service, purpose: &'static str) {
    record.context.trace.attribute(|attribution| attribution.relayed_as = Some(purpose));
    record.decided(Routed {
        route: service.name().into(),
        stage: "pin",
        confidence: 1.0,
        reason: "chosen by the model name".into(),
        cached: false,
        took: Duration::ZERO,
    });
}
