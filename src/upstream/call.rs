//! Puts one request to one replica, and again if its answer shows how to do better.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};
use tokio::time::timeout_at;

use pointsman_base::error::ApiError;
use pointsman_context::{RequestContext, accounts::Purpose, telemetry::REQUEST_ID};
use pointsman_wire::{Complaint, Outgoing, Protocol, ReplyReader, Request, Seen, embeddings};

use super::{
    Reply, Upstream,
    attempt::{Attempt, Interruption, Prompt, ReplicaTarget},
    outcome::Outcome,
    refusal,
    reply::MAX_REPLY_SIZE,
    stream::BackendStream,
    transport::{Post, Response, TransportError},
};

/// Further calls to one replica, each without something that it refused.
const MAX_CONCESSIONS: usize = 4;

/// How a reply is wanted.
#[derive(Clone, Copy)]
pub struct Terms {
    pub purpose: Purpose,
    /// A reply in the client's own protocol is passed on as it is.
    pub relays: bool,
    /// A stream counts as begun only at its first output. It always does while another backend could take over.
    pub awaits_output: bool,
}

impl Terms {
    /// For a reply that the gateway reads itself.
    pub fn read_for(purpose: Purpose) -> Self {
        Self { purpose, relays: false, awaits_output: false }
    }

    /// Whether the client is told that this backend answered.
    pub(super) fn names_backend(self) -> bool {
        matches!(self.purpose, Purpose::Answer | Purpose::ToolRound)
    }
}

/// Why a backend gave no reply.
pub enum Miss {
    /// It was not called, because it could not take the request.
    Unfit(ApiError),
    Failed(ApiError),
}

enum Posted {
    Accepted(Response),
    Refused(Box<(http::HeaderMap, Complaint)>),
}

impl Upstream {
    pub(super) async fn chat(
        &self,
        target: &ReplicaTarget,
        request: &Arc<Request>,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, Miss> {
        let backend = &target.backend;
        let health = &target.health;
        let model = backend.model().map(Into::into).or_else(|| request.model()).unwrap_or_default();
        let mut concessions = health.concessions(&model);
        let mut made = 0;
        loop {
            let Outgoing { protocol, path, headers, body, dropped, negotiable, reader } =
                request.outgoing(&backend.dialect, concessions, &self.memory, terms.relays).map_err(Miss::Unfit)?;
            if terms.names_backend() {
                context.trace.answering_with(&backend.name, dropped);
            }
            if protocol != request.api().protocol() {
                context.trace.metrics.translations.with_label_values(&[request.api().name(), protocol.name()]).inc();
            }
            tracing::debug!(
                request_id = context.trace.id_text(),
                backend = &*backend.name,
                replica = target.position,
                purpose = terms.purpose.name(),
                protocol = protocol.name(),
                "{}",
                if made == 0 { "calling" } else { "calling again, without what the backend refused" }
            );
            let begin = || Attempt::new(target, terms.purpose, Prompt::Request(request.clone()), context);
            let (mut attempt, headers, complaint) =
                match self.post(begin, protocol, &path, &headers, &body).await.map_err(Miss::Failed)? {
                    (attempt, Posted::Refused(refusal)) => (attempt, refusal.0, refusal.1),
                    (attempt, Posted::Accepted(response)) => {
                        if made > 0
                            && let Some(lasting) = concessions.lasting()
                        {
                            health.concede(&model, lasting);
                        }
                        return read_reply(attempt, response, reader, request.streams(), terms)
                            .await
                            .map_err(Miss::Failed);
                    }
                };
            let status = attempt.status.unwrap_or_default();
            let is_about_request =
                matches!(status.as_u16(), 400 | 422) && Outcome::of(status.as_u16(), &complaint) == Outcome::Rejected;
            let next = concessions.after(negotiable, &complaint).filter(|_| is_about_request && made < MAX_CONCESSIONS);
            let error = refusal::refused(&mut attempt, protocol, status, &headers, complaint);
            concessions = next.ok_or(Miss::Failed(error))?;
            made += 1;
        }
    }

    pub(super) async fn embeddings(
        &self,
        target: &ReplicaTarget,
        request: &embeddings::Request,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<Bytes, ApiError> {
        let begin = || Attempt::new(target, terms.purpose, Prompt::Tokens(request.estimated_tokens()), context);
        let body = request.body(target.backend.model());
        match self.post(begin, Protocol::Chat, embeddings::PATH, &[], &[body]).await? {
            (mut attempt, Posted::Refused(refusal)) => {
                let (headers, complaint) = *refusal;
                let status = attempt.status.unwrap_or_default();
                Err(refusal::refused(&mut attempt, Protocol::Chat, status, &headers, complaint))
            }
            (mut attempt, Posted::Accepted(response)) => {
                let body = read_whole(&mut attempt, response).await?;
                attempt.reported = embeddings::usage_in(&body).ok_or_else(|| attempt.unusable("no embeddings"))?;
                attempt.close(Outcome::Ok);
                Ok(body)
            }
        }
    }

    /// A request that met a connection as it was closing goes out once more, on a new one.
    async fn post(
        &self,
        begin: impl Fn() -> Attempt,
        protocol: Protocol,
        path: &str,
        protocol_headers: &[(HeaderName, HeaderValue)],
        body: &[Bytes],
    ) -> Result<(Attempt, Posted), ApiError> {
        let mut needs_new_connection = false;
        loop {
            let mut attempt = begin();
            let backend = attempt.target.backend.clone();
            let deadline = attempt.deadline();
            let transport = self.transports.to(&backend, attempt.target.position);
            // The headers are built from nothing, so that none of the client's can reach a backend unasked.
            let mut headers = backend.key_headers(protocol);
            headers.push((REQUEST_ID, attempt.context.trace.id.clone()));
            headers.push(attempt.context.hops.header());
            headers.extend_from_slice(protocol_headers);
            attempt.span.add_to(&mut headers);
            let post = Post { protocol, path, configured: &backend.headers, headers, body, needs_new_connection };
            let failure = match timeout_at(deadline, transport.post(post, &mut attempt.progress)).await {
                Ok(Ok(response)) => return Ok(answered(attempt, response).await),
                Ok(Err(failure)) => Interruption::Transport(failure),
                Err(_) => {
                    // If something on the way dropped this connection in silence, it dropped the idle ones too.
                    transport.close_idle();
                    Interruption::Timeout
                }
            };
            needs_new_connection = matches!(failure, Interruption::Transport(TransportError::Stale(_)));
            let error = attempt.interrupted(failure);
            if !needs_new_connection {
                return Err(error);
            }
        }
    }
}

async fn answered(mut attempt: Attempt, mut response: Response) -> (Attempt, Posted) {
    attempt.status = Some(response.status);
    let is_foreign =
        |id: &String| attempt.context.trace.id != **id && !attempt.backend().secrets().iter().any(|it| id.contains(it));
    attempt.provider_request_id = response.request_id.take().filter(is_foreign);
    if StatusCode::is_success(&response.status) {
        return (attempt, Posted::Accepted(response));
    }
    let headers = response.headers.take().unwrap_or_default();
    let complaint = Box::pin(refusal::read(&mut attempt, response)).await;
    (attempt, Posted::Refused(Box::new((*headers, complaint))))
}

async fn read_whole(attempt: &mut Attempt, response: Response) -> Result<Bytes, ApiError> {
    let body = attempt.read_whole(response.body, MAX_REPLY_SIZE).await.map_err(|cause| attempt.interrupted(cause))?;
    body.ok_or_else(|| attempt.unusable(&format!("more than {} MiB", MAX_REPLY_SIZE >> 20)))
}

async fn read_reply(
    mut attempt: Attempt,
    response: Response,
    mut reader: ReplyReader,
    streams: bool,
    terms: Terms,
) -> Result<Reply, ApiError> {
    if streams && !response.is_whole {
        attempt.context.trace.stream_began();
        return Box::pin(BackendStream::reply(response.body, attempt, reader, terms.awaits_output)).await;
    }
    if streams {
        reader.came_whole();
    }
    let body = read_whole(&mut attempt, response).await?;
    let seen = reader.whole(&body);
    attempt.reported = reader.usage();
    attempt.estimated_output = reader.estimated_output();
    match seen {
        Seen::End => reader.finish(attempt.close(Outcome::Ok)),
        Seen::Error => return Err(refusal::within_success(&mut attempt, reader.protocol(), &body)),
        Seen::Failed(reason) => return Err(attempt.gave_up(reason)),
        _ => return Err(attempt.unusable("something other than a chat completion. Check its `url` and its `api`")),
    }
    Ok(match reader.decodes() {
        true => Reply::Complete(Box::new(std::iter::from_fn(|| reader.next_delta()).collect())),
        false => Reply::Relayed(body),
    })
}
