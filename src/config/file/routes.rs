//! `routing`, `routes` and `tests`, as they are written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use pointsman_sensitive::Sensitive;
use pointsman_wire::ClientApi;

use super::{Grounding, Judge, OneOrMany, OtherModels, ToolMode};

/// How requests are decided.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    /// The route for whatever matches no other. Required with more than one route.
    pub default: Option<String>,
    /// Lets a client choose with the model name `route/NAME` or `backend/NAME`. Default: true.
    pub allow_pinning: Option<bool>,
    /// What becomes of a name that is not `auto`, a pin or in `models`. `refuse` gives 404. Default: route.
    pub other_models: Option<OtherModels>,
    /// Looks for several requests in one message.
    pub multi_intent: bool,
    /// Tags whose blocks are left out when a message is matched by meaning. Replaces the built-in list.
    pub ignore_tags: Option<Vec<String>>,
    /// Memory for the scores of recent messages. Default: 32MiB. 0 turns the cache off.
    pub cache_size: Option<String>,
    pub failover: Failover,
    pub judge: Option<Judge>,
    /// The backend that writes examples for each route, once and in the background, and labels traffic for `tune`.
    pub teacher: Option<String>,
}

/// What `contains` takes for private data.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PrivateData {
    /// Values that are not private, such as help@example.com. A `*` stands for any text, as in "*@example.com".
    pub except: Vec<String>,
}

/// Limits on trying other replicas and fallbacks.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Failover {
    /// The most attempts for one call, the first included. Default: 4.
    #[schemars(range(min = 1, max = 64))]
    pub max_attempts: usize,
    /// The retries that each request earns for the gateway as a whole. Default: 0.2.
    #[schemars(range(min = 0, max = 64))]
    pub retry_ratio: f64,
    /// The retries that can be made before any have been earned. Default: 100.
    pub retry_reserve: usize,
    /// Also moves on after a time-out, when the first call may still be billed.
    pub after_timeout: bool,
}

impl Default for Failover {
    fn default() -> Self {
        Self { max_attempts: 4, retry_ratio: 0.2, retry_reserve: 100, after_timeout: false }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// Shown in headers, logs and metrics. Default: the name of its preset.
    pub name: Option<String>,
    /// What belongs here, in a sentence. Requests are matched with it, as they are with utterances.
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
    /// On a guard with `contains`: the backends and tools, besides its own, that its requests may reach.
    pub allow: Vec<String>,
    /// Once here, a conversation leaves only for a rule or a clear match. It never leaves a guard.
    pub sticky: bool,
    /// The backend that answers.
    pub backend: Option<String>,
    pub choose: Option<Choose>,
    /// In place of `backend`: each backend's share of the conversations, such as {large: 90, new: 10}.
    pub split: Option<IndexMap<String, f64>>,
    pub shadow: Option<Shadow>,
    /// If false, this route's text is not recorded, logged or learned, and its stored responses are sealed.
    pub record: Option<bool>,
    /// The name of a system prompt, from `prompts`.
    pub prompt: Option<String>,
    /// Fields to set on the forwarded request.
    pub params: Map<String, Value>,
    /// Fields to set where the client has set none.
    pub defaults: Map<String, Value>,
    /// A fixed answer, in place of a backend.
    #[schemars(extend("x-literal" = true))]
    pub reply: Option<String>,
    /// Replaces the backend's own `fallback`. Empty keeps this route's text on one backend.
    pub fallback: Option<Vec<String>>,
    pub cache: Option<Cache>,
    /// The route that answers if this one fails.
    pub on_error: Option<String>,
    /// Names from `tools` or `knowledge`. With no backend, the one tool is called with the user's message.
    pub tools: Vec<String>,
    /// The model's answer from the results (default), the results as they are, or the calls for the client to run.
    pub tool_mode: Option<ToolMode>,
    /// How often the model may call tools before it must answer. Default: 3, or 1 with an `answer_` key.
    #[schemars(range(min = 1, max = 16))]
    pub max_rounds: Option<usize>,
    /// The name of the prompt for a separate call that writes the answer.
    pub answer_prompt: Option<String>,
    /// Fields to set on a separate call that writes the answer.
    pub answer_params: Option<Map<String, Value>>,
    /// Offers only this many tools, the most relevant.
    #[schemars(range(min = 1))]
    pub max_tools: Option<usize>,
    /// Past messages with their tool calls, as .csv or .jsonl. The model is shown the three nearest.
    pub examples_file: Option<String>,
    pub knowledge: Option<Grounding>,
}

/// In place of `backend`: the cheapest of several that is expected to be good enough.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["backends"]))]
pub struct Choose {
    /// At least two. If any has no `price`, list the cheapest first.
    pub backends: Vec<String>,
    /// How well each did on past prompts, as `pointsman grade` writes it. Omitted: a built-in estimate of difficulty.
    pub outcomes: Option<String>,
    /// The share of the best backend's mean score to keep. 1 always takes the best for the request. Default: 0.95.
    #[schemars(range(min = 0, max = 1))]
    pub quality: Option<f32>,
}

/// Also sends some requests to another backend, whose answers no client gets.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["backend"]))]
pub struct Shadow {
    pub backend: String,
    /// The share of the requests to copy. Default: 1.
    #[schemars(range(min = 0, max = 1))]
    pub share: Option<f64>,
    /// With this many copies unanswered, no more are sent. Default: 32.
    #[schemars(range(min = 1, max = 4096))]
    pub max_in_flight: Option<usize>,
}

/// Gives a request the answer that an earlier one got, and calls no backend.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    /// How long an answer is given again. Default: 1h.
    pub ttl: Option<String>,
    /// `meaning` also takes a first message that is reworded. Default: exact.
    #[serde(rename = "match")]
    pub matching: Option<CacheMatch>,
    /// Lets one key be given another's answers.
    pub shared: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheMatch {
    Exact,
    Meaning,
}

/// Every condition must hold. In a list, any entry is enough.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct When {
    /// Whole words or phrases, in any letter case.
    pub keywords: Option<OneOrMany<String>>,
    /// Regular expressions, found anywhere in the text.
    pub regex: Option<OneOrMany<String>>,
    /// Kinds of private data, found by their form. `personal` is email, phone, card, iban and ssn.
    pub contains: Option<OneOrMany<Sensitive>>,
    /// The text that is read. Default: the latest user message, and for `contains` all that the request holds.
    pub scope: Option<Scope>,
    /// Globs for the model name that the client sent.
    pub model: Option<OneOrMany<String>>,
    /// Exact values of request headers.
    pub headers: IndexMap<String, OneOrMany<String>>,
    /// Regular expressions, found anywhere in the values of request headers.
    pub header_regex: IndexMap<String, String>,
    /// The protocols that the client may speak.
    pub api: Option<OneOrMany<ClientApi>>,
    /// Names of client keys.
    pub key: Option<OneOrMany<String>>,
    /// Names of teams.
    pub team: Option<OneOrMany<String>>,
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
    All,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["route"]))]
pub struct Test {
    /// One user message.
    pub text: Option<String>,
    /// A whole conversation, in place of `text`.
    pub messages: Option<Vec<Value>>,
    /// The name of the client's key.
    pub key: Option<String>,
    /// In place of `key`: a team, for any of its keys or people.
    pub team: Option<String>,
    /// The request's headers.
    pub headers: IndexMap<String, String>,
    /// The model name that the client sends.
    pub model: Option<String>,
    /// The route that it must take.
    pub route: Option<String>,
}
