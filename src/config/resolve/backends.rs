//! `backends`.

use std::time::Duration;

use http::{HeaderMap, HeaderName, header};
use indexmap::IndexMap;

use super::{Place, Resolver, file, values};
use crate::config::{Backend, Flavor, Timeouts};

/// Shorter values are not secrets, and blanking them out would garble a backend's messages.
const MIN_SECRET_LENGTH: usize = 8;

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
        let Some(url) = backend.url else { return self.accept(place, Err("a backend needs a `url`")) };
        let url = self.accept(place.key("url"), values::http_url(&url))?;
        secrets.extend(url.password().map(String::from));
        secrets.extend(url.query_pairs().filter(|(name, _)| name != "api-version").map(|(_, value)| value.into()));
        secrets.extend(secrets.clone().iter().filter_map(|secret| secret.strip_prefix("Bearer ")).map(String::from));
        secrets.retain(|secret| secret.len() >= MIN_SECRET_LENGTH);
        Some(Backend {
            name: name.into(),
            url,
            model: backend.model.filter(|model| !model.is_empty()),
            flavor,
            headers,
            secrets,
            expose: backend.expose,
            timeouts,
            stream_usage: backend.stream_usage,
            limit_field: backend.limit_field,
        })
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
