//! One call for audio, images, reranking, moderation or a legacy completion. Sound and events are passed on as they come.

use std::sync::Arc;

use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::HeaderValue;

use pointsman_base::error::ApiError;
use pointsman_context::RequestContext;
use pointsman_wire::{
    Framer, Protocol,
    relay::{Kind, Meter, Reading, Request},
};

use super::{
    Terms, Upstream,
    attempt::{Attempt, Prompt, ReplicaTarget},
    call::{Posted, read_whole},
    outcome::Outcome,
    refusal,
    reply::MAX_REPLY_SIZE,
    transport::{ReplyBody, Response},
};

/// Hours of uncompressed speech. It is never all in memory.
const MAX_STREAM_SIZE: usize = 1 << 30;

/// A backend's own reply to a request that is no conversation.
pub enum Raw {
    Json(Bytes),
    /// A transcript or subtitles.
    Text(Bytes),
    Events(Chunks),
    Sound(HeaderValue, Chunks),
}

/// An error is the last of them.
pub type Chunks = BoxStream<'static, Result<Bytes, ApiError>>;

impl Upstream {
    pub(super) async fn relay(
        &self,
        target: &ReplicaTarget,
        request: &Request,
        meter: &Meter,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<Raw, ApiError> {
        let call = request.call(target.backend.model());
        let begin =
            || Attempt::new(target, terms.purpose, Prompt::Relayed(meter.clone().into()), &request.model, context);
        let (mut attempt, response) = match self.post(begin, &call).await? {
            (attempt, Posted::Accepted(response)) => (attempt, response),
            (mut attempt, Posted::Refused(headers, complaint)) => {
                return Err(refusal::refused(&mut attempt, call.protocol, &headers, &complaint));
            }
        };
        let Response { is_whole, other_type, .. } = &response;
        if request.streams() && !is_whole && other_type.is_none() {
            return Ok(Raw::Events(Passing::begin(attempt, response.body, Some(Framer::default())).await?));
        }
        if request.kind == Kind::Speech && !is_whole {
            // A backend must not have the gateway serve a page.
            let own = other_type.clone().filter(|own| own.as_bytes().starts_with(b"audio/"));
            let content_type = own.unwrap_or(HeaderValue::from_static("application/octet-stream"));
            return Ok(Raw::Sound(content_type, Passing::begin(attempt, response.body, None).await?));
        }
        let is_json = *is_whole && other_type.is_none();
        let body = read_whole(&mut attempt, response).await?;
        if read(&mut attempt, &body)? == Reading::Foreign {
            attempt.is_refused = true;
            let service = request.kind.service().name();
            return Err(attempt.unusable(&format!("something other than {service}. Check its `url` and its `api`")));
        }
        attempt.close(Outcome::Ok);
        Ok(if is_json || !request.kind.listens() { Raw::Json(body) } else { Raw::Text(body) })
    }
}

/// An error that came with status 200 ends the call.
fn read(attempt: &mut Attempt, body: &Bytes) -> Result<Reading, ApiError> {
    let Prompt::Relayed(meter) = &mut attempt.prompt else { return Ok(Reading::Foreign) };
    match meter.read(body) {
        Reading::Error => Err(refusal::within_success(attempt, Protocol::Chat, body)),
        reading => Ok(reading),
    }
}

struct Passing {
    attempt: Attempt,
    body: ReplyBody,
    /// Set for events, which are passed on one by one.
    framer: Option<Framer>,
    received: usize,
}

impl Passing {
    /// Returns once the first chunk has come, so that until then another backend can take over.
    async fn begin(attempt: Attempt, body: ReplyBody, framer: Option<Framer>) -> Result<Chunks, ApiError> {
        let mut passing = Box::new(Self { attempt, body, framer, received: 0 });
        let Some(first) = passing.next().await? else { return Err(passing.attempt.unusable("an empty body")) };
        passing.attempt.context.trace.output_began();
        // From here on, an error does not make the call free.
        passing.attempt.estimated_output = 1;
        let rest = stream::try_unfold(passing, async |mut passing| Ok(passing.next().await?.map(|it| (it, passing))));
        Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    }

    async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        loop {
            if let Some(event) = self.framer.as_mut().and_then(Framer::next_event) {
                // Comments keep no call alive.
                let Some(data) = event.data() else { continue };
                self.attempt.worked();
                if &*data == b"[DONE]" {
                    self.attempt.close(Outcome::Ok);
                } else {
                    read(&mut self.attempt, &Bytes::copy_from_slice(&data))?;
                }
                return Ok(Some(event.0));
            }
            let read = self.attempt.read(&mut self.body).await.map_err(|cause| self.attempt.interrupted(cause))?;
            let Some(bytes) = read else { return self.end() };
            self.received += bytes.len();
            let pending = self.framer.as_ref().map_or(0, Framer::pending);
            if self.received > MAX_STREAM_SIZE || pending > MAX_REPLY_SIZE {
                return Err(self.attempt.unusable("more than the gateway's limit"));
            }
            match &mut self.framer {
                Some(framer) => framer.push(bytes),
                None => {
                    self.attempt.worked();
                    return Ok(Some(bytes));
                }
            }
        }
    }

    fn end(&mut self) -> Result<Option<Bytes>, ApiError> {
        let last = self.framer.take().and_then(|mut framer| framer.finish());
        match last.as_ref().map(|event| (event.json(), event.data())) {
            Some((Some(json), _)) => _ = read(&mut self.attempt, json.bytes())?,
            Some((None, Some(data))) if &*data != b"[DONE]" => return Err(self.attempt.cut_off(Outcome::Broken)),
            _ => {}
        }
        if self.attempt.estimated_output > 0 {
            self.attempt.close(Outcome::Ok);
        }
        Ok(last.map(|event| event.0))
    }
}
