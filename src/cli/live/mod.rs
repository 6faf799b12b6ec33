//! `pointsman check --live`: small requests of each kind to each backend, and a look at each tool server.

mod backend;
mod samples;

use std::{path::Path, sync::Arc, time::Duration};

use futures::future::join_all;
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Backend, Config, Tool, ToolKind};
use pointsman_context::telemetry::Metrics;
use pointsman_tools::{Catalog, McpClients};
use pointsman_upstream::{Dispatcher, Tap, Upstream};

use super::output::{one_line, print, section};
use backend::Prober;

const CONNECT_TIME: Duration = Duration::from_secs(5);
const MAX_CHARS: usize = 600;

/// What was tried, and how it went.
struct Finding(String, Verdict);

#[derive(Clone, PartialEq)]
enum Verdict {
    Works,
    /// It can serve, with this limitation.
    Note(String),
    Fails(String),
}

impl Finding {
    fn of(what: &str, verdict: Verdict) -> Self {
        Self(what.into(), verdict)
    }
}

/// `report` is where to save what passed between the gateway and the backends.
pub async fn run(config: &Config, report: Option<&Path>) -> Result<(), Fault> {
    let upstream = Arc::new(Upstream::tapped());
    let dispatcher = Dispatcher::new(upstream.clone(), config);
    let metrics = Arc::new(Metrics::new()?);
    let replicas = config.backends.iter().flat_map(|backend| (0..backend.replicas.len()).map(move |it| (backend, it)));
    let backends = join_all(replicas.map(async |(backend, replica)| {
        let prober = Prober { dispatcher: &dispatcher, metrics: &metrics, backend, replica };
        (heading(backend, replica), prober.findings(config).await)
    }));
    let mut tools: Vec<&Arc<Tool>> = config.routes.iter().flat_map(|route| route.tools()).collect();
    tools.sort_by_key(|tool| &tool.name);
    tools.dedup_by_key(|tool| &tool.name);
    let connections = McpClients::new(upstream.clone());
    let tools =
        join_all(tools.iter().map(async |tool| (format!("Tool {}:", tool.name), try_tool(tool, &connections).await)));
    let (backends, tools) = tokio::join!(backends, tools);
    let mut failures = 0;
    for (heading, findings) in backends.into_iter().chain(tools).filter(|(_, findings)| !findings.is_empty()) {
        failures += findings.iter().filter(|finding| matches!(finding.1, Verdict::Fails(_))).count();
        let rows = findings.into_iter().map(|Finding(what, verdict)| match verdict {
            Verdict::Works => vec![what, "ok".into()],
            Verdict::Note(note) => vec![what, format!("note: {}", one_line(&note, MAX_CHARS))],
            Verdict::Fails(fix) => vec![what, format!("FAILED: {}", one_line(&fix, MAX_CHARS))],
        });
        print(section(&heading, rows).trim_end())?;
    }
    if let Some((file, tap)) = report.zip(upstream.tap.as_ref()) {
        save(file, config, tap)?;
    }
    if failures == 0 { Ok(()) } else { Err(Fault(format!("{} failed", counted(failures, "check")))) }
}

fn heading(backend: &Backend, position: usize) -> String {
    let replica = &backend.replicas[position];
    let key = replica.pooled.map(|key| format!(", with api_keys[{}]", key.position)).unwrap_or_default();
    format!("Backend {} at {}{key}:", backend.name, replica.url.origin().ascii_serialization())
}

/// With as much of each backend's config as a test needs to play its part again.
fn save(file: &Path, config: &Config, tap: &Tap) -> Result<(), Fault> {
    let exchanges = tap.exchanges();
    let backends = config.backends.iter().map(|backend| {
        let dialect = &backend.dialect;
        let apis: Vec<&str> = dialect.protocols.iter().map(|protocol| protocol.name()).collect();
        let own: Vec<_> = exchanges.iter().filter(|exchange| exchange.backend == backend.name).collect();
        json!({"name": backend.name, "provider": dialect.provider, "model": dialect.model, "api": apis, "exchanges": own})
    });
    let report = json!({"version": env!("CARGO_PKG_VERSION"), "backends": backends.collect::<Vec<_>>()});
    let cannot_write = |error| Fault(format!("cannot write {}: {error}", file.display()));
    std::fs::write(file, format!("{report:#}\n")).map_err(cannot_write)?;
    print(&format!("\nSaved {} in {}.", counted(exchanges.len(), "exchange"), file.display()))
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
    vec![Finding::of("reachable", failure.map_or(Verdict::Works, Verdict::Fails))]
}
