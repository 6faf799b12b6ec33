//! `backends`, as it is written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use pointsman_wire::LimitField;

use super::{OneOrMany, Price};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Backend {
    /// Supplies `url`, `api`, `flavor` and the key's usual variable: openai, azure, anthropic, gemini, bedrock,
    /// vertex, mistral, deepseek, groq, openrouter, together, xai, ollama, llama.cpp, vllm or lmstudio.
    pub provider: Option<String>,
    /// What it speaks and serves. A conversation in another protocol is translated to the first. Default: chat.
    pub api: Option<OneOrMany<Api>>,
    /// Whether the gateway sets cache marks for a provider that needs them. Default: auto.
    pub prompt_cache: Option<PromptCache>,
    /// For bedrock and vertex. Default: AWS_REGION for the one, and GOOGLE_CLOUD_LOCATION or global for the other.
    pub region: Option<String>,
    /// For vertex. Default: GOOGLE_CLOUD_PROJECT.
    pub project: Option<String>,
    /// The base URL, usually ending in /v1.
    pub url: Option<String>,
    /// Replicas, in place of `url`.
    pub urls: Vec<Replica>,
    /// Whether a conversation keeps to one of the `urls` and `api_keys`, so that its prefix cache is hit. Default: conversation.
    pub affinity: Option<Affinity>,
    /// The model to ask for. Omitted: the client's model name goes through.
    pub model: Option<String>,
    /// Which server this is. Default: openai.
    pub flavor: Option<Flavor>,
    /// The backend's key.
    pub api_key: Option<String>,
    /// A file that holds the backend's key.
    pub api_key_file: Option<String>,
    /// A pool of keys. One that is limited or refused is set aside.
    pub api_keys: Option<Vec<String>>,
    /// In place of a key: `entra` signs in to Azure, and `client` passes on the client's own key or login.
    pub auth: Option<Auth>,
    /// Further calls after a server's error, when no other replica or fallback is left. Default: 1.
    #[schemars(range(max = 10))]
    pub retries: Option<u32>,
    /// Sent with every request.
    pub headers: IndexMap<String, String>,
    /// Lists this backend as the model `backend/NAME`, and lets clients pin it.
    pub expose: bool,
    pub timeouts: Timeouts,
    /// Asks for token counts on every stream. Default: true where the server is known to accept that.
    pub stream_usage: Option<bool>,
    /// The name under which the backend takes the limit on output tokens. Default: by flavor.
    pub limit_field: Option<LimitField>,
    /// `json` is for models that cannot call tools. Default: native.
    pub tool_calling: Option<ToolCalling>,
    /// The backends to try, in order, when this one fails. Their own fallbacks are not followed.
    pub fallback: Vec<String>,
    /// In tokens. A longer prompt is not sent here. Omitted: not checked.
    #[schemars(range(min = 1))]
    pub context_window: Option<usize>,
    /// If false, a conversation with an image is not sent here.
    pub vision: Option<bool>,
    pub price: Option<Price>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Affinity {
    Conversation,
    None,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    Client,
    Entra,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Replica {
    Url(String),
    Weighted(WeightedReplica),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["url"]))]
pub struct WeightedReplica {
    pub url: String,
    /// Its share of the requests, relative to the others'. Default: 1.
    #[schemars(range(min = 1))]
    pub weight: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
    Embeddings,
    Audio,
    Images,
    Rerank,
    Moderations,
    Completions,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PromptCache {
    Auto,
    Off,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolCalling {
    #[default]
    Native,
    Json,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Flavor {
    #[default]
    OpenAi,
    Azure,
    Anthropic,
    Gemini,
    Ollama,
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
    Vllm,
}

impl Flavor {
    pub fn is_self_hosted(self) -> bool {
        matches!(self, Self::Ollama | Self::LlamaCpp | Self::Vllm)
    }
}

/// Durations such as 500ms, 5s or 2m.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// To open a connection. Default: 5s.
    pub connect: Option<String>,
    /// From sending the request to the first byte of the answer. Default: 120s.
    pub first_byte: Option<String>,
    /// Between two reads of the answer. Default: 120s.
    pub idle: Option<String>,
}
