//! Connections to MCP servers. Each is kept open, and reopened, for as long as some snapshot uses it.

mod connect;

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResponse},
};
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Arguments, Failure};
use crate::{config::McpServer, upstream::Upstream};

/// How long a request waits for a server's first attempt to start.
const FIRST_WAIT: Duration = Duration::from_secs(15);
const START_TIME: Duration = Duration::from_secs(120);
/// Listing again finds changes that a server does not announce, and a server that has gone.
const RELIST: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub type Listing = Arc<Vec<rmcp::model::Tool>>;

#[derive(Clone, Default)]
struct State {
    tried: bool,
    peer: Option<Peer<RoleClient>>,
    /// Kept while the server is down, so that a restart goes unnoticed.
    listing: Option<Listing>,
}

pub struct Server {
    name: Arc<str>,
    config: McpServer,
    state: watch::Receiver<State>,
    /// Asks for the tools to be listed again, which also tests the connection.
    relist: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

pub struct Connections {
    upstream: Arc<Upstream>,
    servers: Mutex<Vec<Weak<Server>>>,
}

impl Connections {
    pub fn new(upstream: Arc<Upstream>) -> Self {
        Self { upstream, servers: Mutex::default() }
    }

    /// Each server's name, whether it is connected, and how many tools it lists.
    pub fn status(&self) -> Vec<(Arc<str>, bool, usize)> {
        let servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let each = servers.iter().filter_map(Weak::upgrade).map(|server| {
            let state = server.state.borrow();
            (server.name.clone(), state.peer.is_some(), state.listing.as_ref().map_or(0, |listing| listing.len()))
        });
        each.collect()
    }

    pub(super) fn to(&self, name: &Arc<str>, config: &McpServer) -> Arc<Server> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        servers.retain(|server| server.strong_count() > 0);
        if let Some(server) =
            servers.iter().filter_map(Weak::upgrade).find(|server| server.name == *name && server.config == *config)
        {
            return server;
        }
        let ((publish, state), relist) = (watch::channel(State::default()), Arc::new(Notify::new()));
        let task =
            tokio::spawn(supervise(name.clone(), config.clone(), self.upstream.clone(), publish, relist.clone()));
        let server = Arc::new(Server {
            name: name.clone(),
            config: config.clone(),
            state,
            relist,
            _task: AbortOnDropHandle::new(task),
        });
        servers.push(Arc::downgrade(&server));
        server
    }
}

impl Server {
    pub async fn listing(&self) -> Option<Listing> {
        let mut state = self.state.clone();
        timeout(FIRST_WAIT, state.wait_for(|state| state.tried)).await.ok()?.ok()?.listing.clone()
    }

    /// Waits for a connection. The caller limits the time.
    pub async fn call(&self, name: &str, arguments: Arguments) -> Result<String, Failure> {
        let is_open = |state: &State| state.peer.as_ref().is_some_and(|peer| !peer.is_transport_closed());
        let peer = self.state.clone().wait_for(is_open).await.ok().and_then(|state| state.peer.clone());
        let peer = peer.ok_or_else(|| Failure::new("error", "its MCP server is down"))?;
        let result = match peer
            .call_tool_once(CallToolRequestParams::new(name.to_string()).with_arguments(arguments))
            .await
        {
            Ok(CallToolResponse::Complete(result)) => serde_json::to_value(result).unwrap_or_default(),
            Ok(_) => return Err(Failure::new("error", "it asked for further input, which the gateway cannot give")),
            Err(ServiceError::McpError(error)) => {
                return Err(Failure::new("error", "its MCP server refused the call").saying(&error.message));
            }
            Err(_) => {
                self.relist.notify_one();
                return Err(Failure::new("error", "the connection to its MCP server was lost"));
            }
        };
        let text = text_of(&result);
        if result["isError"] == true {
            Err(Failure::new("error", "it reported an error").saying(&text))
        } else {
            Ok(text)
        }
    }
}

fn text_of(result: &Value) -> String {
    let blocks = result["content"].as_array().into_iter().flatten().map(|block| {
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        text.map_or_else(|| format!("[{} left out]", block["type"].as_str().unwrap_or("content")), String::from)
    });
    match (blocks.collect::<Vec<_>>().join("\n"), result.get("structuredContent")) {
        (text, Some(structured)) if text.is_empty() => structured.to_string(),
        (text, _) => text,
    }
}

async fn supervise(
    name: Arc<str>,
    config: McpServer,
    upstream: Arc<Upstream>,
    state: watch::Sender<State>,
    relist: Arc<Notify>,
) {
    let mut pause = FIRST_PAUSE;
    loop {
        let started = Instant::now();
        let cause = match timeout(START_TIME, connect::connect(&name, &config, &upstream, relist.clone())).await {
            Ok(Ok(session)) => {
                let peer = session.peer().clone();
                tokio::select! {
                    _ = session.waiting() => "it closed the connection".into(),
                    cause = keep_listing(&name, &peer, &state, &relist) => cause,
                }
            }
            Ok(Err(cause)) => cause,
            Err(_) => "it did not answer".into(),
        };
        state.send_modify(|state| (state.tried, state.peer) = (true, None));
        pause = if started.elapsed() > RELIST { FIRST_PAUSE } else { (pause * 2).min(Duration::from_secs(10)) };
        tracing::warn!(tool = &*name, "an MCP server is down, and will be tried again: {cause}");
        sleep(pause).await;
    }
}

/// Returns why it had to stop.
async fn keep_listing(name: &str, peer: &Peer<RoleClient>, state: &watch::Sender<State>, relist: &Notify) -> String {
    loop {
        peer.clear_response_cache().await;
        let is_connected = state.borrow().peer.is_some();
        match timeout(START_TIME, peer.list_all_tools()).await {
            Ok(Ok(tools)) => state.send_modify(|state| {
                if !is_connected {
                    tracing::info!(tool = name, tools = tools.len(), "an MCP server is connected");
                }
                let listing = state.listing.take().filter(|known| **known == tools).unwrap_or_else(|| Arc::new(tools));
                *state = State { tried: true, peer: Some(peer.clone()), listing: Some(listing) };
            }),
            _ => return "it did not list its tools".into(),
        }
        sleep(FIRST_PAUSE).await;
        let _ = timeout(RELIST, relist.notified()).await;
    }
}
