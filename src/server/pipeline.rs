//! The one pipeline. Every endpoint that takes a client's body goes through these phases, and `run` names them all.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, StatusCode, request::Parts};
use hyper::body::Incoming;
use tokio::time::Instant;

use pointsman_base::error::ApiError;
use pointsman_config::{ApiKey, Config};
use pointsman_context::{
    Hops, Record, RequestContext,
    telemetry::{Span, Trace},
};
use pointsman_engine::{
    gateway::{Gateway, Snapshot},
    pipeline::{Decided, Engine, Operation, Origin, Task, user_in_headers},
};
use pointsman_routing::Caller;
use pointsman_wire::{ClientApi, Json, Request, token_count};

use super::{
    Handler, HttpRequest, Response, access,
    body::{Permits, ResponseContent},
    cut_short,
    delivery::Delivery,
    endpoint,
    headers::{describe, request_id},
    incoming, relayed, respond, stopping,
};

/// A decision that still waits for the encoder after this long is refused. Its work is kept, so a retry gets further.
const ENCODER_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Client,
    /// Already checked, and bound by no key's limits.
    Admin,
}

/// What a request holds from its headers to the end of its reply. Dropping the record settles it.
pub struct OpenRequest {
    record: Record,
    permits: Permits,
}

impl Handler {
    /// An error is returned only for a request that has no record of its own to log it.
    pub(super) async fn serve(
        &self,
        engine: &Arc<Engine>,
        operation: Operation,
        request: HttpRequest,
        sender: Sender,
    ) -> Result<Response, ApiError> {
        let mut open = self.open(&engine.gateway, operation, &request);
        // Boxed, here and below, because each caller would otherwise copy the whole of this future.
        let running = Box::pin(self.run(engine, operation, request, sender, &mut open));
        let content = self.server.aborted.run_until_cancelled(running).await.unwrap_or_else(|| Err(cut_short()));
        let api = if let Operation::Answer(api) = operation { api } else { ClientApi::Chat };
        open.respond(api, content)
    }

    async fn run(
        &self,
        engine: &Arc<Engine>,
        operation: Operation,
        request: HttpRequest,
        sender: Sender,
        OpenRequest { record, permits }: &mut OpenRequest,
    ) -> Result<ResponseContent, ApiError> {
        let admitting = async {
            let (mut origin, body) = self.receive(&engine.gateway, request, sender, record, permits).await?;
            if let Operation::Answer(_) = operation {
                record.received = Some(record.context.trace.started.elapsed());
            }
            if sender == Sender::Client {
                keep_credentials(operation, &origin);
            }
            let mut task = Engine::parse(operation, body, &mut origin)?;
            if let Task::Answer(conversation) | Task::Explain(conversation) | Task::Compact(conversation) = &mut task
                && let Some(history) = engine.find_history(conversation, &origin, &mut permits.allowance).await?
            {
                let settings = &origin.snapshot.config.server;
                permits.history = Some(incoming::room_for(history.bytes, settings, &self.server.buffered)?);
                engine.fill_in(conversation, history, &origin).await?;
            }
            engine.admit(&mut task, &mut origin, &mut permits.allowance).await?;
            Ok((task, origin))
        };
        let (task, origin) = admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
        let whole = match task {
            Task::Answer(mut conversation) => {
                let decision = engine.decide(&conversation, &origin, record, &mut permits.allowance).await?;
                let saver = engine.saver_for(&mut conversation, &origin);
                let request = conversation.request;
                let delivery = Delivery {
                    writer: conversation.writer,
                    saver,
                    streams: request.streams(),
                    context: origin.context.clone(),
                };
                let acting = engine.clone().act(Decided { request, decision, origin });
                return delivery.deliver(acting, &self.server.aborted).await;
            }
            Task::Explain(conversation) => {
                Json::of(&Box::pin(engine.explain(&conversation.request, &origin)).await?).into_bytes()
            }
            Task::Compact(conversation) => {
                let decision = Box::pin(engine.decide(&conversation, &origin, record, &mut permits.allowance)).await?;
                Decided { request: conversation.request, decision, origin }.compact().await?
            }
            Task::Relay(relay) => {
                let reply = relay.carry_out(origin, record).await?;
                return Ok(relayed::deliver(reply, record.context.clone(), &self.server.aborted));
            }
            Task::Embed(embeddings) => {
                Box::pin(engine.embed(embeddings, origin, record, &mut permits.allowance)).await?
            }
            Task::CountTokens(body) => {
                token_count(Request::parse(ClientApi::Messages, &body)?.estimated_tokens()).into_bytes()
            }
            Task::Feedback(body) => Box::pin(engine.take_feedback(body, origin)).await?.into_bytes(),
        };
        record.context.trace.succeeded();
        Ok(ResponseContent::Whole(whole))
    }

    /// Only the requests that a model answers are counted, logged and traced.
    fn open(&self, gateway: &Gateway, operation: Operation, request: &HttpRequest) -> OpenRequest {
        let listed = |span: &'static str, api: &'static str| {
            let headers = request.headers();
            // The id and the trace's state go to every backend.
            let may_leave = |text: &str| !gateway.snapshot().gate().finds_in(text);
            let span = Span::serving(span, headers, may_leave);
            span.set("http.request.method", || Some("POST"));
            span.set("url.path", || Some(request.uri().path().to_string()).filter(|path| may_leave(path)));
            span.set("url.scheme", || Some(if self.is_secure { "https" } else { "http" }));
            span.set("server.port", || Some(i64::from(self.server.client_port)));
            let trace = Trace::new(request_id(headers, may_leave), self.server.metrics.clone(), span);
            Record::start(RequestContext::new(trace, Hops::of(headers)), api, self.address)
        };
        let record = match operation {
            Operation::Answer(api @ ClientApi::Chat) => listed("POST /v1/chat/completions", api.name()),
            Operation::Answer(api @ ClientApi::Responses) => listed("POST /v1/responses", api.name()),
            Operation::Answer(api @ ClientApi::Messages) => listed("POST /v1/messages", api.name()),
            Operation::Embed => listed("POST /v1/embeddings", "embeddings"),
            Operation::Compact => listed("POST /v1/responses/compact", ClientApi::Responses.name()),
            Operation::Relay(kind) => listed(kind.title(), kind.service().name()),
            Operation::Explain(_) | Operation::CountTokens | Operation::Feedback => {
                Record::unlisted(gateway.internal_context(), self.address)
            }
        };
        OpenRequest { record, permits: Permits::default() }
    }

    /// The key is checked before the body is read, so that a stranger's body is never kept.
    async fn receive(
        &self,
        gateway: &Gateway,
        request: HttpRequest,
        sender: Sender,
        record: &Record,
        permits: &mut Permits,
    ) -> Result<(Origin, Bytes), ApiError> {
        let snapshot = gateway.snapshot();
        let context = record.context.clone();
        let (head, body) = request.into_parts();
        let checking = async {
            self.check_room(&snapshot.config, &context)?;
            self.authenticate(gateway, &snapshot, &head, sender).await
        };
        let (key, user) = match checking.await {
            Ok(known) => known,
            Err(error) => {
                incoming::discard(&head.headers, body);
                return Err(error);
            }
        };
        if key.as_ref().is_some_and(|key| !key.is_recorded) {
            context.clearance.withhold();
        }
        let mut caller = Caller {
            deployment: endpoint::deployment_in(head.uri.path()),
            headers: head.headers,
            key,
            user,
            is_admin: sender == Sender::Admin,
            ..Caller::default()
        };
        context.trace.attribute(|attribution| attribution.whom = caller.whom());
        let body = self.read_body(&snapshot.config, &caller.headers, body, permits).await?;
        caller.decide_by = Some(Instant::now() + ENCODER_PATIENCE);
        Ok((Origin { caller, snapshot, context }, body))
    }

    /// The client's key, if it needs one, and the user that the key or a header names. Endpoints with no body go
    /// through this phase alone.
    pub(super) async fn authenticate(
        &self,
        gateway: &Gateway,
        snapshot: &Snapshot,
        head: &Parts,
        sender: Sender,
    ) -> Result<(Option<Arc<ApiKey>>, Option<Arc<str>>), ApiError> {
        let key = match sender {
            Sender::Client => self.server.client(gateway, snapshot, head).await?,
            Sender::Admin => None,
        };
        let holder = key.as_ref().and_then(|key| key.user.clone());
        Ok((key, holder.or_else(|| user_in_headers(&head.headers, &snapshot.config.server))))
    }

    fn check_room(&self, config: &Config, context: &RequestContext) -> Result<(), ApiError> {
        if self.server.is_closed.load(Ordering::Relaxed) {
            Err(stopping())
        } else if context.hops.is_loop() {
            Err(loop_detected())
        } else if self.server.requests.used() >= config.server.limits.requests {
            Err(too_many_requests())
        } else {
            Ok(())
        }
    }

    async fn read_body(
        &self,
        config: &Config,
        headers: &HeaderMap,
        body: Incoming,
        permits: &mut Permits,
    ) -> Result<Bytes, ApiError> {
        let body = incoming::read(headers, body, &config.server, &self.server.buffered).await?;
        // Taken only now, so that slow senders hold no place.
        permits.request =
            Some(self.server.requests.take(1, config.server.limits.requests).ok_or_else(too_many_requests)?);
        permits.connection = self.connection.answering.take(1, usize::MAX);
        Ok(body)
    }
}

impl OpenRequest {
    /// Errors take the shape of `api`.
    fn respond(self, api: ClientApi, content: Result<ResponseContent, ApiError>) -> Result<Response, ApiError> {
        if !self.record.is_listed() {
            return content.map(respond::content);
        }
        let mut response = content.map(respond::content).unwrap_or_else(|error| {
            self.record.context.trace.failed(&error);
            respond::error(api, &error)
        });
        describe(&self.record, api, response.headers_mut());
        response.body_mut().open = Some(self);
        Ok(response)
    }
}

fn keep_credentials(operation: Operation, Origin { caller, snapshot, context }: &Origin) {
    let api = match operation {
        Operation::Answer(api) => Some(api),
        Operation::Compact => Some(ClientApi::Responses),
        Operation::Embed | Operation::Relay(_) => None,
        Operation::Explain(_) | Operation::CountTokens | Operation::Feedback => return,
    };
    let config = &snapshot.config;
    if config.backends.iter().any(|backend| backend.takes_client_credentials())
        && let Some(credentials) = access::own_credentials(&config.server, api, &caller.headers)
    {
        context.credentials.get_or_init(|| credentials);
    }
}

fn too_many_requests() -> ApiError {
    ApiError::overloaded("requests in flight")
}

fn loop_detected() -> ApiError {
    let message =
        "The request has come back to a gateway that sent it on. A backend's `url` leads to the gateway itself.";
    ApiError::new(StatusCode::LOOP_DETECTED, "loop_detected", message).without_retry()
}
