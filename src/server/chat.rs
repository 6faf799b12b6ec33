//! The endpoints that take a conversation, in any protocol: to answer it, to explain its decision, or to measure it.

use std::{sync::Arc, time::Instant};

use futures::FutureExt;

use super::{
    HttpRequest, Peer, Response,
    admission::{Arrival, Sender, Visit},
    body::{Content, Permits},
    delivery::{Delivery, Keeper, begun_in_time},
    respond,
};
use crate::{
    answer::Relaying,
    error::ApiError,
    gateway::{Gateway, Snapshot},
    learning::lesson_in,
    routing::{Caller, Decision, has_history, shortened},
    similarity::rounded,
    telemetry::{Record, Routed, Trace},
    wire::{ClientApi, Exchange, ReplyWriter, Request, token_count},
};

const MAX_LOGGED_TEXT: usize = 2000;

/// A conversation that is to be served.
struct Admitted {
    snapshot: Arc<Snapshot>,
    request: Request,
    caller: Caller,
    writer: Box<dyn ReplyWriter>,
}

impl Peer {
    pub(super) async fn complete(
        &self,
        gateway: &Gateway,
        api: ClientApi,
        request: HttpRequest,
        sender: Sender,
    ) -> Response {
        let name = match api {
            ClientApi::Chat => "POST /v1/chat/completions",
            ClientApi::Responses => "POST /v1/responses",
            ClientApi::Messages => "POST /v1/messages",
        };
        let mut visit = self.visit(name, api.name(), &request);
        // Boxed, here and below, because each caller would otherwise copy the whole of this future.
        let serving = Box::pin(async {
            let Visit { record, permits } = &mut visit;
            let admitting = async {
                let arrival = self.receive(gateway, request, sender, permits, &mut record.key).await?;
                record.received = Some(record.trace.started.elapsed());
                self.admit(api, arrival, &record.trace, permits).await
            };
            let admitted = admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
            self.decide_and_answer(admitted, record).await
        });
        let content = self.unless_aborted(serving).await;
        visit.respond(api, content)
    }

    /// A dry run: it answers nothing and learns nothing. Only the tokens of deciding count against the key.
    pub(super) async fn explain(
        &self,
        gateway: &Gateway,
        api: ClientApi,
        request: HttpRequest,
        sender: Sender,
    ) -> Result<Response, ApiError> {
        let (trace, mut permits) = (gateway.trace(), Permits::default());
        let admitting = async {
            let arrival = self.receive(gateway, request, sender, &mut permits, &mut None).await?;
            self.admit(api, arrival, &trace, &mut permits).await
        };
        let Admitted { snapshot, request, caller, .. } =
            admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
        let decision = snapshot.decide(&request, &caller, &trace).await?;
        Ok(respond::json(&snapshot.preview(&decision, &request, &caller, &trace).await?))
    }

    /// The gateway's own estimate. No backend is asked, so the text goes nowhere.
    pub(super) async fn count_tokens(&self, gateway: &Gateway, request: HttpRequest) -> Result<Response, ApiError> {
        let (mut permits, mut key_name) = (Permits::default(), None);
        let arrival = self.receive(gateway, request, Sender::Client, &mut permits, &mut key_name).await;
        let request =
            Request::parse(ClientApi::Messages, &arrival.inspect_err(|error| self.server.count_refusal(error))?.body)?;
        Ok(respond::written(token_count(request.estimated_tokens())))
    }

    async fn admit(
        &self,
        api: ClientApi,
        arrival: Arrival,
        trace: &Arc<Trace>,
        permits: &mut Permits,
    ) -> Result<Admitted, ApiError> {
        let Arrival { snapshot, body, caller } = arrival;
        let mut request = Request::parse(api, &body)?;
        let writer = request.reply_writer();
        if let Some(references) = request.references() {
            let responses = self.server.responses.wait().await;
            request = Box::pin(responses.expand(&request, references, caller.key_name(), &snapshot.config)).await?;
        }
        request = snapshot.router.with_notes_marked(&request).unwrap_or(request);
        request.take_headers(&caller.headers);
        if let Some(key) = &caller.key {
            request.owner = Some(key.name.clone());
            let reserving =
                self.server.limiter.admit(&snapshot.config.server, key, || request.estimated_tokens(), trace);
            permits.reservation = Box::pin(reserving).await?;
        }
        self.server.learner.get().inspect(|learner| learner.note_traffic());
        Ok(Admitted { snapshot, request, caller, writer })
    }

    async fn decide_and_answer(&self, admitted: Admitted, record: &mut Record) -> Result<Content, ApiError> {
        let (Admitted { snapshot, request, caller, writer }, started) = (admitted, Instant::now());
        if snapshot.config.server.log_text {
            record.text = Some(shortened(&request.latest_user_text(), MAX_LOGGED_TEXT, &snapshot.config));
            record.has_history = has_history(&request);
        }
        let mut decision = snapshot.decide(&request, &caller, &record.trace).await?;
        if let Some((lesson, learner)) =
            lesson_in(&decision, &request, &caller, &snapshot.config).zip(self.server.learner.get())
        {
            learner.offer(lesson);
        }
        note_decision(record, &mut decision, &snapshot, started);
        let (answerer, trace, streams) = (snapshot.answerer.clone(), record.trace.clone(), request.streams());
        // A slow backend must not keep an old scorer in memory.
        drop(snapshot);
        let delivery = Delivery { writer, keeper: self.keeper_for(&request), trace: trace.clone() };
        let answering =
            async move { answerer.answer(decision, request, caller, Relaying::WherePossible, &trace).await }.boxed();
        let reply = if streams { begun_in_time(answering, &record.trace).await } else { answering.await };
        Ok(delivery.content(reply?, streams, &self.server.aborted))
    }

    fn keeper_for(&self, request: &Request) -> Option<Keeper> {
        let (input, responses, owner) =
            (request.input_to_store()?, self.server.responses.get()?.clone(), request.owner.clone());
        Some(Box::new(move |response| responses.keep(owner.as_deref(), &Exchange { input, response })))
    }
}

fn note_decision(record: &mut Record, decision: &mut Decision, snapshot: &Snapshot, started: Instant) {
    if snapshot.config.server.log_text {
        record.reasoning = decision.verdict.as_ref().map(|verdict| verdict.reasoning.clone());
        record.plan = snapshot.router.plan_of(decision).and_then(|plan| serde_json::to_string(&plan).ok());
    }
    record.decided(Routed {
        route: decision.label(&snapshot.config),
        stage: decision.stage.name(),
        confidence: rounded(decision.confidence),
        reason: std::mem::take(&mut decision.reason),
        cached: decision.cached,
        took: started.elapsed(),
    });
}
