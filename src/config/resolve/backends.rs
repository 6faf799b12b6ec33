//! `backends`.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, HeaderName, header};
use indexmap::IndexMap;

use super::{Place, Resolver, file, values};
use crate::config::{Backend, Flavor, Replica, Timeouts};

impl Resolver<'_, '_> {
    pub(super) fn backend(&mut self, name: &str, backend: file::Backend) -> Option<Backend> {
        let place = Place::top("backends").key(name);
        self.accept(place.clone(), values::name(name));
        let flavor = backend.flavor.unwrap_or_default();
        let mut secrets: Vec<String> = backend.headers.values().cloned().collect();
        let mut headers = self.headers(&place.key("headers"), &backend.headers);
        if let Some(key) = self.api_key(&place, backend.api_key, backend.api_key_file) {
            let (header, value) = match flavor {
                Flavor::Azure => (HeaderName::from_static("api-key"), key.clone()),
                _ => (header::AUTHORIZATION, format!("Bearer {key}")),
            };
            if headers.contains_key(&header) {
                self.error(
                    place.key("headers"),
                    format!("`{header}` is also set by the backend's key. Keep one of them"),
                );
            }
            headers
                .extend(self.accept(place.key("api_key"), values::secret_header(&value)).map(|value| (header, value)));
            secrets.push(key);
        }
        let mut timeout = |key, text, seconds| {
            self.parsed(place.key("timeouts").key(key), text, values::duration, Duration::from_secs(seconds))
        };
        let timeouts = Timeouts {
            connect: timeout("connect", backend.timeouts.connect, 5),
            first_byte: timeout("first_byte", backend.timeouts.first_byte, 120),
            idle: timeout("idle", backend.timeouts.idle, 120),
        };
        let identity = (name, &backend.model, &secrets);
        let replicas = self.replicas(&place, backend.url, backend.urls, identity)?;
        let secrets = values::secrets(secrets, replicas.iter().map(|replica| &replica.url));
        Some(Backend {
            name: name.into(),
            replicas,
            model: backend.model.filter(|model| !model.is_empty()),
            flavor,
            headers,
            secrets,
            expose: backend.expose,
            timeouts,
            stream_usage: backend.stream_usage,
            limit_field: backend.limit_field,
            tool_calling: backend.tool_calling.unwrap_or_default(),
            context_window: backend.context_window,
            vision: backend.vision,
            price: backend.price,
        })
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
        let mut chain = vec![self.backend_named(place, name)?];
        for fallback in fallbacks {
            if chain.iter().all(|listed| listed.name != fallback.name) {
                chain.push(fallback);
            }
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
