//! `pointsman check --live`: a tiny request of each kind to each backend, and a look at each tool server.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};

use pointsman_base::error::{ApiError, Fault, counted};
use pointsman_config::{Backend, Config, EncoderSource, Tool, ToolCalling, ToolKind};
use pointsman_context::{RequestContext, telemetry::Metrics};
use pointsman_tools::{Catalog, McpClients};
use pointsman_upstream::{Dispatcher, Reply, Work};
use pointsman_wire::{Json, Message, Request, embeddings, object_schema};

use super::output::{one_line, print, section};

const CONNECT_TIME: Duration = Duration::from_secs(5);
const MAX_CHARS: usize = 600;

/// What was tried, and how it went.
struct Finding(&'static str, Verdict);

enum Verdict {
    Works,
    /// It can serve, with this limitation.
    Note(String),
    Fails(String),
}

pub async fn run(config: &Config) -> Result<(), Fault> {
    let dispatcher = Dispatcher::new(Arc::default(), config);
    let prober = Prober { config, dispatcher, context: RequestContext::internal(Arc::new(Metrics::new()?)) };
    let replicas = config.backends.iter().flat_map(|backend| (0..backend.replicas.len()).map(move |it| (backend, it)));
    let backends = join_all(replicas.map(async |(backend, replica)| {
        let origin = backend.replicas[replica].url.origin().ascii_serialization();
        (format!("Backend {} at {origin}:", backend.name), prober.backend(backend, replica).await)
    }));
    let mut tools: Vec<&Arc<Tool>> = config.routes.iter().flat_map(|route| route.tools()).collect();
    tools.sort_by_key(|tool| &tool.name);
    tools.dedup_by_key(|tool| &tool.name);
    let connections = McpClients::new(prober.dispatcher.upstream.clone());
    let tools =
        join_all(tools.iter().map(async |tool| (format!("Tool {}:", tool.name), try_tool(tool, &connections).await)));
    let (backends, tools) = tokio::join!(backends, tools);
    let mut failures = 0;
    for (heading, findings) in backends.into_iter().chain(tools).filter(|(_, findings)| !findings.is_empty()) {
        failures += findings.iter().filter(|finding| matches!(finding.1, Verdict::Fails(_))).count();
        let rows = findings.into_iter().map(|Finding(what, verdict)| match verdict {
            Verdict::Works => vec![what.into(), "ok".into()],
            Verdict::Note(note) => vec![what.into(), format!("note: {}", one_line(&note, MAX_CHARS))],
            Verdict::Fails(fix) => vec![what.into(), format!("FAILED: {}", one_line(&fix, MAX_CHARS))],
        });
        print(section(&heading, rows).trim_end())?;
    }
    if failures == 0 { Ok(()) } else { Err(Fault(format!("{} failed", counted(failures, "check")))) }
}

struct Prober<'a> {
    config: &'a Config,
    dispatcher: Dispatcher,
    context: Arc<RequestContext>,
}

impl Prober<'_> {
    async fn backend(&self, backend: &Arc<Backend>, replica: usize) -> Vec<Finding> {
        let put = async |work| self.dispatcher.probe(backend, replica, work, &self.context).await;
        let ask = async |request| put(Work::Chat(Arc::new(request))).await;
        let is_encoder = matches!(&self.config.encoder.source, EncoderSource::Remote { backend: own, .. } if own.name == backend.name);
        let embeds = is_encoder || backend.dialect.protocols.is_empty();
        let first = match embeds {
            true => put(Work::Embeddings(Arc::new(embeddings::Request::of(&["ping".into()])))).await,
            false => ask(greeting(false)).await,
        };
        let mut findings = basics(backend, first.err());
        if embeds || !findings.iter().all(|finding| matches!(finding.1, Verdict::Works)) {
            return findings;
        }
        let streaming = match ask(greeting(true)).await {
            Ok(stream @ Reply::Stream(_)) => stream.into_completion().await.map_or_else(fails, |_| Verdict::Works),
            Ok(_) => {
                Verdict::Note("it answers whole. If a proxy stands before it, turn that proxy's buffering off".into())
            }
            Err(error) => fails(error),
        };
        findings.push(Finding("streaming", streaming));
        if backend.tool_calling == ToolCalling::Native {
            let fix = format!(
                "For routes with `tools`, choose another model or set `backends.{}.tool_calling: json`",
                backend.name
            );
            let calling = match async { ask(tool_request()).await?.into_completion().await }.await {
                Ok(reply) if reply.calls().next().is_some() => Verdict::Works,
                Ok(_) => Verdict::Note(format!("the model did not call the tool. {fix}")),
                Err(error) => Verdict::Note(format!("{} {fix}", told(&error))),
            };
            findings.push(Finding("tool calling", calling));
        }
        findings
    }
}

/// The checks that the first call's outcome settles, up to the one that it fails.
fn basics(backend: &Backend, error: Option<ApiError>) -> Vec<Finding> {
    let failed = error.as_ref().map(|error| match error.code {
        "backend_unreachable" | "backend_timeout" | "backend_redirected" | "backend_invalid_reply" => 0,
        "backend_auth_failed" | "insufficient_quota" => 1,
        _ => 2,
    });
    let verdict = error.map(|error| match backend.model() {
        None if failed == Some(2) => {
            Verdict::Note("it takes the client's model name, so set a `model` to try more".into())
        }
        _ => fails(error),
    });
    let checks = ["reachable", "key", "model"];
    let passed = checks.iter().take(failed.unwrap_or(checks.len())).map(|what| Finding(what, Verdict::Works));
    passed.chain(failed.zip(verdict).map(|(failed, verdict)| Finding(checks[failed], verdict))).collect()
}

fn told(error: &ApiError) -> String {
    match &error.relayed {
        Some(relayed) if relayed.message.starts_with(&error.message) => relayed.message.clone(),
        Some(relayed) => format!("{} It said: {}", error.message, relayed.message),
        None => error.message.clone(),
    }
}

fn fails(error: ApiError) -> Verdict {
    Verdict::Fails(told(&error))
}

fn greeting(streams: bool) -> Request {
    let mut request = Request::new(vec![Message::user("Say hello.")]);
    request.set_model("auto");
    request.set_streaming(streams);
    request.limit_output(16);
    request
}

fn tool_request() -> Request {
    let mut request = Request::new(vec![Message::user("Use the tool to get the weather in Oslo.")]);
    let description = Json::of("Gives the weather.");
    let schema = Json::of(&object_schema(json!({"city": {"type": "string"}})));
    request.set_model("auto");
    request.add_tools(&[pointsman_wire::Tool {
        name: "get_weather".into(),
        description,
        schema,
        ..pointsman_wire::Tool::default()
    }]);
    // Room for a model that thinks first.
    request.limit_output(1024);
    request
}

/// No tool is called, because a call may change something.
async fn try_tool(tool: &Arc<Tool>, connections: &McpClients) -> Vec<Finding> {
    let failure = match &tool.kind {
        ToolKind::Http(service) => {
            let address = format!(
                "{}:{}",
                service.url.host_str().unwrap_or_default(),
                service.url.port_or_known_default().unwrap_or(80)
            );
            let is_open = timeout(CONNECT_TIME, TcpStream::connect(address)).await.is_ok_and(|opened| opened.is_ok());
            (!is_open)
                .then(|| format!("Cannot connect to its service. Start it, or correct `tools.{}.http.url`.", tool.name))
        }
        ToolKind::Mcp { .. } => {
            Catalog::new(std::slice::from_ref(tool), connections).list().await.err().map(|it| it.message)
        }
        _ => return Vec::new(),
    };
    vec![Finding("reachable", failure.map_or(Verdict::Works, Verdict::Fails))]
}
