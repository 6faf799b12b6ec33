//! Opens one session, over either transport and in either generation of the protocol.

use std::{process::Stdio, sync::Arc, time::Duration};

use rmcp::{
    ClientHandler, RoleClient,
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{ChildStderr, Command},
    sync::Notify,
};

use pointsman_base::{error::root_cause, redaction::without_secrets};
use pointsman_config::McpServer;
use pointsman_upstream::Upstream;

use super::http::Http;

/// The gateway's own environment holds its keys, so a child gets only these.
const INHERITED: [&str; 9] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "LANG", "TZ"];
const MAX_MESSAGE: usize = 16 << 20;
/// With the library's own 16, a few slow calls would hold up all others.
const MAX_CALLS: usize = 1024;
const MAX_LOGGED_LINE: u64 = 2000;

pub struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

pub async fn connect(
    name: &Arc<str>,
    config: &McpServer,
    upstream: &Upstream,
    relist: Arc<Notify>,
) -> Result<RunningService<RoleClient, Listener>, String> {
    let lifecycle =
        ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::V_2026_07_28], legacy_version: None };
    match config {
        McpServer::Child { command, environment, folder } => {
            let mut child = Command::new(&command[0]);
            let basics = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
            child
                .args(&command[1..])
                .current_dir(folder)
                .env_clear()
                .envs(basics)
                .envs(environment.clone())
                .kill_on_drop(true);
            let spawned = TokioChildProcess::builder(child)
                .stderr(Stdio::piped())
                .max_line_length(MAX_MESSAGE)
                .process_tree_cleanup(true)
                .spawn();
            let (transport, stderr) = spawned.map_err(|error| format!("cannot run `{}`: {error}", command[0]))?;
            let secrets = environment.iter().map(|(_, value)| value.clone()).filter(|value| value.len() >= 8).collect();
            tokio::spawn(drain(name.clone(), stderr, secrets));
            Listener(relist).serve_with_lifecycle(transport, lifecycle).await.map_err(|error| root_cause(&error))
        }
        McpServer::Remote { url, headers } => {
            let client = upstream.clients.following(url, Duration::from_secs(5)).map_err(|error| root_cause(&error))?;
            let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
                .max_concurrent_requests(MAX_CALLS)
                .max_sse_event_size(MAX_MESSAGE)
                .max_json_response_size(MAX_MESSAGE);
            let session = Listener(relist)
                .serve_with_lifecycle(StreamableHttpClientTransport::with_client(Http(client), settings), lifecycle)
                .await;
            // The library's error may quote the URL and the server's reply, and either may hold a secret.
            session.map_err(|_| "it cannot be reached, refuses the connection, or redirects to another origin. Check its `url` and `headers`".into())
        }
    }
}

/// A child that fills its pipe would stall. Its lines may hold users' text, so they are for debugging only.
async fn drain(name: Arc<str>, stderr: Option<ChildStderr>, secrets: Vec<String>) -> Option<()> {
    let mut stderr = BufReader::new(stderr?);
    let mut line = Vec::new();
    while (&mut stderr).take(MAX_LOGGED_LINE).read_until(b'\n', &mut line).await.ok()? > 0 {
        tracing::debug!(
            tool = &*name,
            line = without_secrets(String::from_utf8_lossy(&line).trim_end().into(), &secrets),
            "an MCP server wrote"
        );
        line.clear();
    }
    None
}
