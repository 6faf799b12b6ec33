//! The endpoints that take a conversation, in any protocol: to answer it, to explain its decision, or to measure it.

use std::{sync::Arc, time::Instant};

use futures::FutureExt;

use super::{
    Handler, HttpRequest, Response,
    admission::{Arrival, Sender, Visit},
    body::{Permits, ResponseContent},
    delivery::{Delivery, ResponseSaver, begun_in_time},
    respond,
};
use crate::{
    answer::Relaying,
    error::ApiError,
    gateway::{Gateway, Snapshot},
    learning::lesson_in,
    routing::{Caller, Decision, has_history, shortened},
    similarity::rounded,
    store::Learned,
    telemetry::{Baseline, Record, Routed, Trace},
    wire::{ClientApi, ReplyWriter, Request, StoredExchange, token_count},
};

const MAX_LOGGED_TEXT: usize = 2000;

/// A conversation that is to be served.
struct Admitted {
    snapshot: Arc<Snapshot>,
    request: Request,
    caller: Caller,
    writer: Box<dyn ReplyWriter>,
}

impl Handler {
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
                let arrival = self.receive(gateway, request, sender, permits, &record.trace).await?;
                record.received = Some(record.trace.started.elapsed());
                self.admit(api, arrival, &record.trace, permits).await
            };
            let admitted = admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
            self.decide_and_answer(admitted, record, permits).await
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
            let arrival = self.receive(gateway, request, sender, &mut permits, &trace).await?;
            self.admit(api, arrival, &trace, &mut permits).await
        };
        let Admitted { snapshot, request, caller, .. } =
            admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
        let decision = snapshot.decide(&request, &caller, &trace).await?;
        Ok(respond::json(&snapshot.preview(&decision, &request, &caller, &trace).await?))
    }

    /// The gateway's own estimate. No backend is asked, so the text goes nowhere.
    pub(super) async fn count_tokens(&self, gateway: &Gateway, request: HttpRequest) -> Result<Response, ApiError> {
        let arrival = self.receive(gateway, request, Sender::Client, &mut Permits::default(), &gateway.trace()).await;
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
        let Arrival { snapshot, body, mut caller } = arrival;
        let mut request = Request::parse(api, &body)?;
        tracing::debug!(
            request_id = trace.id_text(),
            api = api.name(),
            key = caller.key_name(),
            bytes = body.len(),
            messages = request.messages().len(),
            streams = request.streams(),
            "received"
        );
        let writer = request.reply_writer();
        if let Some(references) = request.references() {
            let responses = self.server.responses.wait().await;
            request = Box::pin(responses.expand(&request, references, caller.key_name(), &snapshot.config)).await?;
        }
        request = snapshot.router.with_notes_marked(&request).unwrap_or(request);
        request.take_headers(&caller.headers);
        if let Some(key) = &caller.key {
            request.owner = Some(key.name.clone());
            caller.diverted_to = self.server.ledger.wait().await.budgets.admit(key).await?;
            let reserving =
                self.server.limiter.admit(&snapshot.config.server, key, || request.estimated_tokens(), trace);
            permits.reservation = Box::pin(reserving).await?;
        }
        self.server.learner.get().inspect(|learner| learner.note_traffic());
        Ok(Admitted { snapshot, request, caller, writer })
    }

    async fn decide_and_answer(
        &self,
        admitted: Admitted,
        record: &mut Record,
        permits: &mut Permits,
    ) -> Result<ResponseContent, ApiError> {
        let (Admitted { snapshot, request, caller, writer }, started) = (admitted, Instant::now());
        if snapshot.config.server.log_text {
            record.text = Some(shortened(&request.latest_user_text(), MAX_LOGGED_TEXT, &snapshot.config));
            record.has_history = has_history(&request);
        }
        if let Some(backend) = &snapshot.config.ledger.baseline {
            record.trace.bill(|bill| bill.baseline = Baseline::of(backend, &request));
        }
        if snapshot.config.ledger.record.is_some() {
            record.trace.encodings.get_or_init(Default::default);
        }
        let mut decision = snapshot.decide(&request, &caller, &record.trace).await?;
        if let Some((lesson, learner)) =
            lesson_in(&decision, &request, &caller, &snapshot.config).zip(self.server.learner.get())
        {
            learner.offer(Learned {
                origin: Some((caller.key_name().map(String::from), record.trace.id_text().into())),
                ..lesson
            });
        }
        let observers = self.server.observe(&snapshot, (&request, &caller, &decision), permits, &record.trace);
        note_decision(record, &mut decision, &snapshot, started);
        let (answerer, trace, streams) = (snapshot.answerer.clone(), record.trace.clone(), request.streams());
        // A slow backend must not keep an old scorer in memory.
        drop(snapshot);
        let delivery = Delivery { writer, saver: self.saver_for(&request, &trace), trace: trace.clone() };
        let answering =
            async move { answerer.answer(decision, request, caller, Relaying::WherePossible, &trace).await }.boxed();
        let mut reply = if streams { begun_in_time(answering, &record.trace).await } else { answering.await };
        if let Some(observers) = observers {
            reply = observers.follow(reply, &self.server, &record.trace);
        }
        Ok(delivery.content(reply?, streams, &self.server.aborted))
    }

    fn saver_for(&self, request: &Request, trace: &Trace) -> Option<ResponseSaver> {
        let (input, responses, owner) =
            (request.input_to_store()?, self.server.responses.get()?.clone(), request.owner.clone());
        let id = trace.id_text().to_string();
        Some(Box::new(move |response| responses.keep(owner.as_deref(), &id, &StoredExchange { input, response })))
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
