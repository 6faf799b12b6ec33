//! `backends`.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, HeaderName, header};
use indexmap::IndexMap;
use url::Url;

use pointsman_wire::{Dialect, Protocol, Quirks};

use super::{Place, Resolver, did_you_mean, file, values};
use crate::{
    Backend, BackendKey, Flavor, Replica, Timeouts,
    file::{Affinity, Api, PromptCache},
    providers::{PROVIDERS, Provider},
};

impl Resolver<'_> {
    pub(super) fn backend(&mut self, name: &str, mut backend: file::Backend) -> Option<Backend> {
        let place = Place::top("backends").key(name);
        self.accept(place.clone(), values::name(name));
        let provider = match &backend.provider {
            Some(typed) => Some(self.provider(place.key("provider"), typed)?),
            None => None,
        };
        let flavor = backend.flavor.or(provider.map(|provider| provider.flavor)).unwrap_or_default();
        let has_own_url = backend.url.is_some() || !backend.urls.is_empty();
        let key = BackendKey::new(backend.api_key_file.as_deref().map(|file| self.path(file)));
        let secret = match provider.filter(|_| backend.api_key.is_none() && backend.api_key_file.is_none()) {
            Some(provider) => self.usual_key(&place, provider, has_own_url),
            None => self.api_key(&place, backend.api_key.take(), backend.api_key_file.take()),
        };
        if let Some(secret) = &secret {
            self.accept(place.key("api_key"), key.set(secret));
        }
        let mut timeout = |key, text, seconds| {
            self.parsed(place.key("timeouts").key(key), text, values::duration, Duration::from_secs(seconds))
        };
        let timeouts = Timeouts {
            connect: timeout("connect", backend.timeouts.connect.take(), 5),
            first_byte: timeout("first_byte", backend.timeouts.first_byte.take(), 120),
            idle: timeout("idle", backend.timeouts.idle.take(), 120),
        };
        let headers = self.headers(&place.key("headers"), &backend.headers);
        let header_values: Vec<String> = backend.headers.values().cloned().collect();
        let url = backend.url.take().or(provider.filter(|_| !has_own_url).and_then(|it| it.url).map(String::from));
        let identity = (name, backend.model.clone(), &header_values, secret);
        let mut replicas = self.replicas(&place, url, std::mem::take(&mut backend.urls), identity)?;
        let is_azure_endpoint =
            |url: &&mut Url| provider.is_some_and(|it| it.flavor == Flavor::Azure) && url.path() == "/";
        for url in replicas.iter_mut().map(|it| &mut it.url).filter(is_azure_endpoint) {
            url.set_path("/openai/v1");
        }
        let apis = backend.api.take().map(file::OneOrMany::into_vec);
        let answers = apis.as_ref().is_none_or(|apis| apis.iter().any(|api| *api != Api::Embeddings));
        let price = backend.price.take().map(|price| self.price(&place.key("price"), price, answers));
        let resolved = Backend {
            name: name.into(),
            provider: provider.or_else(|| Provider::recognised(flavor, &replicas[0].url)).map(|known| known.name),
            flavor,
            serves_embeddings: apis.iter().flatten().any(|api| *api == Api::Embeddings),
            dialect: self.dialect(&place, &backend, apis, provider, flavor, &replicas[0].url),
            other_secrets: values::secrets(header_values, replicas.iter().map(|replica| &replica.url)),
            has_affinity: replicas.len() > 1 && backend.affinity != Some(Affinity::None),
            replicas,
            fallback: backend.fallback,
            headers,
            key,
            expose: backend.expose,
            timeouts,
            tool_calling: backend.tool_calling.unwrap_or_default(),
            context_window: backend.context_window,
            vision: backend.vision,
            price,
        };
        let key_headers = resolved.key_headers(resolved.dialect.protocols.first().copied().unwrap_or(Protocol::Chat));
        if let Some((header, _)) = key_headers.first().filter(|(header, _)| resolved.headers.contains_key(header)) {
            self.error(place.key("headers"), format!("`{header}` is also set by the backend's key. Keep one of them"));
        }
        Some(resolved)
    }

    fn provider(&mut self, place: Place, name: &str) -> Option<&'static Provider> {
        let unknown = || format!("unknown provider. {}", did_you_mean(name, PROVIDERS.iter().map(|known| known.name)));
        self.accept(place, Provider::named(name).ok_or_else(unknown))
    }

    /// A backend at another URL may be a proxy that needs none.
    fn usual_key(&mut self, place: &Place, provider: &Provider, has_own_url: bool) -> Option<String> {
        let variables = self.variables?;
        let mut values = provider.key_variables.iter().filter_map(|name| variables.variable(name));
        let key = values.find(|key| !key.trim().is_empty()).map(|key| key.trim().to_string());
        if let Some(name) = provider.key_variables.first().filter(|_| key.is_none() && !has_own_url) {
            self.error(
                place.key("provider"),
                format!("the environment variable {name} is not set. Set it, put it in `.env`, or give an `api_key`"),
            );
        }
        key
    }

    fn dialect(
        &mut self,
        place: &Place,
        backend: &file::Backend,
        apis: Option<Vec<Api>>,
        provider: Option<&'static Provider>,
        flavor: Flavor,
        url: &Url,
    ) -> Dialect {
        let known = provider.filter(|provider| provider.flavor == flavor).or_else(|| Provider::recognised(flavor, url));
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
        } else if protocols.contains(&Protocol::Gemini) && model.is_none() {
            self.error(place.clone(), "a backend that speaks `gemini` needs a `model`");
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
        Dialect { protocols, model, maker: maker.to_hex()[..12].into(), quirks }
    }

    fn replicas(
        &mut self,
        place: &Place,
        url: Option<String>,
        urls: Vec<file::Replica>,
        identity: impl Hash,
    ) -> Option<Vec<Replica>> {
        let listed: Vec<(Place, file::Replica)> = match (url, urls.is_empty()) {
            (Some(url), true) => vec![(place.key("url"), file::Replica::Url(url))],
            (None, false) => {
                urls.into_iter().enumerate().map(|(index, replica)| (place.key("urls").item(index), replica)).collect()
            }
            _ => return self.accept(place.clone(), Err("a backend needs a `url`, or else `urls`")),
        };
        let replicas = listed.into_iter().map(|(place, replica)| {
            let (url, weight) = match replica {
                file::Replica::Url(url) => (url, 1),
                file::Replica::Weighted(replica) => (replica.url, replica.weight.unwrap_or(1)),
            };
            let mut hasher = DefaultHasher::new();
            (&identity, &url).hash(&mut hasher);
            Some(Replica { id: hasher.finish(), url: self.accept(place, values::http_url(&url))?, weight })
        });
        replicas.collect::<Vec<_>>().into_iter().collect()
    }

    pub(super) fn check_fallbacks(&mut self) {
        for (name, fallbacks) in self.fallbacks.clone() {
            for fallback in fallbacks {
                self.backend_named(Place::top("backends").key(&name).key("fallback"), &fallback);
            }
        }
    }

    /// A backend followed by its fallbacks, or by those that `replaced` names.
    pub(super) fn chain(
        &mut self,
        place: Place,
        name: &str,
        replaced: Option<(Place, &[String])>,
    ) -> Option<Vec<Arc<Backend>>> {
        let fallbacks: Vec<Arc<Backend>> = match replaced {
            Some((place, names)) => names.iter().filter_map(|name| self.backend_named(place.clone(), name)).collect(),
            None => self
                .fallbacks
                .get(name)
                .into_iter()
                .flatten()
                .filter_map(|name| self.backends.get(name)?.clone())
                .collect(),
        };
        let mut chain = vec![self.backend_named(place.clone(), name)?];
        for fallback in fallbacks {
            if chain.iter().all(|listed| listed.name != fallback.name) {
                chain.push(fallback);
            }
        }
        if let Some(mute) = chain.iter().find(|backend| backend.dialect.protocols.is_empty()) {
            self.error(place, format!("the backend `{}` serves only embeddings", mute.name));
        }
        Some(chain)
    }

    pub(super) fn headers(&mut self, place: &Place, listed: &IndexMap<String, String>) -> HeaderMap {
        const FRAMING: [HeaderName; 3] = [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION];
        let header = |name: &str, value: &str| match values::header_name(name)? {
            name if FRAMING.contains(&name) => Err("the gateway sets this header itself"),
            name => Ok((name, values::secret_header(value)?)),
        };
        listed.iter().filter_map(|(name, value)| self.accept(place.key(name), header(name, value))).collect()
    }

    /// An empty `api_key` is no key, so that `${KEY:-}` can make one optional.
    fn api_key(&mut self, place: &Place, inline: Option<String>, file: Option<String>) -> Option<String> {
        let Some(file) = file else { return inline.map(|key| key.trim().to_string()).filter(|key| !key.is_empty()) };
        let place = place.key("api_key_file");
        if inline.is_some() {
            self.error(place.clone(), "set `api_key` or `api_key_file`, not both");
        }
        let key = self.read(place.clone(), &file)?.trim().to_string();
        self.accept(place, if key.is_empty() { Err("the file is empty") } else { Ok(key) })
    }
}

fn protocol_of(api: Api) -> Option<Protocol> {
    match api {
        Api::Chat => Some(Protocol::Chat),
        Api::Responses => Some(Protocol::Responses),
        Api::Messages => Some(Protocol::Messages),
        Api::Gemini => Some(Protocol::Gemini),
        Api::Embeddings => None,
    }
}
