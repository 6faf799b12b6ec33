//! A backend, as it is resolved.

use std::{path::PathBuf, sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use url::Url;

use pointsman_base::error::ApiError;
use pointsman_wire::{Dialect, OVERFLOW, Protocol, Request};

use super::{Flavor, Price, Provider, ToolCalling, resolve::values};

/// Not `Debug`: it holds secrets.
#[derive(PartialEq)]
pub struct Backend {
    pub name: Arc<str>,
    /// At least one.
    pub replicas: Vec<Replica>,
    /// A conversation keeps to one of several replicas.
    pub has_affinity: bool,
    /// As it is named, or as its URL or flavor gives it away.
    pub provider: Option<&'static str>,
    pub flavor: Flavor,
    /// It has no protocols if the backend serves only embeddings.
    pub dialect: Dialect,
    pub serves_embeddings: bool,
    /// The names of the backends to try next.
    pub fallback: Vec<String>,
    pub headers: HeaderMap,
    pub key: BackendKey,
    /// Secrets besides the key: headers' values and parts of URLs.
    pub(super) other_secrets: Vec<String>,
    pub expose: bool,
    pub timeouts: Timeouts,
    pub tool_calling: ToolCalling,
    pub context_window: Option<usize>,
    pub vision: Option<bool>,
    pub price: Option<Price>,
}

#[derive(PartialEq)]
pub struct Replica {
    /// The same across reloads, for as long as it is the same endpoint with the same credentials.
    pub id: u64,
    pub url: Url,
    pub weight: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Timeouts {
    pub connect: Duration,
    pub first_byte: Duration,
    pub idle: Duration,
}

/// It follows its file even while the config is refused.
#[derive(Default)]
pub struct BackendKey {
    pub(super) file: Option<PathBuf>,
    /// The key as it is, and as a bearer token.
    values: ArcSwapOption<(HeaderValue, HeaderValue)>,
}

impl BackendKey {
    pub(super) fn new(file: Option<PathBuf>) -> Self {
        Self { file, values: ArcSwapOption::empty() }
    }

    pub(super) fn set(&self, key: &str) -> Result<(), &'static str> {
        let values = (values::secret_header(key)?, values::secret_header(&format!("Bearer {key}"))?);
        self.values.store(Some(Arc::new(values)));
        Ok(())
    }
}

impl PartialEq for BackendKey {
    fn eq(&self, other: &Self) -> bool {
        self.file == other.file && *self.values.load() == *other.values.load()
    }
}

impl Backend {
    /// `None` if the client's model name goes through.
    pub fn model(&self) -> Option<&str> {
        self.dialect.model.as_deref()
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
        self.provider.and_then(Provider::named).is_some_and(|provider| provider.key_variables.is_empty())
    }

    pub fn is_pinnable(&self) -> bool {
        self.expose && !self.dialect.protocols.is_empty()
    }

    pub fn key_headers(&self, protocol: Protocol) -> Vec<(HeaderName, HeaderValue)> {
        let mut headers = Vec::with_capacity(4);
        let Some(values) = self.key.values.load_full() else { return headers };
        let plain = values.0.clone();
        let bearer = values.1.clone();
        let own_header = match (protocol, self.flavor) {
            (Protocol::Messages, _) => Some("x-api-key"),
            (Protocol::Gemini, _) => Some("x-goog-api-key"),
            (_, Flavor::Azure) => Some("api-key"),
            _ => None,
        };
        headers.extend(own_header.map(|name| (HeaderName::from_static(name), plain)));
        // Other servers that speak Messages differ in which of the two they read.
        if own_header.is_none() || (protocol == Protocol::Messages && self.flavor != Flavor::Anthropic) {
            headers.push((header::AUTHORIZATION, bearer));
        }
        headers
    }

    /// What must be blanked out if the backend quotes it.
    pub fn secrets(&self) -> Vec<String> {
        let key = self.key.values.load_full().map(|values| String::from_utf8_lossy(values.0.as_bytes()).into());
        [values::secrets(key, []), self.other_secrets.clone()].concat()
    }
}
