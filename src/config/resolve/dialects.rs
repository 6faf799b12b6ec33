//! What a backend speaks: from its `api`, its provider, its flavor or its URL.

use url::Url;

use pointsman_wire::{Dialect, Platform, Protocol, Quirks, relay::Service};

use super::{Place, Resolver, clouds::maker_on, file};
use crate::{
    Flavor, Provider,
    file::{Api, PromptCache},
};

impl Resolver<'_> {
    pub(super) fn dialect(
        &mut self,
        place: &Place,
        backend: &file::Backend,
        apis: Option<Vec<Api>>,
        provider: Option<&'static Provider>,
        flavor: Flavor,
        url: &Url,
    ) -> Dialect {
        let known = match provider {
            Some(cloud) if cloud.is_cloud() => {
                self.check_on_cloud(place, backend, apis.as_deref(), cloud);
                let first = apis.iter().flatten().find_map(|api| protocol_of(*api));
                Some(maker_on(cloud, backend.model.as_deref().unwrap_or_default(), first))
            }
            _ => provider.filter(|provider| provider.flavor == flavor).or_else(|| Provider::recognised(flavor, url)),
        };
        let protocols: Vec<Protocol> = match (&apis, known) {
            (Some(apis), _) => apis.iter().filter_map(|api| protocol_of(*api)).collect(),
            // The URL of one deployment serves only Chat Completions.
            _ if url.path().contains("/deployments/") => vec![Protocol::Chat],
            (None, Some(known)) if provider.is_some() || matches!(flavor, Flavor::Anthropic | Flavor::Gemini) => {
                known.protocols.into()
            }
            (None, _) => vec![Protocol::Chat],
        };
        let model = backend.model.clone().filter(|model| !model.is_empty());
        if apis.is_some_and(|apis| apis.is_empty()) {
            self.error(place.key("api"), "list at least one");
        } else if protocols.contains(&Protocol::Gemini) && model.is_none() && !self.has_models {
            self.error(place.clone(), "a backend that speaks `gemini` needs a `model`, or names in `models`");
        }
        let usual = known.map_or(Quirks::UNKNOWN, |known| known.quirks_at(url));
        let quirks = Quirks {
            stream_usage: backend.stream_usage.unwrap_or(usual.stream_usage),
            limit_field: backend.limit_field.or(usual.limit_field),
            marks_cache: backend.prompt_cache.map_or(usual.marks_cache, |setting| setting == PromptCache::Auto),
            // Anthropic's layer for Chat Completions has no signatures.
            needs_signatures: usual.needs_signatures
                && (protocols.contains(&Protocol::Messages) || known.is_some_and(|it| it.flavor == Flavor::Gemini)),
            ..usual
        };
        // Claude's models take each other's thinking. Other providers' take only their own.
        let makers_model = model.as_deref().filter(|model| !model.contains("claude")).unwrap_or_default();
        let maker = blake3::hash(format!("{} {makers_model}", &url[..url::Position::AfterPath]).as_bytes());
        let provider = provider.or_else(|| Provider::recognised(flavor, url)).map(|known| known.name);
        let maker = maker.to_hex()[..12].into();
        Dialect { protocols, model, provider, platform: Platform::Direct, maker, quirks, own_betas: Vec::new() }
    }

    fn check_on_cloud(&mut self, place: &Place, backend: &file::Backend, apis: Option<&[Api]>, cloud: &Provider) {
        let lacked = if cloud.platform == Platform::Bedrock { Api::Gemini } else { Api::Responses };
        match apis {
            None if backend.model.is_none() => {
                self.error(
                    place.clone(),
                    "a cloud speaks each model's own protocol, so give a `model`, or else an `api`",
                );
            }
            Some(apis) if apis.contains(&lacked) || apis.iter().any(|api| service_of(*api).is_some()) => {
                let served = if cloud.platform == Platform::Bedrock { "responses" } else { "gemini" };
                self.error(
                    place.key("api"),
                    format!("on {}, the gateway speaks `messages`, `chat` and `{served}`", cloud.name),
                );
            }
            _ => {}
        }
    }
}

fn protocol_of(api: Api) -> Option<Protocol> {
    match api {
        Api::Chat => Some(Protocol::Chat),
        Api::Responses => Some(Protocol::Responses),
        Api::Messages => Some(Protocol::Messages),
        Api::Gemini => Some(Protocol::Gemini),
        _ => None,
    }
}

pub(super) fn service_of(api: Api) -> Option<Service> {
    match api {
        Api::Embeddings => Some(Service::Embeddings),
        Api::Audio => Some(Service::Audio),
        Api::Images => Some(Service::Images),
        Api::Rerank => Some(Service::Rerank),
        Api::Moderations => Some(Service::Moderations),
        Api::Completions => Some(Service::Completions),
        Api::Chat | Api::Responses | Api::Messages | Api::Gemini => None,
    }
}
