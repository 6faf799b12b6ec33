//! `tools`, as it is written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Set one of `http`, `agent` and `mcp`, or none for a tool that the client runs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    /// Tells the model what the tool is for.
    #[schemars(extend("x-literal" = true))]
    pub description: Option<String>,
    /// The JSON Schema of its arguments. Omitted: it takes none.
    #[schemars(extend("x-literal" = true))]
    pub parameters: Option<Map<String, Value>>,
    pub http: Option<Http>,
    pub agent: Option<Agent>,
    pub mcp: Option<Mcp>,
    /// The tools of an MCP server to offer. Default: all.
    pub only: Option<Vec<String>>,
    /// Arguments that come from the request: request.headers.NAME, request.user, request.metadata.NAME or key.name.
    pub bind: IndexMap<String, String>,
    /// The longest that one call may take. Default: 30s.
    pub timeout: Option<String>,
    /// A larger result fails the call. Default: 256KiB.
    pub max_result: Option<String>,
}

/// A service that is called over HTTP.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["url"]))]
pub struct Http {
    /// `{name}` in the path is replaced by that argument.
    pub url: String,
    /// GET and DELETE send the arguments as a query, and the others as JSON. Default: POST.
    pub method: Option<String>,
    pub headers: IndexMap<String, String>,
}

/// Another model, which gets the conversation as the user wrote it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["backend"]))]
pub struct Agent {
    pub backend: String,
    /// The name of its system prompt, from `prompts`.
    pub prompt: Option<String>,
    /// Fields to set on its request.
    pub params: Map<String, Value>,
}

/// An MCP server. Set `command` or `url`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    /// A program and its arguments, run in the config's folder and spoken to over stdio.
    pub command: Vec<String>,
    /// The program's environment, besides PATH, HOME and the like.
    pub env: IndexMap<String, String>,
    /// A Streamable HTTP endpoint.
    pub url: Option<String>,
    pub headers: IndexMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolMode {
    #[default]
    Answer,
    Result,
    Calls,
}
