//! `POST /v1/chat/completions` and `POST /v1/route`.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use super::{
    Peer, Request, Response, Server, access,
    body::Permits,
    headers::{describe, request_id},
    incoming, respond, stopping,
};
use crate::{
    answer::Answer,
    error::ApiError,
    gateway::{Gateway, Snapshot},
    learning::lesson_in,
    openai::{ChatRequest, abridged},
    routing::{Caller, Decision},
    similarity::rounded,
    telemetry::{Record, Routed, Span, Trace},
};

const MAX_LOGGED_TEXT: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    Client,
    /// Already checked, and bound by no key's limits.
    Admin,
}

/// A request that is to be served, with the snapshot that it will finish on.
struct Admitted {
    snapshot: Arc<Snapshot>,
    request: ChatRequest,
    caller: Caller,
}

impl Peer {
    pub(super) async fn complete(&self, gateway: &Gateway, request: Request, asker: Asker) -> Response {
        let span = Span::serving("POST /v1/chat/completions", request.headers());
        let mut record =
            Record::start(Trace::new(request_id(request.headers()), gateway.services.metrics.clone(), span));
        let mut permits = Permits::default();
        let answer = match self.admit(gateway, request, asker, &record.trace, &mut permits, &mut record.key).await {
            Ok(admitted) => decide_and_answer(&self.server, admitted, &mut record).await,
            Err(error) => {
                self.server.count_refusal(&error);
                Err(error)
            }
        };
        let mut response = answer.map(respond::answer).unwrap_or_else(|error| {
            record.trace.failed(&error);
            respond::error(&error)
        });
        describe(&record, response.headers_mut());
        let body = response.body_mut();
        (body.record, body.permits) = (Some(record), permits);
        response
    }

    pub(super) async fn explain(
        &self,
        gateway: &Gateway,
        request: Request,
        asker: Asker,
    ) -> Result<Response, ApiError> {
        let (trace, mut permits) = (gateway.trace(), Permits::default());
        let admitted = self.admit(gateway, request, asker, &trace, &mut permits, &mut None).await;
        let admitted = admitted.inspect_err(|error| self.server.count_refusal(error))?;
        let decision = decide(&self.server, &admitted, &trace).await;
        // Only a judge's tokens count against the key.
        trace.succeeded();
        Ok(respond::json(&admitted.snapshot.preview(&decision?, &admitted.request, &admitted.caller, &trace).await?))
    }

    /// The cheap checks come first, so that a stranger's body is never kept.
    async fn admit(
        &self,
        gateway: &Gateway,
        request: Request,
        asker: Asker,
        trace: &Arc<Trace>,
        permits: &mut Permits,
        key_name: &mut Option<Arc<str>>,
    ) -> Result<Admitted, ApiError> {
        let (server, snapshot, (head, body)) = (&*self.server, gateway.snapshot(), request.into_parts());
        let (config, full) = (&snapshot.config.server, || ApiError::overloaded("requests in flight"));
        let key = match asker {
            _ if server.is_closed.load(Ordering::Relaxed) => Err(stopping()),
            _ if server.requests.used() >= config.limits.requests => Err(full()),
            Asker::Client => access::client(config, &head, server.is_local),
            Asker::Admin => Ok(None),
        };
        let key = match key {
            Ok(key) => key,
            Err(error) => {
                incoming::discard(&head.headers, body);
                return Err(error);
            }
        };
        *key_name = key.as_ref().map(|key| key.name.clone());
        let body = incoming::read(&head.headers, body, config, &server.buffered).await?;
        // Taken only now, so that slow senders hold no place.
        permits.request = Some(server.requests.take(1, config.limits.requests).ok_or_else(full)?);
        permits.connection = self.connection.answering.take(1, usize::MAX);
        let request = ChatRequest::parse(&body)?;
        if let Some(key) = &key {
            permits.advance = Box::pin(server.limiter.admit(config, key, &request, trace)).await?;
        }
        Ok(Admitted {
            snapshot,
            request,
            caller: Caller { headers: head.headers, key, is_admin: asker == Asker::Admin },
        })
    }
}

async fn decide(server: &Server, admitted: &Admitted, trace: &Arc<Trace>) -> Result<Decision, ApiError> {
    let Admitted { snapshot, request, caller } = admitted;
    let decision = snapshot.decide(request, caller, trace).await?;
    if let Some((lesson, learner)) = lesson_in(&decision, request, caller, &snapshot.config).zip(server.learner.get()) {
        learner.overhear(lesson);
    }
    Ok(decision)
}

async fn decide_and_answer(server: &Server, admitted: Admitted, record: &mut Record) -> Result<Answer, ApiError> {
    let started = Instant::now();
    if admitted.snapshot.config.server.log_text {
        record.text = Some(abridged(&admitted.request.latest_user_text(), MAX_LOGGED_TEXT).into());
    }
    let mut decision = decide(server, &admitted, &record.trace).await?;
    let Admitted { snapshot, request, caller } = admitted;
    let config = &snapshot.config;
    if config.server.log_text {
        record.reasoning = decision.verdict.as_ref().map(|verdict| verdict.reasoning.clone());
        record.plan = snapshot.router.plan_of(&decision).and_then(|plan| serde_json::to_string(&plan).ok());
    }
    record.decided(Routed {
        route: decision.label(config),
        stage: decision.stage.name(),
        confidence: rounded(decision.confidence),
        reason: std::mem::take(&mut decision.reason),
        cached: decision.cached,
        took: started.elapsed(),
    });
    let answerer = snapshot.answerer.clone();
    // A slow backend must not keep an old scorer in memory.
    drop(snapshot);
    answerer.answer(decision, request, caller, &record.trace).await
}
