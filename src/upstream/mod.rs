//! Talks to backends. Never knows about routes.

mod attempt;
mod budget;
mod clients;
mod events;
mod failover;
mod flavor;
mod health;
mod plain;
mod refusal;
mod transport;

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::timeout_at;

use attempt::{Attempt, Endpoint, Outcome};
use budget::Budget;
pub use clients::Clients;
pub use events::{Events, Item};
pub use failover::{Link, Wait};
use health::Registry;
pub use health::Standing;

use crate::{
    config::Backend,
    error::ApiError,
    openai::{ChatRequest, Summary, Turn},
    telemetry::Trace,
};

const MAX_REPLY_SIZE: usize = 64 << 20;

pub enum Reply {
    /// A chat completion, as the backend wrote it.
    Whole(Bytes),
    Stream(Box<Events>),
}

impl Reply {
    /// Takes the next piece into `turn`, and returns the text that it adds. `None` at the end.
    pub async fn read_into(&mut self, turn: &mut Turn) -> Result<Option<String>, ApiError> {
        let text = match self {
            _ if turn.size > MAX_REPLY_SIZE => {
                return Err(ApiError::bad_gateway("backend_invalid_reply", "A backend's reply is too long."));
            }
            Self::Whole(body) if body.is_empty() => None,
            Self::Whole(body) => Some(turn.absorb(&std::mem::take(body))),
            Self::Stream(events) => match events.next().await? {
                Item::Event { event, .. } => Some(turn.absorb(&event.data().unwrap_or_default())),
                Item::End => None,
            },
        };
        Ok(text.map(String::from))
    }
}

/// Holds the connections and the backends' health, so it outlives reloads.
#[derive(Default)]
pub struct Upstream {
    pub clients: Clients,
    pub health: Registry,
    budget: Budget,
    lines: transport::Lines,
}

impl Upstream {
    /// Forgets the replicas that a reload has removed.
    pub fn keep_only(&self, backends: &[Arc<Backend>]) {
        let replicas = backends.iter().flat_map(|backend| &backend.replicas).map(|replica| replica.id).collect();
        self.health.keep_only(&replicas);
        self.lines.keep_only(&replicas);
    }

    async fn chat(
        &self,
        endpoint: &Endpoint,
        request: ChatRequest,
        awaits_output: bool,
        trace: &Arc<Trace>,
    ) -> Result<Reply, ApiError> {
        let streams = request.streams();
        let (body, added_usage) = flavor::adapt(&endpoint.backend, request);
        let (mut attempt, response) = self.post(endpoint, "chat/completions", body, trace).await?;
        if streams && !response.is_whole {
            let mut events = Box::new(Events::new(response.body, attempt, added_usage));
            if awaits_output {
                Box::pin(events.await_output()).await?;
            }
            return Ok(Reply::Stream(events));
        }
        let body = attempt.read_whole(response.body, MAX_REPLY_SIZE).await?;
        match Summary::parse(&body) {
            Some(summary) if summary.has_choices() => {
                (attempt.usage, attempt.output_tokens) = (summary.usage(), body.len() as u64 / 5);
                attempt.end(Outcome::Ok);
                Ok(Reply::Whole(body))
            }
            Some(summary) if summary.is_error() => Err(refusal::within_success(&mut attempt, &body)),
            _ => Err(attempt.unusable("something other than a chat completion. Check its `url`")),
        }
    }

    async fn embeddings(&self, endpoint: &Endpoint, body: Bytes, trace: &Arc<Trace>) -> Result<Bytes, ApiError> {
        let (mut attempt, response) = self.post(endpoint, "embeddings", body, trace).await?;
        let body = attempt.read_whole(response.body, MAX_REPLY_SIZE).await?;
        attempt.end(Outcome::Ok);
        Ok(body)
    }

    async fn post(
        &self,
        endpoint: &Endpoint,
        path: &'static str,
        body: Bytes,
        trace: &Arc<Trace>,
    ) -> Result<(Attempt, transport::Response), ApiError> {
        let mut attempt = Attempt::new(endpoint, path.trim_end_matches("/completions"), trace.clone());
        let (backend, replica) = (&endpoint.backend, &endpoint.backend.replicas[endpoint.position]);
        let line =
            self.lines.to(backend, replica, path, &self.clients).map_err(|failure| attempt.transport(failure))?;
        let sending = line.post(&backend.headers, &trace.id, &attempt.span, body);
        match timeout_at(attempt.deadline(), sending).await {
            Ok(Ok(response)) if response.status.is_success() => Ok((attempt, response)),
            Ok(Ok(response)) => Err(Box::pin(refusal::read(&mut attempt, response)).await),
            Ok(Err(error)) => Err(attempt.transport(error)),
            Err(_) => Err(attempt.timed_out()),
        }
    }
}
