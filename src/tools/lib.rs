//! Lists and calls HTTP, agent and MCP tools. Never knows about routing.

mod agent;
mod binding;
mod catalog;
mod conversion;
mod function;
mod http;
mod mcp;
mod selection;

use std::{sync::Arc, time::Duration};

use ::http::HeaderMap;
use futures::future::BoxFuture;
use serde_json::{Map, Value};

use pointsman_base::error::ApiError;
use pointsman_config::{ApiKey, Binding, Knowledge, Lookup, ToolKind};
use pointsman_context::{
    RequestContext,
    accounts::{ToolAccount, milliseconds},
};
use pointsman_upstream::Dispatcher;
use pointsman_wire::Request;

pub use agent::agent_request;
pub use catalog::Catalog;
pub use function::Function;
pub use mcp::McpClients;
pub use selection::Offer;

pub type Arguments = Map<String, Value>;

/// Serves the tools that stand for a knowledge base.
pub trait Documents: Sync {
    fn look_up<'a>(
        &'a self,
        knowledge: &'a Knowledge,
        lookup: Lookup,
        arguments: Arguments,
    ) -> BoxFuture<'a, Result<Value, ApiError>>;
}

/// What a call may draw on.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// As the client sent it.
    pub request: &'a Request,
    pub headers: &'a HeaderMap,
    pub key: Option<&'a ApiKey>,
    pub dispatcher: &'a Dispatcher,
    pub documents: &'a dyn Documents,
    pub context: &'a Arc<RequestContext>,
}

pub struct Failure {
    pub outcome: &'static str,
    /// The gateway's own words, which are safe to log.
    pub summary: String,
    /// The tool's own words, for the model alone.
    pub detail: String,
}

impl Failure {
    pub fn new(outcome: &'static str, summary: impl Into<String>) -> Self {
        Self { outcome, summary: summary.into(), detail: String::new() }
    }

    fn too_large(limit: usize) -> Self {
        Self::new("too_large", format!("its result is larger than the limit of {limit} bytes (`max_result`)"))
    }

    fn saying(self, detail: &str) -> Self {
        const MAX_DETAIL: usize = 2000;
        Self { detail: detail[..detail.floor_char_boundary(MAX_DETAIL)].trim().into(), ..self }
    }

    pub fn for_model(&self) -> String {
        format!("Error: the tool failed: {}. {}", self.summary, self.detail).trim_end().into()
    }
}

impl Function {
    /// Calls the tool once. Whatever happens, it is not tried again.
    pub async fn call(&self, arguments: Arguments, invocation: Invocation<'_>) -> Result<String, Failure> {
        let tool = &self.tool;
        let started = invocation.context.trace.started.elapsed();
        let span = invocation.context.trace.span.working(|| format!("execute_tool {}", self.name));
        span.set("gen_ai.operation.name", || Some("execute_tool"));
        span.set("gen_ai.tool.name", || Some(self.name.clone()));
        let calling = async {
            // An agent's call meets the gate with its backend, and a knowledge base is the gateway's own.
            let leaves = matches!(tool.kind, ToolKind::Http(_) | ToolKind::Mcp { .. });
            if let Some(seal) = invocation.context.clearance.seal().filter(|seal| leaves && !seal.admits_tool(tool)) {
                return Err(Failure::new("error", format!("the guard `{}` keeps private data from it", seal.name)));
            }
            let arguments = self.bound(arguments, invocation)?;
            let timed_out = |_| {
                Failure::new(
                    "timeout",
                    format!("it did not answer within {}", humantime::format_duration(tool.timeout)),
                )
            };
            let text = match (&tool.kind, &self.server) {
                (ToolKind::Agent(model), _) => agent::call(model, invocation).await?,
                (ToolKind::Knowledge(knowledge, lookup), _) => {
                    let found = invocation.documents.look_up(knowledge, *lookup, arguments).await;
                    found.map_err(|error| Failure::new("error", error.message.trim_end_matches('.')))?.to_string()
                }
                (ToolKind::Http(service), _) => {
                    tokio::time::timeout(tool.timeout, http::call(tool, service, arguments, invocation, &span))
                        .await
                        .map_err(timed_out)??
                }
                (_, Some(server)) => tokio::time::timeout(tool.timeout, server.call(&self.own_name, arguments))
                    .await
                    .inspect_err(|_| server.timed_out())
                    .map_err(timed_out)??,
                _ => return Err(Failure::new("error", "only the client can run it")),
            };
            if text.len() > tool.max_result { Err(Failure::too_large(tool.max_result)) } else { Ok(text) }
        };
        let result = calling.await;
        self.account_for(result.as_ref().err(), started, invocation.context);
        if let Err(failure) = &result {
            span.fail(failure.outcome);
            tracing::warn!(
                request_id = invocation.context.trace.id.to_str().ok(),
                tool = self.name,
                "a tool failed: {}",
                failure.summary
            );
        }
        result
    }

    /// `started` counts from the request's start.
    pub fn account_for(&self, failure: Option<&Failure>, started: Duration, context: &RequestContext) {
        let outcome = failure.map_or("ok", |failure| failure.outcome);
        context.trace.metrics.tool_calls.with_label_values(&[&self.tool.name, outcome]).inc();
        context.trace.ran(ToolAccount {
            tool: self.name.clone(),
            outcome,
            start_ms: milliseconds(started),
            duration_ms: milliseconds(context.trace.started.elapsed() - started),
            cause: failure.map(|failure| failure.summary.clone()),
        });
    }

    /// The arguments with the bound ones added, in place of any that the model made up.
    pub fn bound(&self, mut arguments: Arguments, invocation: Invocation) -> Result<Arguments, Failure> {
        for ((name, binding), places) in self.tool.bindings.iter().zip(&self.bound_places) {
            // Of an MCP server's tools, only those that can take an argument get it.
            if !places.is_taken() {
                binding::remove(name, &mut arguments);
                continue;
            }
            let value = match binding {
                // With two of one header, the one that a trusted proxy set cannot be told from the client's.
                Binding::Header(header) => match invocation.headers.get_all(header).iter().collect::<Vec<_>>()[..] {
                    [only] => str::from_utf8(only.as_bytes()).ok().map(Value::from),
                    _ => None,
                },
                Binding::User => invocation.request.user().read(),
                Binding::Metadata(key) => invocation.request.metadata().get(key).read(),
                // All who sign in share one name, which would give each the others' data.
                Binding::KeyName => invocation.key.filter(|key| !key.is_signed_in()).map(|key| Value::from(&*key.name)),
                Binding::KeyUser => invocation.key.and_then(|key| key.user.as_deref()).map(Value::from),
            };
            let value = value.filter(|value| {
                value.is_number() || value.is_boolean() || value.as_str().is_some_and(|text| !text.is_empty())
            });
            let value =
                value.ok_or_else(|| Failure::new("unbound", format!("the request does not supply its `{name}`")))?;
            places.fill(name, &value, &mut arguments);
        }
        Ok(arguments)
    }
}
