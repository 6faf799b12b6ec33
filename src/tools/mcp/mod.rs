//! Connections to MCP servers. Each is kept open, and reopened, for as long as some snapshot uses it.

mod connect;
mod http;
mod result;
mod supervisor;

use std::{
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResponse},
};
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use pointsman_config::McpServer;
use pointsman_upstream::Upstream;

use super::{Arguments, Failure};
use supervisor::{SessionState, Signals, Supervisor};

/// For this long after a server is first started, requests wait for its tools.
const FIRST_WAIT: Duration = Duration::from_secs(15);
/// How long a call waits for a server that is down, so that a quick restart fails none.
const RESTART_WAIT: Duration = Duration::from_secs(2);
/// A look at the status has an older finding checked again.
const FRESH: Duration = Duration::from_secs(2);

pub type Listing = Arc<Vec<rmcp::model::Tool>>;

pub struct McpClient {
    name: Arc<str>,
    config: McpServer,
    started: Instant,
    state: watch::Receiver<SessionState>,
    signals: Arc<Signals>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Serialize)]
pub struct ServerStatus {
    name: Arc<str>,
    connected: bool,
    tools: usize,
    error: Option<String>,
}

pub struct McpClients {
    upstream: Arc<Upstream>,
    servers: Mutex<Vec<Weak<McpClient>>>,
}

impl McpClients {
    pub fn new(upstream: Arc<Upstream>) -> Self {
        Self { upstream, servers: Mutex::default() }
    }

    pub fn status(&self) -> Vec<ServerStatus> {
        let servers = self.servers.lock();
        let each = servers.iter().filter_map(Weak::upgrade).map(|server| {
            let SessionState { peer, listing, error, checked, .. } = server.state.borrow().clone();
            if checked.is_some_and(|time| time.elapsed() > FRESH) {
                server.signals.check.notify_one();
            }
            let connected = peer.is_some() && error.is_none();
            let tools = listing.map_or(0, |listing| listing.len());
            let error = error.or_else(|| (!connected).then(|| "it has not answered yet".into()));
            ServerStatus { name: server.name.clone(), connected, tools, error }
        });
        each.collect()
    }

    pub(super) fn to(&self, name: &Arc<str>, config: &McpServer) -> Arc<McpClient> {
        let mut servers = self.servers.lock();
        servers.retain(|server| server.strong_count() > 0);
        if let Some(server) =
            servers.iter().filter_map(Weak::upgrade).find(|server| server.name == *name && server.config == *config)
        {
            return server;
        }
        let (publish, state) = watch::channel(SessionState::default());
        let signals = Arc::<Signals>::default();
        let name = name.clone();
        let config = config.clone();
        let upstream = self.upstream.clone();
        let supervisor = Supervisor {
            name: name.clone(),
            config: config.clone(),
            upstream,
            state: publish,
            signals: signals.clone(),
        };
        let task = AbortOnDropHandle::new(tokio::spawn(supervisor.run()));
        let server = Arc::new(McpClient { name, config, started: Instant::now(), state, signals, _task: task });
        servers.push(Arc::downgrade(&server));
        server
    }
}

impl McpClient {
    pub async fn listing(&self) -> Option<Listing> {
        let mut state = self.state.clone();
        let _ = timeout_at(self.started + FIRST_WAIT, state.wait_for(|state| state.checked.is_some())).await;
        let listing = state.borrow().listing.clone();
        if listing.is_none() {
            self.signals.check.notify_one();
        }
        listing
    }

    /// The caller limits the time, and says so with `timed_out`.
    pub async fn call(&self, name: &str, arguments: Arguments) -> Result<String, Failure> {
        let peer = self.connected().await.ok_or_else(|| Failure::new("error", "its MCP server is down"))?;
        let called =
            call_until_done(&peer, CallToolRequestParams::new(name.to_string()).with_arguments(arguments)).await;
        // Even a refusal may mean that the server has forgotten the session.
        let result = match called.inspect_err(|_| self.signals.check.notify_one()) {
            Ok(CallToolResponse::Complete(result)) => serde_json::to_value(result).unwrap_or_default(),
            Ok(_) => return Err(Failure::new("error", "it asked for further input, which the gateway cannot give")),
            Err(ServiceError::McpError(error)) => {
                return Err(Failure::new("error", "its MCP server refused the call").saying(&error.message));
            }
            Err(_) => return Err(Failure::new("error", "the connection to its MCP server was lost")),
        };
        let text = result::text_of(&result);
        if result["isError"] == true {
            Err(Failure::new("error", "it reported an error").saying(&text))
        } else {
            Ok(text)
        }
    }

    pub fn timed_out(&self) {
        self.signals.has_timed_out.store(true, Ordering::Relaxed);
        self.signals.check.notify_one();
    }

    /// `None` once an attempt to connect has failed, and a quick restart would have been over.
    async fn connected(&self) -> Option<Peer<RoleClient>> {
        let open = |state: &SessionState| state.peer.clone().filter(|peer| !peer.is_transport_closed());
        let mut state = self.state.clone();
        let known = self.state.borrow().clone();
        if open(&known).is_none() {
            self.signals.check.notify_one();
            let _ = timeout(RESTART_WAIT, state.wait_for(|state| open(state).is_some())).await;
        }
        // The end of the old connection may not have been counted yet.
        let failures = known.failures + u64::from(known.peer.is_some());
        open(&*state.wait_for(|state| open(state).is_some() || state.failures > failures).await.ok()?)
    }
}

/// A server that asks for no input, but only for its state back, is not done yet. The tool's `timeout` ends this.
async fn call_until_done(
    peer: &Peer<RoleClient>,
    mut call: CallToolRequestParams,
) -> Result<CallToolResponse, ServiceError> {
    const LONGEST_PAUSE: Duration = Duration::from_secs(1);
    let mut pause = Duration::from_millis(25);
    loop {
        match peer.call_tool_once(call.clone()).await? {
            CallToolResponse::InputRequired(asked)
                if asked.request_state.is_some() && asked.input_requests.as_ref().is_none_or(|it| it.is_empty()) =>
            {
                call.request_state = asked.request_state;
            }
            other => return Ok(other),
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
