//! How a request wants to be answered, in no protocol.

use serde_json::{Value, json};

use crate::Json;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub output_limit: Option<u64>,
    pub temperature: Json,
    pub top_p: Json,
    pub top_k: Json,
    pub seed: Json,
    pub presence_penalty: Json,
    pub frequency_penalty: Json,
    /// A list of texts.
    pub stop: Json,
    pub format: Option<Format>,
    pub effort: Option<Effort>,
    pub tool_choice: Option<ToolChoice>,
    pub parallel_calls: Option<bool>,
    pub user: Json,
    pub cache_key: Json,
    /// A client's request that the whole prompt be cached.
    pub cache_mark: Json,
}

#[derive(Debug, Clone)]
pub enum Format {
    AnyJson,
    Schema { name: String, schema: Json, strict: Option<bool> },
}

#[derive(Debug, Clone, PartialEq)]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    Named(String),
}

impl ToolChoice {
    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    pub const ALL: [Self; 7] = [Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    pub fn named(name: &Json) -> Option<Self> {
        Self::ALL.into_iter().find(|level| name.is(level.name()))
    }

    /// The highest of `levels` that is no higher, or else the lowest. Thinking that was asked for is never turned off.
    pub fn nearest_among(self, levels: &[Self]) -> Option<Self> {
        let mut usable = levels.iter().copied().filter(|level| *level != Self::None || self == Self::None);
        usable.clone().rfind(|level| *level <= self).or_else(|| usable.next())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }

    /// In tokens, for models that take a budget and no level.
    pub fn budget(self) -> u64 {
        match self {
            Self::None => 0,
            Self::Minimal => 1024,
            Self::Low => 2048,
            Self::Medium => 8192,
            Self::High | Self::XHigh | Self::Max => 16_384,
        }
    }

    pub fn of_budget(tokens: u64) -> Self {
        [Self::Low, Self::Medium].into_iter().find(|level| tokens <= level.budget()).unwrap_or(Self::High)
    }
}

/// The schema of an object with exactly these properties.
pub fn object_schema(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().into_iter().flat_map(|all| all.keys()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
