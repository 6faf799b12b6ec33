//! `server`, `store` and `encoder`, as they are written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ApiKey, SignIn, Team};

/// How the gateway listens.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSection {
    /// Address and port. Default: 127.0.0.1:8080. A change needs a restart.
    pub listen: Option<String>,
    /// The largest request body. Default: 32MiB.
    pub max_body: Option<String>,
    /// Lets the log hold the text of users' messages.
    pub log_text: bool,
    /// Must be true to listen beyond loopback with no `api_keys`.
    pub allow_anonymous: bool,
    /// The keys that clients must present.
    pub api_keys: Vec<ApiKey>,
    /// The bearer token for /admin and the console.
    pub admin_key: Option<String>,
    /// Groups of keys and of people who sign in, each with a budget, limits and routes.
    pub teams: IndexMap<String, Team>,
    /// Headers that name the end user. They come before the body's `user`.
    pub user_headers: Vec<String>,
    pub sign_in: Option<SignIn>,
    /// Moves /metrics, /admin and /ui to a second address. A change needs a restart.
    pub admin_listen: Option<String>,
    /// The web pages that may call the gateway, such as https://chat.example.com, or "*".
    pub cors_origins: Vec<String>,
    /// Host names that a keyless gateway on loopback answers to, besides localhost.
    pub allowed_hosts: Vec<String>,
    /// A redis:// URL, through which replicas share the keys' rate limits.
    pub shared_limits: Option<String>,
    pub limits: Limits,
    pub shutdown: Shutdown,
    pub tls: Option<Tls>,
}

/// Past these, the gateway sheds load.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Open connections. Default: 10000.
    #[schemars(range(min = 1))]
    pub connections: Option<usize>,
    /// Requests in flight. Default: 4096.
    #[schemars(range(min = 1))]
    pub requests: Option<usize>,
    /// All the request bodies in memory together. Default: 256MiB, or twice `max_body` if that is more.
    pub buffered_bodies: Option<String>,
    /// How long a client may take to begin its request, and then to begin its body. Default: 10s.
    pub slow_client: Option<String>,
    /// How long a client may leave its reply unread. Default: 75s.
    pub stalled_client: Option<String>,
}

/// What happens on SIGTERM.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// How long new requests are still served, while a load balancer notices. Default: none.
    pub delay: Option<String>,
    /// How long open requests then have to finish. Default: 25s.
    pub timeout: Option<String>,
}

/// PEM files, which are reloaded when they change.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["cert", "key"]))]
pub struct Tls {
    /// The certificate, followed by its chain.
    pub cert: String,
    pub key: String,
}

/// The LanceDB store that keeps vectors between restarts.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// A folder, or s3://bucket/prefix. Default: .pointsman. A change needs a restart.
    pub uri: Option<String>,
    /// How long a vector that no gateway uses is kept. Default: 7d.
    pub keep_unused: Option<String>,
    /// How long a reply of the Responses API can be referred to. Default: 24h.
    pub keep_responses: Option<String>,
    /// The most that those replies take together, with their inputs. Each key has a share. Default: 1GiB.
    pub responses_size: Option<String>,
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
    /// Overrides the text that the model expects in front of a document's passage.
    pub passage_prefix: Option<String>,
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
