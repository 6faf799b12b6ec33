//! Puts one request to one replica, and again if its answer shows how to do better.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use tokio::time::timeout_at;

use pointsman_base::error::ApiError;
use pointsman_clouds::Unframer;
use pointsman_context::{RequestContext, accounts::Purpose, telemetry::REQUEST_ID};
use pointsman_wire::{Blame, Call, Complaint, Concessions, Outgoing, Protocol, ReplyReader, Request, Seen, embeddings};

use super::{
    Reply, Upstream,
    attempt::{Attempt, Interruption, Prompt, ReplicaTarget},
    credentials,
    outcome::Outcome,
    refusal,
    reply::MAX_REPLY_SIZE,
    stream::BackendStream,
    transport::{Post, Response, TransportError},
};

/// Further calls to one replica, each without something that it refused.
const MAX_CONCESSIONS: usize = 6;

/// How a reply is wanted.
#[derive(Clone, Copy)]
pub struct Terms {
    pub purpose: Purpose,
    /// A reply in the client's own protocol is passed on as it is.
    pub relays: bool,
    /// A stream counts as begun only at its first output. It always does while another call could follow.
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
    /// It cannot take this request, which says nothing against it.
    Unfit(ApiError),
    Failed(ApiError),
}

pub(super) enum Posted {
    Accepted(Response),
    Refused(Box<HeaderMap>, Box<Complaint>),
}

impl Posted {
    fn is_wrong_key(&self) -> bool {
        matches!(self, Self::Refused(_, complaint) if complaint.blame == Blame::WrongKey)
    }
}

/// What the client would be told of a call that failed, and the backend's own words if it had any.
type Setback = (ApiError, Option<Box<Complaint>>);

impl Upstream {
    pub(super) async fn chat(
        &self,
        target: &ReplicaTarget,
        request: &Arc<Request>,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, Miss> {
        let backend = &target.backend;
        let model = request.model_at(backend.model());
        let write = |concessions| request.outgoing(&backend.dialect, concessions, &self.memory, terms.relays);
        let mut concessions = target.health.concessions(&model);
        let mut outgoing = write(concessions).map_err(Miss::Unfit)?;
        let mut made = 0;
        loop {
            let Outgoing { call, dropped, negotiable, reader } = outgoing;
            if terms.names_backend() {
                context.trace.answering_with(&backend.name, dropped);
            }
            note_call(target, request, call.protocol, terms.purpose, made, context);
            let begin = || Attempt::new(target, terms.purpose, Prompt::Request(request.clone()), &model, context);
            let answered = match self.post(begin, &call).await.map_err(Miss::Failed)? {
                (attempt, Posted::Accepted(response)) => {
                    read_reply(attempt, response, reader, request.streams(), terms).await.map_err(after_success)
                }
                (mut attempt, Posted::Refused(headers, complaint)) => {
                    Err((refusal::refused(&mut attempt, call.protocol, &headers, &complaint), Some(complaint)))
                }
            };
            let (error, complaint) = match answered {
                Err(setback) => setback,
                Ok(reply) => {
                    if let Some(lasting) = concessions.lasting().filter(|_| made > 0) {
                        target.health.concede(&model, lasting);
                    }
                    return Ok(reply);
                }
            };
            let complaint = complaint.filter(|_| made < MAX_CONCESSIONS);
            let steps = complaint.map(|it| concessions.after(negotiable, &it, request.estimated_tokens() as u64));
            (concessions, outgoing) = first_that_differs(steps.unwrap_or_default(), &call, write, error)?;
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
        let model = request.model();
        let begin = || Attempt::new(target, terms.purpose, Prompt::Tokens(request.estimated_tokens()), &model, context);
        let body = vec![request.body(target.backend.model())];
        let call = Call { protocol: Protocol::Chat, path: embeddings::PATH.into(), headers: Vec::new(), body };
        match self.post(begin, &call).await? {
            (mut attempt, Posted::Refused(headers, complaint)) => {
                Err(refusal::refused(&mut attempt, call.protocol, &headers, &complaint))
            }
            (mut attempt, Posted::Accepted(response)) => {
                let body = read_whole(&mut attempt, response).await?;
                attempt.reported = embeddings::usage_in(&body).ok_or_else(|| attempt.unusable("no embeddings"))?;
                attempt.close(Outcome::Ok);
                Ok(body)
            }
        }
    }

    /// A request goes out once more if it met a connection as that was closing, or if a cloud's token was refused.
    pub(super) async fn post(&self, begin: impl Fn() -> Attempt, call: &Call) -> Result<(Attempt, Posted), ApiError> {
        let mut needs_new_connection = false;
        let mut has_signed_in_again = false;
        loop {
            let mut attempt = begin();
            let backend = attempt.target.backend.clone();
            let deadline = attempt.deadline();
            let transport = self.transports.to(&backend, attempt.target.position);
            // The headers are built from nothing, so that none of the client's can reach a backend unasked.
            let mut headers = credentials::headers(&mut attempt, call, &transport, &self.logins).await?;
            headers.push((REQUEST_ID, attempt.context.trace.id.clone()));
            headers.push(attempt.context.hops.header());
            attempt.span.add_to(&mut headers);
            let post = Post { call, configured: &backend.headers, headers, needs_new_connection };
            let Ok(sent) = timeout_at(deadline, transport.post(post, &mut attempt.progress)).await else {
                // If something on the way dropped this connection in silence, it dropped the idle ones too.
                transport.close_idle();
                return Err(attempt.interrupted(Interruption::Timeout));
            };
            let response = match sent {
                Ok(response) => response,
                Err(stale @ TransportError::Stale(_)) => {
                    attempt.interrupted(Interruption::Transport(stale));
                    needs_new_connection = true;
                    continue;
                }
                Err(failure) => return Err(attempt.interrupted(Interruption::Transport(failure))),
            };
            let posted = self.answered(&mut attempt, call, response).await;
            match &attempt.sign_in {
                Some((login, _)) if posted.is_wrong_key() && !has_signed_in_again => self.logins.replace(login),
                _ => return Ok((attempt, posted)),
            }
            has_signed_in_again = true;
            attempt.close(Outcome::Expired);
        }
    }

    async fn answered(&self, attempt: &mut Attempt, call: &Call, mut response: Response) -> Posted {
        attempt.status = Some(response.status);
        let is_foreign =
            |id: &String| attempt.context.trace.id != **id && !attempt.secrets().iter().any(|it| id.contains(it));
        attempt.provider_request_id = response.request_id.take().filter(is_foreign);
        let is_accepted = response.status.is_success();
        if is_accepted && !response.is_whole && attempt.backend().dialect.platform.frames(call.protocol) {
            let mut unframer = Unframer::default();
            response.body =
                response.body.through(move |bytes| unframer.push(&bytes).map_err(|it| TransportError::Midway(it.0)));
        }
        if let Some(tap) = &self.tap {
            tap.listen(attempt, call, &mut response);
        }
        if is_accepted {
            return Posted::Accepted(response);
        }
        let headers = response.headers.take().unwrap_or_default();
        let complaint = Box::pin(refusal::read(attempt, response)).await;
        Posted::Refused(headers, complaint.into())
    }
}

fn note_call(
    target: &ReplicaTarget,
    request: &Request,
    protocol: Protocol,
    purpose: Purpose,
    concessions_made: usize,
    context: &RequestContext,
) {
    if protocol != request.api().protocol() {
        context.trace.metrics.translations.with_label_values(&[request.api().name(), protocol.name()]).inc();
    }
    tracing::debug!(
        request_id = context.trace.id_text(),
        backend = &*target.backend.name,
        replica = target.position,
        purpose = purpose.name(),
        protocol = protocol.name(),
        "{}",
        if concessions_made == 0 { "calling" } else { "calling again, without what the backend refused" }
    );
}

/// An error that came with status 200 teaches as much as a refusal does.
fn after_success(error: ApiError) -> Setback {
    let complaint = error.relayed.as_ref().map(|relayed| Complaint::behind(relayed, error.status.as_u16()).into());
    (error, complaint)
}

/// The first of the steps that changes what is sent. If one makes the request unfit, another backend may take it.
fn first_that_differs(
    steps: Vec<Concessions>,
    refused: &Call,
    write: impl Fn(Concessions) -> Result<Outgoing, ApiError>,
    refusal: ApiError,
) -> Result<(Concessions, Outgoing), Miss> {
    for step in steps {
        match write(step) {
            Ok(outgoing) if outgoing.call == *refused => {}
            Ok(outgoing) => return Ok((step, outgoing)),
            Err(_) => return Err(Miss::Unfit(refusal)),
        }
    }
    Err(Miss::Failed(refusal))
}

pub(super) async fn read_whole(attempt: &mut Attempt, response: Response) -> Result<Bytes, ApiError> {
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
