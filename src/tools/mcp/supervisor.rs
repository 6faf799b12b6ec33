//! Keeps one MCP server connected, and says truly whether it is.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rmcp::{Peer, RoleClient};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use pointsman_config::McpServer;
use pointsman_upstream::Upstream;

use super::{Listing, connect};

/// A child may have to download itself first.
const START_TIME: Duration = Duration::from_secs(120);
const REMOTE_START_TIME: Duration = Duration::from_secs(15);
/// Listing again finds changes that a server does not announce, and a server that has gone.
const RELIST: Duration = Duration::from_secs(30);
/// A server that takes longer to list its tools is shown as down. It may only be busy, so its session stays.
const SILENCE: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// However many calls are waiting.
const LONGEST_WANTED_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct SessionState {
    pub peer: Option<Peer<RoleClient>>,
    /// Kept while the server is down, so that a restart goes unnoticed.
    pub listing: Option<Listing>,
    pub error: Option<String>,
    /// How often a connection has failed or ended.
    pub failures: u64,
    pub checked: Option<Instant>,
}

/// What calls tell the supervisor.
#[derive(Default)]
pub struct Signals {
    /// Asks for the tools to be listed again, which tests the connection, or for the next attempt to connect.
    pub check: Arc<Notify>,
    pub has_timed_out: AtomicBool,
}

pub struct Supervisor {
    pub name: Arc<str>,
    pub config: McpServer,
    pub upstream: Arc<Upstream>,
    pub state: watch::Sender<SessionState>,
    pub signals: Arc<Signals>,
}

impl Supervisor {
    pub async fn run(self) {
        let patience = if matches!(self.config, McpServer::Child { .. }) { START_TIME } else { REMOTE_START_TIME };
        let mut pause = FIRST_PAUSE;
        loop {
            let connecting = connect::connect(&self.name, &self.config, &self.upstream, self.signals.check.clone());
            let cause = match timeout(patience, connecting).await {
                Ok(Ok(session)) => {
                    let peer = session.peer().clone();
                    tokio::select! {
                        _ = session.waiting() => "it closed the connection".into(),
                        cause = self.keep_listing(&peer) => cause.into(),
                    }
                }
                Ok(Err(cause)) => cause,
                Err(_) => "it did not answer".into(),
            };
            let was_connected = self.state.borrow().peer.is_some();
            pause = if was_connected { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            self.state.send_modify(|state| {
                if state.error.as_ref() != Some(&cause) {
                    tracing::warn!(tool = &*self.name, "an MCP server is down, and will be tried again: {cause}");
                }
                state.peer = None;
                state.error = Some(cause);
                state.checked = Some(Instant::now());
                state.failures += 1;
            });
            sleep(pause.min(LONGEST_WANTED_PAUSE)).await;
            let _ = timeout(pause.saturating_sub(LONGEST_WANTED_PAUSE), self.signals.check.notified()).await;
        }
    }

    /// Returns why it had to stop.
    async fn keep_listing(&self, peer: &Peer<RoleClient>) -> &'static str {
        loop {
            peer.clear_response_cache().await;
            let tools = tokio::select! {
                tools = peer.list_all_tools() => tools,
                () = self.outlast_silence() => return "it does not answer",
            };
            let Ok(tools) = tools else { return "it did not list its tools" };
            self.signals.has_timed_out.store(false, Ordering::Relaxed);
            self.state.send_modify(|state| {
                if state.peer.is_none() {
                    tracing::info!(tool = &*self.name, tools = tools.len(), "an MCP server is connected");
                }
                let listing = state.listing.take().filter(|known| **known == tools).unwrap_or_else(|| Arc::new(tools));
                state.peer = Some(peer.clone());
                state.listing = Some(listing);
                state.error = None;
                state.checked = Some(Instant::now());
            });
            sleep(FIRST_PAUSE).await;
            let _ = timeout(RELIST, self.signals.check.notified()).await;
        }
    }

    /// Returns once a silent server is taken to hang: when a call to it has run out of time too.
    async fn outlast_silence(&self) {
        let started = Instant::now();
        sleep(SILENCE).await;
        self.state.send_modify(|state| state.error = Some("it is busy, or does not answer".into()));
        while started.elapsed() < START_TIME && !self.signals.has_timed_out.swap(false, Ordering::Relaxed) {
            sleep(FIRST_PAUSE).await;
        }
    }
}
