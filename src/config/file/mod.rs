//! `routes.yaml` as it is written. The doc comments become the help that editors show.

mod backends;
mod judge;
mod knowledge;
mod models;
mod people;
mod price;
mod routes;
mod settings;
mod spending;
mod tools;

use indexmap::IndexMap;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::Value;

pub use backends::*;
pub use judge::*;
pub use knowledge::*;
pub use models::*;
pub use people::*;
pub use price::*;
pub use routes::*;
pub use settings::*;
pub use spending::*;
pub use tools::*;

pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<File>().to_value()
}

/// Routes, and the models and services behind them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Pointsman routes.yaml")]
pub struct File {
    /// The version of this file's format.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u32>,
    /// Files or globs whose backends, models, prompts, tools, knowledge, routes, tests and keys are added, in name order.
    pub include: Option<OneOrMany<String>>,
    pub server: ServerSection,
    pub store: Store,
    pub ledger: Option<LedgerOrOff>,
    pub encoder: Encoder,
    /// Models' endpoints, by name.
    pub backends: IndexMap<String, Backend>,
    /// The names that clients may ask for, which /v1/models lists. One `*` in a name stands for any text.
    pub models: IndexMap<String, ModelName>,
    /// A file in the format of models.dev or of LiteLLM. It prices wildcards, and backends that have no `price`.
    pub price_list: Option<String>,
    /// System prompts, by name.
    pub prompts: IndexMap<String, Prompt>,
    /// Services, agents and MCP servers that routes can call, by name.
    pub tools: IndexMap<String, Tool>,
    /// Sets of documents that routes can answer from, by name.
    pub knowledge: IndexMap<String, Knowledge>,
    pub routing: Routing,
    pub private_data: PrivateData,
    /// The places that a request can go.
    pub routes: Vec<Route>,
    /// Cases for `pointsman test`.
    #[schemars(extend("x-literal" = true))]
    pub tests: Vec<Test>,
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
