//! Tools and knowledge bases, as they are resolved. Each can be made of the other.

use std::{path::PathBuf, sync::Arc, time::Duration};

use globset::GlobMatcher;
use http::{HeaderMap, HeaderName, Method};
use serde_json::{Map, Value};
use url::Url;

use super::{Model, ToolMode, WorkedExample};

pub struct Tool {
    pub name: Arc<str>,
    pub description: String,
    pub parameters: Option<Map<String, Value>>,
    pub kind: ToolKind,
    pub bindings: Vec<(String, Binding)>,
    pub timeout: Duration,
    pub max_result: usize,
}

impl Tool {
    /// The model behind it, if it is an agent.
    pub fn agent(&self) -> Option<&Model> {
        if let ToolKind::Agent(model) = &self.kind { Some(model) } else { None }
    }
}

pub enum ToolKind {
    /// Only a schema. The client runs it.
    Client,
    Http(HttpTool),
    Agent(Model),
    Knowledge(Arc<Knowledge>, Lookup),
    Mcp {
        server: McpServer,
        only: Option<Vec<String>>,
    },
}

pub struct HttpTool {
    pub url: Url,
    /// The path's segments, percent-encoded except for their `{name}` places.
    pub segments: Vec<String>,
    pub method: Method,
    pub headers: HeaderMap,
    pub secrets: Vec<String>,
}

/// The names inside `{…}` in a path's segment.
pub fn places(segment: &str) -> impl Iterator<Item = &str> {
    segment.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// Equal for two tools only if one connection can serve both.
#[derive(Clone, PartialEq)]
pub enum McpServer {
    Child { command: Vec<String>, environment: Vec<(String, String)>, folder: PathBuf },
    Remote { url: Url, headers: HeaderMap },
}

pub enum Binding {
    Header(HeaderName),
    User,
    Metadata(String),
    KeyName,
    KeyUser,
}

/// How a route's model uses tools.
#[derive(Clone)]
pub struct ToolUse {
    pub model: Model,
    pub tools: Vec<Arc<Tool>>,
    pub mode: ToolMode,
    pub max_rounds: usize,
    /// Set if the answer is written by a call of its own.
    pub writer: Option<Model>,
    pub max_tools: Option<usize>,
    pub examples: Vec<WorkedExample>,
}

pub struct Knowledge {
    pub name: Arc<str>,
    pub roots: Arc<[Root]>,
    pub retriever: Option<Arc<Tool>>,
}

/// One entry of `paths`: a file, or a folder with the glob that its files must match.
pub struct Root {
    /// As it is written in the config.
    pub named: String,
    pub path: PathBuf,
    pub glob: Option<GlobMatcher>,
}

/// What a model can do with a knowledge base that is among its tools.
#[derive(Clone, Copy)]
pub enum Lookup {
    Search,
    List,
    Get,
}
