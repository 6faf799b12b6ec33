//! `routes.yaml` as it is written. The doc comments become the help that editors show.

use indexmap::IndexMap;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Map, Value};

pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<File>().to_value()
}

/// Routes, and the models and services behind them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Pointsman routes.yaml", extend("required" = ["routes"]))]
pub struct File {
    /// The version of this file's format.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u32>,
    pub server: Server,
    pub store: Store,
    pub encoder: Encoder,
    /// OpenAI-compatible endpoints, by name.
    pub backends: IndexMap<String, Backend>,
    /// System prompts, by name.
    pub prompts: IndexMap<String, Prompt>,
    pub routing: Routing,
    /// The places that a request can go.
    pub routes: Vec<Route>,
    /// Cases for `pointsman test`.
    #[schemars(extend("x-literal" = true))]
    pub tests: Vec<Test>,
}

/// How the gateway listens.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Address and port. Default: 127.0.0.1:8080. A change needs a restart.
    pub listen: Option<String>,
    /// The largest request body. Default: 32MiB.
    pub max_body: Option<String>,
    /// Lets the log hold the text of users' messages.
    pub log_text: bool,
    /// Must be true to listen beyond loopback.
    pub allow_anonymous: bool,
}

/// The LanceDB store that keeps vectors between restarts.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// A folder, or s3://bucket/prefix. Default: .pointsman. A change needs a restart.
    pub uri: Option<String>,
    /// How long a vector that no gateway uses is kept. Default: 7d.
    pub keep_unused: Option<String>,
}

/// What turns text into vectors. Set at most one of `model`, `path` and `backend`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Encoder {
    /// A model on Hugging Face. Default: Xenova/all-MiniLM-L6-v2.
    pub model: Option<String>,
    /// A folder that holds a model.
    pub path: Option<String>,
    /// A backend whose /embeddings endpoint is used.
    pub backend: Option<String>,
    /// Overrides the pooling that the model declares.
    pub pooling: Option<Pooling>,
    /// Overrides the text that the model expects in front of a request or an utterance.
    pub query_prefix: Option<String>,
    /// How many texts one call to `backend` may hold. Default: 32.
    #[schemars(range(min = 1, max = 2048))]
    pub batch_size: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pooling {
    Mean,
    Cls,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["url"]))]
pub struct Backend {
    /// The base URL, usually ending in /v1.
    pub url: Option<String>,
    /// The model to ask for. Omitted: the client's model name goes through.
    pub model: Option<String>,
    /// Which server this is. Default: openai.
    pub flavor: Option<Flavor>,
    /// The backend's key.
    pub api_key: Option<String>,
    /// A file that holds the backend's key.
    pub api_key_file: Option<String>,
    /// Sent with every request.
    pub headers: IndexMap<String, String>,
    /// Lists this backend as the model `backend/NAME`, and lets clients pin it.
    pub expose: bool,
    pub timeouts: Timeouts,
    /// Asks for token counts on every stream. Default: true where the server is known to accept that.
    pub stream_usage: Option<bool>,
    /// The name under which the backend takes the limit on output tokens. Default: by flavor.
    pub limit_field: Option<LimitField>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Flavor {
    #[default]
    OpenAi,
    Azure,
    Ollama,
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
    Vllm,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LimitField {
    MaxTokens,
    MaxCompletionTokens,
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

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Prompt {
    #[schemars(extend("x-literal" = true))]
    Text(String),
    File(PromptFile),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["file"]))]
pub struct PromptFile {
    /// A text file that holds the prompt.
    pub file: String,
}

/// How requests are decided.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    /// The route for whatever matches no other. Required with more than one route.
    pub default: Option<String>,
    /// Lets a client choose with the model name `route/NAME` or `backend/NAME`. Default: true.
    pub allow_pinning: Option<bool>,
    /// Looks for several requests in one message.
    pub multi_intent: bool,
    /// Tags whose blocks are left out when a message is matched by meaning. Replaces the built-in list.
    pub ignore_tags: Option<Vec<String>>,
    /// Memory for the scores of recent messages. Default: 32MiB. 0 turns the cache off.
    pub cache_size: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// Shown in headers, logs and metrics. Default: the name of its preset.
    pub name: Option<String>,
    /// What belongs here, in a sentence. A route with no utterances is matched by it.
    #[schemars(extend("x-literal" = true))]
    pub description: Option<String>,
    /// Examples of requests that belong here.
    #[schemars(extend("x-literal" = true))]
    pub utterances: Vec<String>,
    /// More examples, from a .txt, .csv or .jsonl file.
    pub utterances_file: Option<String>,
    /// Built-in examples, added to the route's own.
    pub preset: Option<OneOrMany<String>>,
    /// The confidence that a match by meaning needs. Overrides the automatic threshold.
    #[schemars(range(min = 0, max = 1))]
    pub min_confidence: Option<f32>,
    /// Conditions that choose this route outright: one block, or a list of which any may match.
    pub when: Option<OneOrMany<When>>,
    /// Checks this route before all others, pins included.
    pub guard: bool,
    /// Once here, a conversation leaves only for a rule or a clear match.
    pub sticky: bool,
    /// The backend that answers.
    pub backend: Option<String>,
    /// The name of a system prompt, from `prompts`.
    pub prompt: Option<String>,
    /// Fields to set on the forwarded request.
    pub params: Map<String, Value>,
    /// A fixed answer, in place of a backend.
    #[schemars(extend("x-literal" = true))]
    pub reply: Option<String>,
}

/// Every condition must hold. In a list, any entry is enough.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct When {
    /// Whole words or phrases, in any letter case.
    pub keywords: Option<OneOrMany<String>>,
    /// Regular expressions, found anywhere in the text.
    pub regex: Option<OneOrMany<String>>,
    /// The text that `keywords` and `regex` read. Default: the latest user message.
    pub scope: Option<Scope>,
    /// Globs for the model name that the client sent.
    pub model: Option<OneOrMany<String>>,
    /// Exact values of request headers.
    pub headers: IndexMap<String, OneOrMany<String>>,
    /// Whether any message holds an image.
    pub has_images: Option<bool>,
    /// Whether the client sent tools.
    pub has_tools: Option<bool>,
    /// The shortest prompt, in estimated tokens of all messages.
    pub min_tokens: Option<usize>,
    /// The longest prompt, in estimated tokens of all messages.
    pub max_tokens: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    #[default]
    Latest,
    Conversation,
    System,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["route"]))]
pub struct Test {
    /// One user message.
    pub text: Option<String>,
    /// A whole conversation, in place of `text`.
    pub messages: Option<Vec<Value>>,
    /// The route that it must take.
    pub route: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::Many(many) => many,
            Self::One(one) => vec![one],
        }
    }
}
