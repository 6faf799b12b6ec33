//! `backends`.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, HeaderName, header};
use indexmap::IndexMap;
use url::Url;

use pointsman_wire::{Platform, Protocol};

use super::{Place, Resolver, clouds::Site, credentials::SignIn, dialects::service_of, did_you_mean, file, values};
use crate::{
    Backend, Credential, Flavor, Replica, Timeouts,
    file::Affinity,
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
        let site = self.site(&place, &backend, provider.map(|provider| provider.platform).unwrap_or_default());
        let sign_in = self.sign_in(&place, &backend, provider);
        let timeouts = self.timeouts(&place.key("timeouts"), std::mem::take(&mut backend.timeouts));
        let headers = self.headers(&place.key("headers"), &backend.headers);
        let mut addresses = self.addresses(&place, &mut backend, provider, &site)?;
        let apis = backend.api.take().map(file::OneOrMany::into_vec);
        let services = apis.iter().flatten().filter_map(|api| service_of(*api)).collect();
        let lists_apis = apis.is_some();
        let mut dialect = self.dialect(&place, &backend, apis, provider, flavor, &addresses[0].0);
        for (url, _) in &mut addresses {
            self.accept(place.clone(), site.complete(url, dialect.protocols.first().copied()))?;
        }
        dialect.platform = site.platform_at(&addresses[0].0);
        dialect.note_headers(&headers);
        let replicas = self.accept(place.clone(), replicas(name, &backend, addresses, &sign_in, &site))?;
        let is_like_openai = dialect.protocols.contains(&Protocol::Chat) && dialect.platform == Platform::Direct;
        let mut resolved = Backend {
            name: name.into(),
            flavor,
            services,
            may_serve_anything: !lists_apis && is_like_openai,
            dialect,
            other_secrets: values::secrets(backend.headers.into_values(), replicas.iter().map(|replica| &replica.url)),
            has_affinity: replicas.len() > 1 && backend.affinity != Some(Affinity::None),
            replicas,
            fallback: backend.fallback,
            headers,
            retries: backend.retries.unwrap_or(1),
            expose: backend.expose,
            timeouts,
            tool_calling: backend.tool_calling.unwrap_or_default(),
            context_window: backend.context_window,
            vision: backend.vision,
            price: None,
            price_list: None,
        };
        resolved.price = backend.price.map(|price| self.price(&place.key("price"), price, &resolved));
        self.price_from_list(&place, &mut resolved);
        if let Some(header) = credential_header(&resolved).filter(|header| resolved.headers.contains_key(header)) {
            self.error(place.key("headers"), format!("`{header}` is also set by the backend's key. Keep one of them"));
        }
        Some(resolved)
    }

    fn timeouts(&mut self, place: &Place, written: file::Timeouts) -> Timeouts {
        let mut timeout =
            |key, text, seconds| self.parsed(place.key(key), text, values::duration, Duration::from_secs(seconds));
        Timeouts {
            connect: timeout("connect", written.connect, 5),
            first_byte: timeout("first_byte", written.first_byte, 120),
            idle: timeout("idle", written.idle, 120),
        }
    }

    fn provider(&mut self, place: Place, name: &str) -> Option<&'static Provider> {
        let unknown = || format!("unknown provider. {}", did_you_mean(name, PROVIDERS.iter().map(|known| known.name)));
        self.accept(place, Provider::named(name).ok_or_else(unknown))
    }

    /// Each URL with its weight.
    fn addresses(
        &mut self,
        place: &Place,
        backend: &mut file::Backend,
        provider: Option<&Provider>,
        site: &Site,
    ) -> Option<Vec<(Url, u32)>> {
        let mut url = backend.url.take();
        if url.is_none() && backend.urls.is_empty() {
            url = self.accept(place.clone(), site.usual_url())?.or(provider.and_then(|it| it.url).map(String::from));
        }
        let listed: Vec<(Place, file::Replica)> = match (url, backend.urls.is_empty()) {
            (Some(url), true) => vec![(place.key("url"), file::Replica::Url(url))],
            (None, false) => backend
                .urls
                .drain(..)
                .enumerate()
                .map(|(index, replica)| (place.key("urls").item(index), replica))
                .collect(),
            _ => return self.accept(place.clone(), Err("a backend needs a `url`, or else `urls`")),
        };
        let addresses = listed.into_iter().map(|(place, replica)| {
            let (url, weight) = match replica {
                file::Replica::Url(url) => (url, 1),
                file::Replica::Weighted(replica) => (replica.url, replica.weight.unwrap_or(1)),
            };
            let mut url = self.accept(place, values::http_url(&url))?;
            if provider.is_some_and(|it| it.flavor == Flavor::Azure) {
                // Azure shows an endpoint with a slash at its end, so a path that is put behind it begins with two.
                let path = url.path().trim_start_matches('/').to_string();
                url.set_path(if path.is_empty() { "openai/v1" } else { &path });
            }
            Some((url, weight))
        });
        addresses.collect::<Vec<_>>().into_iter().collect()
    }

    pub(super) fn check_fallbacks(&mut self) {
        for (name, fallbacks) in self.fallbacks.clone() {
            for fallback in fallbacks {
                self.backend_named(Place::top("backends").key(&name).key("fallback"), &fallback);
            }
        }
    }

    /// As `any_chain`, of backends that must all take conversations.
    pub(super) fn chain(
        &mut self,
        place: Place,
        name: &str,
        replaced: Option<(Place, &[String])>,
    ) -> Option<Vec<Arc<Backend>>> {
        let chain = self.any_chain(place.clone(), name, replaced)?;
        if let Some(mute) = chain.iter().find(|backend| !backend.chats()) {
            self.error(place, format!("the backend `{}` serves only {}", mute.name, mute.served()));
        }
        Some(chain)
    }

    /// A backend followed by its fallbacks, or by those that `replaced` names.
    pub(super) fn any_chain(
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
        for fallback in chain[1..].iter().filter(|fallback| !fallback.may_have_credentials_for(&chain[0])) {
            self.needs_own_key(place.clone(), fallback, "a fallback");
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
}

fn replicas(
    name: &str,
    backend: &file::Backend,
    addresses: Vec<(Url, u32)>,
    sign_in: &SignIn,
    site: &Site,
) -> Result<Vec<Replica>, &'static str> {
    let mut replicas = Vec::new();
    for (address, (url, weight)) in addresses.into_iter().enumerate() {
        for (credential, pooled) in sign_in.credentials_at(&url, site)? {
            let mut hasher = DefaultHasher::new();
            (name, &backend.model, &backend.provider, Vec::from_iter(backend.headers.values()), &url).hash(&mut hasher);
            match &credential {
                Credential::Key(key) => key.forms().plain.hash(&mut hasher),
                Credential::Cloud(cloud) => cloud.hash(&mut hasher),
                other => std::mem::discriminant(other).hash(&mut hasher),
            }
            replicas.push(Replica { id: hasher.finish(), url: url.clone(), weight, credential, address, pooled });
        }
    }
    Ok(replicas)
}

/// The header in which the backend gets its credentials.
fn credential_header(backend: &Backend) -> Option<HeaderName> {
    let protocol = backend.dialect.protocols.first().copied().unwrap_or(Protocol::Chat);
    match &backend.replicas[0].credential {
        Credential::None => None,
        Credential::Key(key) => Some(backend.key_headers(protocol, &key.forms()).remove(0).0),
        Credential::Client | Credential::Cloud(_) => Some(header::AUTHORIZATION),
    }
}
