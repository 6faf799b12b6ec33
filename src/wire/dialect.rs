//! What one backend speaks, and how it differs from others that speak the same.

use std::sync::Arc;

use http::HeaderMap;

use super::{ClientApi, Platform, Protocol, messages::BETA};

#[derive(Debug, Clone, PartialEq)]
pub struct Dialect {
    /// The first is the one that requests in any other are translated to.
    pub protocols: Vec<Protocol>,
    pub model: Option<String>,
    /// As the config names it, or as its URL or flavor gives it away.
    pub provider: Option<&'static str>,
    pub platform: Platform,
    /// Equal for two backends only if each accepts the other's signed reasoning.
    pub maker: Arc<str>,
    pub quirks: Quirks,
    /// The beta flags among the backend's own headers, which Bedrock reads only in the body.
    pub own_betas: Vec<String>,
}

impl Dialect {
    /// For a server of which nothing is known but its protocol.
    pub(super) fn plain(protocol: Protocol) -> Self {
        Self {
            protocols: vec![protocol],
            model: None,
            provider: None,
            platform: Platform::Direct,
            maker: "plain".into(),
            quirks: Quirks::UNKNOWN,
            own_betas: Vec::new(),
        }
    }

    pub fn note_headers(&mut self, configured: &HeaderMap) {
        let lists = configured.get_all(BETA).iter().filter_map(|list| list.to_str().ok());
        self.own_betas = lists.flat_map(|list| list.split(',')).map(|flag| flag.trim().into()).collect();
    }

    pub fn speaks(&self, api: ClientApi) -> bool {
        self.protocols.contains(&api.protocol())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quirks {
    pub knows_developer_role: bool,
    /// `None` leaves the client's choice, except for models that are known to refuse `max_tokens`.
    pub limit_field: Option<LimitField>,
    /// It is safe to ask for token counts on a stream.
    pub stream_usage: bool,
    pub metadata_needs_store: bool,
    pub knows_cache_key: bool,
    pub json: JsonSupport,
    pub call_ids: CallIds,
    pub reasoning: ReasoningField,
    /// It refuses a tool call, or a thinking block, that lacks its signature.
    pub needs_signatures: bool,
    /// It caches only what a request marks, and the gateway is to set the marks.
    pub marks_cache: bool,
    /// In Chat Completions, it passes cache marks on to Claude.
    pub relays_cache_marks: bool,
    pub files: FileForm,
}

impl Quirks {
    /// For a server of which nothing is known.
    pub const UNKNOWN: Self = Self {
        knows_developer_role: true,
        limit_field: None,
        stream_usage: false,
        metadata_needs_store: false,
        knows_cache_key: false,
        json: JsonSupport::Schema,
        call_ids: CallIds::Any,
        reasoning: ReasoningField::Tolerated,
        needs_signatures: false,
        marks_cache: false,
        relays_cache_marks: false,
        files: FileForm::File,
    };
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LimitField {
    MaxTokens,
    MaxCompletionTokens,
}

/// From the most that a backend can enforce to the least.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum JsonSupport {
    #[default]
    Schema,
    AnyObject,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallIds {
    Any,
    /// Unique, and at most 40 letters, digits, `_` and `-`.
    Plain,
    NineAlphanumerics,
}

/// What a Chat Completions backend makes of reasoning in an earlier message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ReasoningField {
    Tolerated,
    Refused,
    RequiredWithCalls,
    /// What `RequiredWithCalls` becomes in a request that offers tools.
    RequiredInEveryReply,
}

impl ReasoningField {
    pub(super) fn is_required(self) -> bool {
        matches!(self, Self::RequiredWithCalls | Self::RequiredInEveryReply)
    }
}

/// The part in which a Chat Completions backend takes a document.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileForm {
    File,
    DocumentUrl,
    ImageUrl,
}
