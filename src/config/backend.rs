//! A backend, as it is resolved.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, header};
use url::Url;

use pointsman_base::error::ApiError;
use pointsman_wire::{Dialect, OVERFLOW, Platform, Protocol, Request, relay::Service};

use super::{BackendKey, Credential, Flavor, KeyForms, Price, PriceList, Provider, ToolCalling, secrets_among};

/// Not `Debug`: it holds secrets.
#[derive(PartialEq)]
pub struct Backend {
    pub name: Arc<str>,
    /// One for each URL and key, and at least one.
    pub replicas: Vec<Replica>,
    /// A conversation keeps to one of several replicas.
    pub has_affinity: bool,
    pub flavor: Flavor,
    /// It has no protocols if the backend takes no conversations.
    pub dialect: Dialect,
    /// What else its `api` lists.
    pub services: Vec<Service>,
    /// It has no `api`, and its server is like OpenAI's. So a name in `models` reaches any endpoint there.
    pub may_serve_anything: bool,
    /// The names of the backends to try next.
    pub fallback: Vec<String>,
    pub headers: HeaderMap,
    /// Further calls after a server's error, when there is nowhere else to go.
    pub retries: u32,
    /// Secrets besides the key: headers' values and parts of URLs.
    pub(super) other_secrets: Vec<String>,
    pub expose: bool,
    pub timeouts: Timeouts,
    pub tool_calling: ToolCalling,
    pub context_window: Option<usize>,
    pub vision: Option<bool>,
    pub price: Option<Price>,
    /// Set only if it has no model of its own.
    pub(super) price_list: Option<Arc<PriceList>>,
}

#[derive(PartialEq)]
pub struct Replica {
    /// The same across reloads, for as long as it is the same endpoint with the same credentials.
    pub id: u64,
    pub url: Url,
    pub weight: u32,
    pub credential: Credential,
    /// The position of its URL in `urls`.
    pub address: usize,
    pub pooled: Option<PooledKey>,
}

/// One of several `api_keys`.
#[derive(Clone, Copy, PartialEq)]
pub struct PooledKey {
    /// Its position in the list.
    pub position: usize,
    /// The same on every gateway, and wherever the key stands in the list.
    pub fingerprint: blake3::Hash,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Timeouts {
    pub connect: Duration,
    pub first_byte: Duration,
    pub idle: Duration,
}

impl Backend {
    /// `None` if the client's model name goes through.
    pub fn model(&self) -> Option<&str> {
        self.dialect.model.as_deref()
    }

    pub fn chats(&self) -> bool {
        !self.dialect.protocols.is_empty()
    }

    pub fn serves(&self, service: Service) -> bool {
        self.services.contains(&service)
    }

    /// What its `api` lists, for an error.
    pub fn served(&self) -> String {
        let chat = self.chats().then_some("conversations");
        chat.into_iter().chain(self.services.iter().map(|service| service.name())).collect::<Vec<_>>().join(" and ")
    }

    /// `model` is the name that it is asked for. It counts only if the backend has none of its own.
    pub fn price_for(&self, model: &str) -> Option<&Price> {
        self.price_list.as_ref().and_then(|list| list.price_at(self, model)).or(self.price.as_ref())
    }

    /// Whether it has a price for any model.
    pub fn has_prices(&self) -> bool {
        self.price.is_some() || self.price_list.is_some()
    }

    /// Whether it could read the request at all.
    pub fn fits(&self, request: &Request) -> Result<(), ApiError> {
        let name = &self.name;
        if self.vision == Some(false) && request.has_images() {
            let message = format!("The conversation holds an image, and the backend `{name}` cannot read images.");
            return Err(ApiError::invalid("messages", message));
        }
        match self.context_window.map(|window| (window, request.estimated_tokens())) {
            Some((window, tokens)) if tokens > window => {
                // Claude Code reads the two numbers, in this form, to know how much to compact.
                let message = format!(
                    "The prompt is too long: {tokens} tokens > {window} maximum, which is the context window of the \
                     backend `{name}`. The count is an estimate."
                );
                Err(ApiError { code: OVERFLOW, ..ApiError::invalid("messages", message) })
            }
            _ => Ok(()),
        }
    }

    /// Its provider is a server that people run themselves.
    pub fn is_self_hosted(&self) -> bool {
        self.dialect.provider.and_then(Provider::named).is_some_and(|provider| provider.is_self_hosted)
    }

    pub fn is_pinnable(&self) -> bool {
        self.expose && self.chats()
    }

    /// `auth: client`.
    pub fn takes_client_credentials(&self) -> bool {
        self.replicas[0].credential == Credential::Client
    }

    /// Whether a client's credentials may come here in a request that was meant for `first`.
    pub fn may_have_credentials_for(&self, first: &Self) -> bool {
        first.takes_client_credentials() && first.replicas[0].url.origin() == self.replicas[0].url.origin()
    }

    /// As OpenTelemetry's conventions name it.
    pub fn traced_provider(&self) -> &'static str {
        self.dialect.provider.and_then(Provider::named).map_or("openai", |provider| provider.traced_as)
    }

    pub fn key_headers(&self, protocol: Protocol, key: &KeyForms) -> Vec<(HeaderName, HeaderValue)> {
        let mut headers = Vec::with_capacity(4);
        let own_header = match (protocol, self.flavor) {
            (Protocol::Messages, _) if self.dialect.platform == Platform::Direct => Some("x-api-key"),
            (Protocol::Gemini, _) => Some("x-goog-api-key"),
            (_, Flavor::Azure) => Some("api-key"),
            _ => None,
        };
        headers.extend(own_header.map(|name| (HeaderName::from_static(name), key.plain.clone())));
        // Other servers that speak Messages differ in which of the two they read.
        if own_header.is_none() || (protocol == Protocol::Messages && self.flavor != Flavor::Anthropic) {
            headers.push((header::AUTHORIZATION, key.bearer.clone()));
        }
        headers
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &BackendKey> {
        self.replicas.iter().take_while(|replica| replica.address == 0).filter_map(|replica| {
            match &replica.credential {
                Credential::Key(key) => Some(&**key),
                _ => None,
            }
        })
    }

    /// What must be blanked out if the backend quotes it.
    pub fn secrets(&self) -> Vec<String> {
        let keys = self.keys().map(|key| String::from_utf8_lossy(key.forms().plain.as_bytes()).into());
        [secrets_among(keys), self.other_secrets.clone()].concat()
    }
}
