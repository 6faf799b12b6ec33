//! `pointsman check --live`: small requests of each kind to each backend, and a look at each tool server.

mod backend;
mod samples;

use std::{path::Path, sync::Arc, time::Duration};

use futures::future::join_all;
use serde_json::{Map, Value, json};
use tokio::{net::TcpStream, time::timeout};

use pointsman_base::error::{Fault, counted};
use pointsman_config::{Backend, Config, Tool, ToolKind};
use pointsman_context::telemetry::Metrics;
use pointsman_tools::{Catalog, McpClients};
use pointsman_upstream::{Dispatcher, Exchange, Upstream};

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

impl Verdict {
    fn word(&self) -> &'static str {
        match self {
            Self::Works => "ok",
            Self::Note(_) => "note",
            Self::Fails(_) => "FAILED",
        }
    }
}

impl Finding {
    fn of(what: &str, verdict: Verdict) -> Self {
        Self(what.into(), verdict)
    }
}

/// `file` is where to save what passed between the gateway and the backends.
pub async fn run(config: &Config, file: Option<&Path>) -> Result<(), Fault> {
    let upstream = Arc::new(Upstream::tapped());
    let dispatcher = Dispatcher::new(upstream.clone(), config);
    let metrics = Arc::new(Metrics::new()?);
    let replicas = config.backends.iter().flat_map(|backend| (0..backend.replicas.len()).map(move |it| (backend, it)));
    let backends = join_all(replicas.map(async |(backend, replica)| {
        let prober = Prober { dispatcher: &dispatcher, metrics: &metrics, backend, replica };
        (backend, replica, prober.findings(config).await)
    }));
    let mut tools: Vec<&Arc<Tool>> = config.routes.iter().flat_map(|route| route.tools()).collect();
    tools.sort_by_key(|tool| &tool.name);
    tools.dedup_by_key(|tool| &tool.name);
    let connections = McpClients::new(upstream.clone());
    let tools =
        join_all(tools.iter().map(async |tool| (format!("Tool {}:", tool.name), try_tool(tool, &connections).await)));
    let (backends, tools) = tokio::join!(backends, tools);
    let report = file.zip(upstream.tap.as_ref()).map(|(file, tap)| (file, report(&backends, &tap.exchanges())));
    let backends = backends.into_iter().map(|(backend, replica, findings)| (heading(backend, replica), findings));
    let mut failures = 0;
    for (heading, findings) in backends.chain(tools).filter(|(_, findings)| !findings.is_empty()) {
        failures += findings.iter().filter(|finding| matches!(finding.1, Verdict::Fails(_))).count();
        let rows = findings.into_iter().map(|Finding(what, verdict)| match &verdict {
            Verdict::Works => vec![what, verdict.word().into()],
            Verdict::Note(words) | Verdict::Fails(words) => {
                vec![what, format!("{}: {}", verdict.word(), one_line(words, MAX_CHARS))]
            }
        });
        print(section(&heading, rows).trim_end())?;
    }
    if let Some((file, report)) = report {
        std::fs::write(file, format!("{report:#}\n"))
            .map_err(|error| Fault(format!("cannot write {}: {error}", file.display())))?;
        print(&format!("\nThe exchanges are saved in {}.", file.display()))?;
    }
    if failures == 0 { Ok(()) } else { Err(Fault(format!("{} failed", counted(failures, "check")))) }
}

fn heading(backend: &Backend, position: usize) -> String {
    let replica = &backend.replicas[position];
    let key = replica.pooled.map(|key| format!(", with api_keys[{}]", key.position)).unwrap_or_default();
    format!("Backend {} at {}{key}:", backend.name, replica.url.origin().ascii_serialization())
}

/// With as much of each replica's config as a test needs to play its part again.
fn report(replicas: &[(&Arc<Backend>, usize, Vec<Finding>)], exchanges: &[Exchange]) -> Value {
    let entries = replicas.iter().map(|(backend, replica, findings)| {
        let dialect = &backend.dialect;
        let apis: Vec<&str> = dialect.protocols.iter().map(|protocol| protocol.name()).collect();
        // Their words may name a cloud's account.
        let findings: Map<_, _> = findings.iter().map(|it| (it.0.clone(), it.1.word().into())).collect();
        let own: Vec<_> = exchanges.iter().filter(|it| it.backend == backend.name && it.replica == *replica).collect();
        json!({"provider": dialect.provider, "model": dialect.model, "api": apis, "findings": findings, "exchanges": own})
    });
    json!({"version": env!("CARGO_PKG_VERSION"), "backends": entries.collect::<Vec<_>>()})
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
