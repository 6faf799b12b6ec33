//! A route's tools, kept up to date with what its MCP servers list.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::Mutex;

use pointsman_base::error::ApiError;
use pointsman_config::{Tool, ToolKind};
use pointsman_similarity::{Wording, matrix::Rows};

use super::{
    Function, McpClients,
    mcp::{Listing, McpClient},
};

const MAX_NAME: usize = 64;

struct Source {
    tool: Arc<Tool>,
    server: Option<Arc<McpClient>>,
}

pub struct Catalog {
    sources: Vec<Source>,
    latest: Mutex<Option<Arc<ToolSet>>>,
}

/// The tools at one moment.
pub(super) struct ToolSet {
    listings: Vec<Option<Listing>>,
    pub functions: Vec<Arc<Function>>,
    pub index: tokio::sync::OnceCell<Index>,
}

/// What the tools and the worked examples are found by.
pub(super) struct Index {
    /// Empty unless there are more tools than may be offered.
    pub tools: Rows,
    pub wording: Wording,
    /// The positions of the examples whose tools all exist, and their vectors.
    pub usable: Vec<usize>,
    pub examples: Rows,
}

impl Catalog {
    pub fn new(tools: &[Arc<Tool>], connections: &McpClients) -> Self {
        let source = |tool: &Arc<Tool>| match &tool.kind {
            ToolKind::Mcp { server, .. } => {
                Source { tool: tool.clone(), server: Some(connections.to(&tool.name, server)) }
            }
            _ => Source { tool: tool.clone(), server: None },
        };
        Self { sources: tools.iter().map(source).collect(), latest: Mutex::default() }
    }

    /// Connects to the servers, and lists their tools.
    pub async fn list(&self) -> Result<(), ApiError> {
        self.tool_set().await.map(drop)
    }

    /// For a tool that is called with no model.
    pub async fn only_function(&self) -> Result<Arc<Function>, ApiError> {
        self.tool_set().await?.functions.first().cloned().ok_or_else(|| self.unavailable())
    }

    pub(super) async fn tool_set(&self) -> Result<Arc<ToolSet>, ApiError> {
        let listing = async |source: &Source| source.server.as_ref()?.listing().await;
        let mut listings = Vec::new();
        for source in &self.sources {
            listings.push(listing(source).await);
        }
        let mut latest = self.latest.lock().await;
        let addresses = |listings: &[Option<Listing>]| {
            listings.iter().map(|one| one.as_ref().map(|one| Arc::as_ptr(one).addr())).collect::<Vec<_>>()
        };
        let current = latest.take().filter(|tool_set| addresses(&tool_set.listings) == addresses(&listings));
        let tool_set = latest.insert(current.unwrap_or_else(|| Arc::new(self.assemble(listings))));
        if tool_set.functions.is_empty() { Err(self.unavailable()) } else { Ok(tool_set.clone()) }
    }

    fn assemble(&self, listings: Vec<Option<Listing>>) -> ToolSet {
        let mut functions = Vec::new();
        for (Source { tool, server }, listing) in self.sources.iter().zip(&listings) {
            let ToolKind::Mcp { only, .. } = &tool.kind else {
                functions.push(Function::new(
                    tool.clone(),
                    None,
                    &tool.name,
                    &tool.description,
                    tool.parameters.as_ref(),
                ));
                continue;
            };
            let Some(listing) = listing else { continue };
            for name in only.iter().flatten().filter(|name| listing.iter().all(|listed| listed.name != **name)) {
                tracing::warn!("`tools.{}.only` names `{name}`, which the server does not list", tool.name);
            }
            let wanted = listing
                .iter()
                .filter(|listed| only.as_ref().is_none_or(|only| only.iter().any(|name| listed.name == *name)));
            functions.extend(wanted.map(|listed| {
                let description = listed.description.as_deref().unwrap_or(&tool.description);
                Function::new(tool.clone(), server.clone(), &listed.name, description, Some(&listed.input_schema))
            }));
        }
        let mut taken = HashSet::new();
        for function in &mut functions {
            let own = &function.own_name;
            let server = &function.tool.name;
            let hashed = (0_u32..).map(|attempt| {
                let hash = blake3::hash(format!("{server}/{own}/{attempt}").as_bytes());
                format!("{}_{}", acceptable(own).chars().take(MAX_NAME - 9).collect::<String>(), &hash.to_hex()[..8])
            });
            let mut names = [acceptable(own), acceptable(&format!("{server}_{own}"))].into_iter().chain(hashed);
            function.name = names
                .find(|name| (1..=MAX_NAME).contains(&name.len()) && taken.insert(name.clone()))
                .unwrap_or_default();
        }
        ToolSet { listings, functions: functions.into_iter().map(Arc::new).collect(), index: Default::default() }
    }

    fn unavailable(&self) -> ApiError {
        let names: Vec<&str> = self.sources.iter().map(|source| &*source.tool.name).collect();
        ApiError::bad_gateway(
            "tools_unavailable",
            format!("The MCP server `{}` is down, or lists none of the route's tools.", names.join("`, `")),
        )
    }
}

fn acceptable(name: &str) -> String {
    name.chars().map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' }).collect()
}
