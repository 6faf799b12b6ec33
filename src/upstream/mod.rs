//! Talks to backends. Never knows about routes.

mod attempt;
mod clients;
mod events;
mod flavor;
mod refusal;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use tokio::time::{Instant, timeout_at};

use attempt::{Attempt, Outcome};
pub use clients::Clients;
pub use events::{Events, Item};

use crate::{
    config::Backend,
    error::ApiError,
    openai::{ChatRequest, Summary},
    telemetry::Trace,
};

const MAX_REPLY_SIZE: usize = 64 << 20;

pub enum Reply {
    /// A chat completion, as the backend wrote it.
    Whole(Bytes),
    Stream(Box<Events>),
}

/// Holds the connections, so it outlives reloads.
#[derive(Default)]
pub struct Upstream {
    pub clients: Clients,
}

impl Upstream {
    pub async fn chat(
        &self,
        backend: &Arc<Backend>,
        request: ChatRequest,
        trace: &Arc<Trace>,
    ) -> Result<Reply, ApiError> {
        let streams = request.streams();
        let (body, added_usage) = flavor::adapt(backend, request);
        let (mut attempt, response) = self.post(backend, "chat/completions", body, trace).await?;
        let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_whole =
            content_type.is_some_and(|kind| kind.starts_with("application/json") || kind.starts_with("text/html"));
        if streams && !is_whole {
            return Ok(Reply::Stream(Box::new(Events::new(response, attempt, added_usage))));
        }
        let body = attempt.read_whole(response, MAX_REPLY_SIZE).await?;
        match Summary::parse(&body) {
            Some(summary) if summary.has_choices() => {
                attempt.usage = summary.usage();
                attempt.end(Outcome::Ok);
                Ok(Reply::Whole(body))
            }
            Some(summary) if summary.is_error() => Err(refusal::within_success(&mut attempt, &body)),
            _ => Err(attempt.unusable("something other than a chat completion. Check its `url`")),
        }
    }

    pub async fn embeddings(&self, backend: &Arc<Backend>, body: Bytes, trace: &Arc<Trace>) -> Result<Bytes, ApiError> {
        let (mut attempt, response) = self.post(backend, "embeddings", body, trace).await?;
        let body = attempt.read_whole(response, MAX_REPLY_SIZE).await?;
        attempt.end(Outcome::Ok);
        Ok(body)
    }

    async fn post(
        &self,
        backend: &Arc<Backend>,
        endpoint: &str,
        body: Bytes,
        trace: &Arc<Trace>,
    ) -> Result<(Attempt, reqwest::Response), ApiError> {
        let mut attempt = Attempt::new(backend.clone(), trace.clone(), Instant::now() + backend.timeouts.first_byte);
        // Built from nothing, so that no header of the client's can reach a backend.
        let mut headers = HeaderMap::with_capacity(4 + backend.headers.len());
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // A compressor may hold deltas back.
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.insert("x-request-id", trace.id.clone());
        headers.extend(backend.headers.clone());
        let client =
            self.clients.get(&backend.url, backend.timeouts.connect).map_err(|error| attempt.transport(error))?;
        let sending = client.post(flavor::endpoint(&backend.url, endpoint)).headers(headers).body(body).send();
        match timeout_at(attempt.deadline(), sending).await {
            Ok(Ok(response)) if response.status().is_success() => Ok((attempt, response)),
            Ok(Ok(response)) => Err(refusal::read(&mut attempt, response).await),
            Ok(Err(error)) => Err(attempt.transport(error)),
            Err(_) => Err(attempt.timed_out()),
        }
    }
}
