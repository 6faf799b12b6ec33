//! What one backend speaks, and how it differs from others that speak the same.

use std::sync::Arc;

use super::{ClientApi, Protocol};

#[derive(Debug, Clone, PartialEq)]
pub struct Dialect {
    /// The first is the one that requests in any other are translated to.
    pub protocols: Vec<Protocol>,
    pub model: Option<String>,
    /// Equal for two backends only if each accepts the other's signed reasoning.
    pub maker: Arc<str>,
    pub quirks: Quirks,
}

impl Dialect {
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
}

/// OpenAI's reasoning models: the o series, and GPT from 5 on.
pub(super) fn is_openai_reasoner(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model);
    matches!(name.as_bytes(), [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..])
}

/// The version in a name such as `claude-sonnet-4-5-20250929` or `gemini-2.5-pro`, if the model is of that family.
pub(super) fn version_of(family: &str, model: &str) -> Option<(u8, u8)> {
    let (_, rest) = model.split_once(family)?;
    let mut numbers = rest.split(['-', '.', '@', '[']).filter_map(|word| word.parse::<u8>().ok());
    // A name with no number is an alias of the latest.
    Some((numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or(0)))
}

/// Models that answer 400 to a `temperature` or a `top_p`.
pub(super) fn refuses_sampling(model: &str) -> bool {
    is_openai_reasoner(model) || version_of("claude-", model) >= Some((4, 7))
}
