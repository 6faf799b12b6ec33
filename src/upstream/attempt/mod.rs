//! One call to a backend: its time limits, its errors, and its account, which is closed however the call ends.

mod charge;
mod failures;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};

use pointsman_base::error::{ApiError, Retry};
use pointsman_clouds::{Grant, Login};
use pointsman_config::{Backend, MAX_MODEL_BYTES, Replica, secrets_among};
use pointsman_context::{
    RequestContext,
    accounts::{Account, Purpose},
    telemetry::Span,
};
use pointsman_wire::{Request, Usage, relay::Meter};

use super::{
    health::{Health, LastCall},
    outcome::{HealthSignal, Outcome},
    transport::{Progress, ReplyBody, TransportError},
};
use charge::Charge;

/// A backend that only pings is given this many times its `idle` limit.
const PINGED_PATIENCE: u32 = 5;

/// One replica of a backend.
#[derive(Clone)]
pub struct ReplicaTarget {
    pub backend: Arc<Backend>,
    pub position: usize,
    pub health: Arc<Health>,
}

impl ReplicaTarget {
    pub fn replica(&self) -> &Replica {
        &self.backend.replicas[self.position]
    }
}

/// What the prompt is estimated from, if the backend does not count it.
pub enum Prompt {
    Request(Arc<Request>),
    Tokens(usize),
    Relayed(Box<Meter>),
}

pub struct Attempt {
    pub target: ReplicaTarget,
    pub context: Arc<RequestContext>,
    pub span: Span,
    purpose: Purpose,
    pub prompt: Prompt,
    /// Set if the model's name is the client's, so that a failure may be that client's doing.
    clients_model: Option<String>,
    /// The config does not say that the backend has this endpoint, so a failure says nothing of its others.
    is_aside: bool,
    /// How it is signed in to a cloud.
    pub sign_in: Option<(Arc<Login>, Arc<Grant>)>,
    pub progress: Progress,
    /// The backend has answered with an error, in its status or in its body.
    pub is_refused: bool,
    pub status: Option<StatusCode>,
    pub provider_request_id: Option<String>,
    pub cause: Option<String>,
    pub reported: Usage,
    pub estimated_output: u64,
    started: Instant,
    first_byte: Option<Instant>,
    last_work: Instant,
    deadline: Instant,
    is_closed: bool,
}

pub enum Interruption {
    Timeout,
    Transport(TransportError),
}

/// No client waits for the teacher, and a local model takes minutes to write its examples.
fn first_byte_limit(backend: &Backend, purpose: Purpose) -> Duration {
    const FOR_THE_TEACHER: Duration = Duration::from_secs(15 * 60);
    let limit = backend.timeouts.first_byte;
    if purpose == Purpose::Teacher { limit.max(FOR_THE_TEACHER) } else { limit }
}

impl Attempt {
    /// `asked` is the name that the backend is asked for.
    pub fn new(
        target: &ReplicaTarget,
        purpose: Purpose,
        prompt: Prompt,
        asked: &str,
        context: &Arc<RequestContext>,
    ) -> Self {
        let backend = &target.backend;
        let operation = match &prompt {
            Prompt::Request(_) => "chat",
            Prompt::Tokens(_) => "embeddings",
            Prompt::Relayed(meter) => meter.kind.purpose(),
        };
        let model = backend.model();
        let span =
            context.trace.span.calling(|| format!("{operation} {}", model.unwrap_or_default()).trim_end().into());
        span.set("gen_ai.operation.name", || Some(operation));
        span.set("gen_ai.provider.name", || Some(backend.traced_provider()));
        span.set("gen_ai.request.model", || model.map(String::from));
        span.set("server.address", || target.replica().url.host_str().map(String::from));
        span.set("server.port", || target.replica().url.port_or_known_default().map(i64::from));
        span.set("pointsman.backend", || Some(backend.name.clone()));
        target.health.in_flight.fetch_add(1, Ordering::Relaxed);
        let started = Instant::now();
        Self {
            target: target.clone(),
            context: context.clone(),
            span,
            purpose,
            is_aside: backend.may_serve_anything && purpose == Purpose::Answer && !matches!(prompt, Prompt::Request(_)),
            prompt,
            clients_model: model.is_none().then(|| asked[..asked.floor_char_boundary(MAX_MODEL_BYTES)].into()),
            sign_in: None,
            progress: Progress::default(),
            is_refused: false,
            status: None,
            provider_request_id: None,
            cause: None,
            reported: Usage::default(),
            estimated_output: 0,
            started,
            first_byte: None,
            last_work: started,
            deadline: started + first_byte_limit(backend, purpose),
            is_closed: false,
        }
    }

    pub fn backend(&self) -> &Backend {
        &self.target.backend
    }

    /// What must be blanked out if the backend quotes it.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = self.backend().secrets();
        secrets.extend(self.sign_in.iter().flat_map(|(_, grant)| grant.secrets()));
        let of_client = self.context.credentials.get().into_iter().flat_map(|credentials| credentials.keys());
        secrets.extend(secrets_among(of_client.map(String::from)));
        secrets
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// The backend has sent a part of its answer. Comments and white space are none.
    pub fn worked(&mut self) {
        self.last_work = Instant::now();
        self.first_byte.get_or_insert(self.last_work);
        self.deadline = self.last_work + self.backend().timeouts.idle;
    }

    /// A model that thinks in private may send nothing else for minutes.
    pub fn pinged(&mut self) {
        let idle = self.backend().timeouts.idle;
        if self.first_byte.is_some() {
            self.deadline = (Instant::now() + idle).min(self.last_work + idle * PINGED_PATIENCE);
        }
    }

    /// Lets go of the request's body, which a long stream must not keep in memory.
    pub fn release_request(&mut self) {
        self.prompt = Prompt::Tokens(self.prompt_tokens());
    }

    /// Closes the account, and returns what is charged. Only the first outcome counts.
    pub fn close(&mut self, outcome: Outcome) -> Usage {
        if std::mem::replace(&mut self.is_closed, true) {
            return Usage::default();
        }
        self.note_health(outcome);
        let Charge { usage, units, cost, is_estimated } = self.charge(outcome);
        let span = std::mem::take(&mut self.span);
        span.set("gen_ai.usage.input_tokens", || Some(usage.prompt as i64).filter(|_| usage.total() > 0));
        span.set("gen_ai.usage.output_tokens", || Some(usage.completion as i64).filter(|_| usage.total() > 0));
        span.set("pointsman.usage_estimated", || is_estimated.then_some(true));
        if outcome != Outcome::Ok {
            span.fail(outcome.label());
        }
        if outcome != Outcome::Unsent {
            self.context
                .trace
                .metrics
                .upstream_attempts
                .with_label_values(&[&self.backend().name, outcome.label()])
                .inc();
        }
        tracing::debug!(
            request_id = self.context.trace.id_text(),
            backend = &*self.backend().name,
            status = self.status.map(|status| status.as_u16()),
            cause = self.cause.as_deref(),
            "the call ended: {}",
            outcome.label()
        );
        self.context.trace.called(Account {
            backend: self.target.backend.clone(),
            replica: self.target.position,
            purpose: self.purpose,
            outcome: outcome.label(),
            was_sent: self.progress.is_sent || self.status.is_some(),
            status: self.status.map(|status| status.as_u16()),
            started: self.started.into_std().saturating_duration_since(self.context.trace.started),
            connecting: self.progress.connecting,
            first_byte: self.first_byte.map(|instant| instant - self.started),
            took: self.started.elapsed(),
            usage,
            units,
            cost,
            is_estimated,
            cause: self.cause.take(),
            provider_request_id: self.provider_request_id.take(),
        });
        usage
    }

    fn note_health(&self, outcome: Outcome) {
        let backend = &*self.backend().name;
        let ReplicaTarget { health, position: replica, .. } = &self.target;
        health.in_flight.fetch_sub(1, Ordering::Relaxed);
        let is_clients_doing = (self.clients_model.is_some()
            && matches!(outcome, Outcome::NotFound | Outcome::Forbidden))
            || (self.is_aside && !matches!(outcome, Outcome::Ok | Outcome::Unreachable))
            || (self.backend().takes_client_credentials() && outcome.retry() == Retry::WithOtherKey);
        if !is_clients_doing
            && !matches!(
                outcome,
                Outcome::Cancelled | Outcome::Unsent | Outcome::Rejected | Outcome::Stale | Outcome::Expired
            )
        {
            health.called(LastCall { outcome: outcome.label(), cause: self.cause.clone() });
        }
        // A pool has other keys, so it needs no second opinion to set one aside.
        let is_certain =
            self.purpose == Purpose::Probe || (self.target.replica().pooled.is_some() && outcome.condemns_key());
        match health.note(if is_clients_doing { HealthSignal::None } else { outcome.sign() }, is_certain) {
            Some(true) => tracing::info!(backend, replica, "a backend is answering again"),
            Some(false) => {
                let outcome = outcome.label();
                let cause = self.cause.as_deref();
                tracing::warn!(backend, replica, outcome, cause, "a backend keeps failing");
            }
            None => {}
        }
    }

    /// Closes the account with a failure, and says what the client may hear of it.
    pub fn fail(&mut self, outcome: Outcome, error: ApiError) -> ApiError {
        self.cause.get_or_insert_with(|| error.message.clone());
        self.close(outcome);
        error.retried(outcome.retry())
    }

    /// The next bytes of the body, or the reason that there are none. The account stays open.
    pub async fn read(&mut self, body: &mut ReplyBody) -> Result<Option<Bytes>, Interruption> {
        // Bytes that are already there need no timer.
        let read = match body.next().now_or_never() {
            Some(read) => read,
            None => timeout_at(self.deadline, body.next()).await.map_err(|_| Interruption::Timeout)?,
        };
        read.map_err(Interruption::Transport)
    }

    /// Whether nothing but filler has come for too long.
    pub fn is_overdue(&self) -> bool {
        Instant::now() > self.deadline
    }

    /// `Ok(None)` for a body of more than `limit` bytes.
    pub async fn read_whole(&mut self, mut body: ReplyBody, limit: usize) -> Result<Option<Bytes>, Interruption> {
        let mut earlier = BytesMut::new();
        let mut latest = Bytes::new();
        while let Some(bytes) = self.read(&mut body).await? {
            let is_comment = self.first_byte.is_none() && bytes.trim_ascii_start().starts_with(b":");
            if !is_comment && !bytes.trim_ascii().is_empty() {
                self.worked();
            }
            earlier.extend_from_slice(&std::mem::replace(&mut latest, bytes));
            if earlier.len() + latest.len() > limit {
                return Ok(None);
            }
        }
        // Most replies come in one piece, which needs no copy.
        if earlier.is_empty() {
            return Ok(Some(latest));
        }
        earlier.extend_from_slice(&latest);
        Ok(Some(earlier.freeze()))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.close(if self.progress.is_sent { Outcome::Cancelled } else { Outcome::Unsent });
    }
}
