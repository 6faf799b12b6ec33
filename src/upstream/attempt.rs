//! One call to a backend: its time limits, its errors, and its line in the metrics.

use std::sync::{Arc, atomic::Ordering};

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};

use super::{
    health::Health,
    transport::{Body, Failure},
};
use crate::{
    config::{Backend, Flavor},
    error::{ApiError, Retry},
    openai::Usage,
    telemetry::{Span, Trace},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Ok,
    Rejected,
    RateLimited,
    Unauthorized,
    ServerError,
    /// 502, 503 or 504: the server says that it is not working, whatever the request.
    Unavailable,
    Unreachable,
    Timeout,
    Broken,
    Cancelled,
}

impl Outcome {
    fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Rejected => "rejected",
            Self::RateLimited => "rate_limited",
            Self::Unauthorized => "unauthorized",
            Self::ServerError | Self::Unavailable => "server_error",
            Self::Unreachable => "unreachable",
            Self::Timeout => "timeout",
            Self::Broken => "broken",
            Self::Cancelled => "cancelled",
        }
    }
}

/// One replica of a backend.
#[derive(Clone)]
pub struct Endpoint {
    pub backend: Arc<Backend>,
    pub position: usize,
    pub health: Arc<Health>,
    /// The call is the gateway's own test of the replica.
    pub is_probe: bool,
}

pub struct Attempt {
    pub backend: Arc<Backend>,
    pub endpoint: Endpoint,
    pub trace: Arc<Trace>,
    /// The latest count: some backends repeat a running total in every chunk.
    pub usage: Option<Usage>,
    /// An estimate of the output, for a backend that counts none.
    pub output_tokens: u64,
    pub span: Span,
    /// `None` once the first byte of the body has come.
    first_byte_deadline: Option<Instant>,
    ended: bool,
}

impl Attempt {
    pub fn new(endpoint: &Endpoint, operation: &'static str, trace: Arc<Trace>) -> Self {
        let backend = &endpoint.backend;
        let span = trace
            .span
            .calling(|| format!("{operation} {}", backend.model.as_deref().unwrap_or_default()).trim_end().into());
        span.set("gen_ai.operation.name", || Some(operation));
        span.set("gen_ai.provider.name", || {
            Some(if backend.flavor == Flavor::Azure { "azure.ai.openai" } else { "openai" })
        });
        span.set("gen_ai.request.model", || backend.model.clone());
        span.set("server.address", || backend.replicas[endpoint.position].url.host_str().map(String::from));
        span.set("pointsman.backend", || Some(backend.name.clone()));
        endpoint.health.in_flight.fetch_add(1, Ordering::Relaxed);
        let first_byte_deadline = Some(Instant::now() + endpoint.backend.timeouts.first_byte);
        Self {
            backend: endpoint.backend.clone(),
            endpoint: endpoint.clone(),
            trace,
            usage: None,
            output_tokens: 0,
            span,
            first_byte_deadline,
            ended: false,
        }
    }

    pub fn deadline(&self) -> Instant {
        self.first_byte_deadline.unwrap_or_else(|| Instant::now() + self.backend.timeouts.idle)
    }

    /// Only the first outcome counts.
    pub fn end(&mut self, outcome: Outcome) {
        if std::mem::replace(&mut self.ended, true) {
            return;
        }
        let (backend, Endpoint { health, position, is_probe, .. }) = (&*self.backend.name, &self.endpoint);
        health.in_flight.fetch_sub(1, Ordering::Relaxed);
        match health.note(outcome, *is_probe) {
            Some(true) => tracing::info!(backend, replica = position, "a backend is answering again"),
            Some(false) => {
                tracing::warn!(backend, replica = position, outcome = outcome.label(), "a backend keeps failing")
            }
            None => {}
        }
        self.trace.metrics.upstream_attempts.with_label_values(&[backend, outcome.label()]).inc();
        match self.usage {
            Some(usage) => self.trace.used(&self.backend, usage),
            None => self.trace.unreported(self.output_tokens),
        }
        let span = std::mem::take(&mut self.span);
        span.set("gen_ai.usage.input_tokens", || self.usage.map(|usage| usage.prompt_tokens as i64));
        span.set("gen_ai.usage.output_tokens", || self.usage.map(|usage| usage.completion_tokens as i64));
        if outcome != Outcome::Ok {
            span.fail(outcome.label());
        }
    }

    /// The next bytes of the body, or the reason that there are none. The attempt is not ended.
    pub async fn read(&mut self, body: &mut Body) -> Result<Option<Bytes>, Interruption> {
        // Bytes that are already there need no timer.
        let read = match body.next().now_or_never() {
            Some(read) => read,
            None => timeout_at(self.deadline(), body.next()).await.map_err(|_| Interruption::Timeout)?,
        };
        self.first_byte_deadline = None;
        read.map_err(Interruption::Transport)
    }

    pub async fn read_whole(&mut self, mut body: Body, limit: usize) -> Result<Bytes, ApiError> {
        let (mut earlier, mut latest) = (BytesMut::new(), Bytes::new());
        while let Some(bytes) = self.read(&mut body).await.map_err(|cause| self.interrupted(cause))? {
            earlier.extend_from_slice(&std::mem::replace(&mut latest, bytes));
            if earlier.len() + latest.len() > limit {
                return Err(self.unusable(&format!("more than {} MiB", limit >> 20)));
            }
        }
        // Most replies come in one piece, which needs no copy.
        if earlier.is_empty() {
            return Ok(latest);
        }
        earlier.extend_from_slice(&latest);
        Ok(earlier.freeze())
    }

    pub fn interrupted(&mut self, cause: Interruption) -> ApiError {
        match cause {
            Interruption::Timeout => self.timed_out(),
            Interruption::Transport(error) => self.transport(error),
        }
    }

    pub fn timed_out(&mut self) -> ApiError {
        self.end(Outcome::Timeout);
        let (name, timeouts) = (&self.backend.name, self.backend.timeouts);
        let (key, limit) = if self.first_byte_deadline.is_some() {
            ("first_byte", timeouts.first_byte)
        } else {
            ("idle", timeouts.idle)
        };
        let limit = humantime::format_duration(limit);
        let message =
            format!("The backend `{name}` sent nothing for {limit}. The limit is `backends.{name}.timeouts.{key}`.");
        ApiError::new(StatusCode::GATEWAY_TIMEOUT, "backend_timeout", message).retried(Retry::MayBeBilled)
    }

    pub fn transport(&mut self, Failure { cause, is_connect }: Failure) -> ApiError {
        let is_tls = cause.to_lowercase().contains("certificate");
        self.trace.caused_by(cause);
        if !is_connect {
            return self.cut_off();
        }
        self.end(Outcome::Unreachable);
        let name = &self.backend.name;
        let fix = match is_tls {
            true => "Its certificate is not trusted: add its authority to the system's root certificates".into(),
            false => format!("Start it, or correct `backends.{name}.url`"),
        };
        ApiError::bad_gateway("backend_unreachable", format!("Cannot connect to the backend `{name}`. {fix}."))
            .retried(Retry::Elsewhere)
    }

    pub fn cut_off(&mut self) -> ApiError {
        self.end(Outcome::Broken);
        let message = format!("The backend `{}` stopped before its answer was complete.", self.backend.name);
        ApiError::bad_gateway("backend_interrupted", message).retried(Retry::Elsewhere)
    }

    pub fn unusable(&mut self, what: &str) -> ApiError {
        self.end(Outcome::Broken);
        ApiError::bad_gateway(
            "backend_invalid_reply",
            format!("The backend `{}` answered with {what}.", self.backend.name),
        )
        .retried(Retry::Elsewhere)
    }
}

pub enum Interruption {
    Timeout,
    Transport(Failure),
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.end(Outcome::Cancelled);
    }
}
