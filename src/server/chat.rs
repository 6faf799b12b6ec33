//! The endpoints that take a conversation, in any protocol: to answer it, to explain its decision, or to measure it.

use std::{sync::Arc, time::Instant};

use futures::FutureExt;

use pointsman_base::error::ApiError;
use pointsman_config::Config;
use pointsman_context::{
    gate::Gate,
    storage::Learned,
    telemetry::{Baseline, Record, Routed, Trace},
};
use pointsman_engine::{
    answer::Relaying,
    gateway::{Gateway, Snapshot},
    learning::lesson_in,
    spending::{Admission, Demand, Likely},
};
use pointsman_routing::{Caller, Decision, Target, has_history, shortened, similarity::rounded};
use pointsman_wire::{ClientApi, ReplyWriter, Request, StoredExchange, token_count};

use super::{
    Handler, HttpRequest, Response,
    admission::{Arrival, Sender, Visit},
    body::{Permits, ResponseContent},
    delivery::{Delivery, ResponseSaver, begun_in_time},
    respond,
};

const MAX_LOGGED_TEXT: usize = 2000;

/// A conversation that is to be served.
struct Admitted {
    snapshot: Arc<Snapshot>,
    request: Request,
    caller: Caller,
    writer: Box<dyn ReplyWriter>,
    /// The id by which it referred to an earlier response.
    past: Option<String>,
    /// Of a key with a budget.
    demand: Demand,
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
        let mut visit = self.visit(gateway, name, api.name(), &request);
        // Boxed, here and below, because each caller would otherwise copy the whole of this future.
        let serving = Box::pin(async {
            let Visit { record, permits } = &mut visit;
            let admitting = async {
                let arrival = self.receive(gateway, request, sender, permits, &record.trace).await?;
                record.received = Some(record.trace.started.elapsed());
                self.admit(api, arrival, &record.trace, permits, Demand::of).await
            };
            let admitted = admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
            self.decide_and_answer(gateway, admitted, record, permits).await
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
        let trace = gateway.trace();
        let mut permits = Permits::default();
        let admitting = async {
            let arrival = self.receive(gateway, request, sender, &mut permits, &trace).await?;
            self.admit(api, arrival, &trace, &mut permits, |_| Demand::default()).await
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
        demand_of: fn(&Request) -> Demand,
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
        let mut past = None;
        if let Some(references) = request.references() {
            past = references.response.as_ref().or(references.items.last()).cloned();
            let responses = self.server.responses.wait().await;
            let expanding =
                responses.expand(&request, references, caller.key_name(), &snapshot.config, &trace.clearance);
            request = Box::pin(expanding).await?;
        }
        request = snapshot.router.with_notes_marked(&request).unwrap_or(request);
        request.take_headers(&caller.headers);
        let mut demand = Demand::default();
        if let Some(key) = &caller.key {
            request.owner = Some(key.name.clone());
            let likely = || {
                demand = demand_of(&request);
                demand.on(&snapshot.config.backends)
            };
            match self.server.ledger.wait().await.budgets.admit(key, likely, trace).await? {
                Admission::Granted(hold) => permits.hold = hold,
                Admission::Diverted(route, _) => caller.diverted_to = Some(route),
            }
            let reserving =
                self.server.limiter.admit(&snapshot.config.server, key, || request.estimated_tokens(), trace);
            permits.reservation = Box::pin(reserving).await?;
        }
        self.server.learner.get().inspect(|learner| learner.note_traffic());
        Ok(Admitted { snapshot, request, caller, writer, past, demand })
    }

    async fn decide_and_answer(
        &self,
        gateway: &Gateway,
        admitted: Admitted,
        record: &mut Record,
        permits: &mut Permits,
    ) -> Result<ResponseContent, ApiError> {
        let Admitted { snapshot, request, caller, writer, past, demand } = admitted;
        let started = Instant::now();
        match &snapshot.config.ledger.baseline {
            Some(backend) => record.trace.bill(|bill| bill.baseline = Baseline::of(backend, &request)),
            None => record.trace.bill(|bill| bill.lacks_baseline = true),
        }
        if snapshot.config.ledger.record.is_some() {
            record.trace.encodings.get_or_init(Default::default);
        }
        let decided = snapshot.decide(&request, &caller, &record.trace).await;
        let clearance = &record.trace.clearance;
        gateway.services.withheld.follow(&request, &snapshot.config, clearance);
        if snapshot.config.server.log_text {
            let text = snapshot.gate().for_log(&request.latest_user_text(), clearance);
            record.text = text.map(|text| shortened(&text, MAX_LOGGED_TEXT, &snapshot.config));
            record.has_history = has_history(&request);
        }
        let mut decision = decided?;
        if let Some(hold) = &mut permits.hold {
            hold.revise(likely_cost(demand, &decision, &snapshot.config));
        }
        if let Some((lesson, learner)) =
            lesson_in(&decision, &request, &caller, &snapshot.config, clearance).zip(self.server.learner.get())
        {
            learner.offer(Learned {
                origin: Some((caller.key_name().map(String::from), record.trace.id_text().into())),
                ..lesson
            });
        }
        let observers = self.server.observe(&snapshot, (&request, &caller, &decision), permits, &record.trace);
        note_decision(record, &mut decision, &snapshot, started);
        let answerer = snapshot.answerer.clone();
        let trace = record.trace.clone();
        let streams = request.streams();
        let saver = self.saver_for(&request, past, snapshot.gate(), &trace);
        // A slow backend must not keep an old scorer in memory.
        drop(snapshot);
        let delivery = Delivery { writer, saver, trace: trace.clone() };
        let answering =
            async move { answerer.answer(decision, request, caller, Relaying::WherePossible, &trace).await }.boxed();
        let mut reply = if streams { begun_in_time(answering, &record.trace).await } else { answering.await };
        if let Some(observers) = observers {
            reply = observers.follow(reply, &self.server, &record.trace);
        }
        Ok(delivery.content(reply?, streams, &self.server.aborted))
    }

    fn saver_for(
        &self,
        request: &Request,
        past: Option<String>,
        gate: &Arc<Gate>,
        trace: &Arc<Trace>,
    ) -> Option<ResponseSaver> {
        let input = request.input_to_store()?;
        let responses = self.server.responses.get()?.clone();
        let owner = request.owner.clone();
        let gate = gate.clone();
        let trace = trace.clone();
        Some(Box::new(move |response| {
            responses.keep(owner.as_deref(), past, &StoredExchange { input, response }, &gate, &trace)
        }))
    }
}

fn likely_cost(demand: Demand, decision: &Decision, config: &Config) -> Likely {
    if let Target::Backend(backend) = &decision.target {
        return demand.on(std::slice::from_ref(backend));
    }
    let candidate = decision.choice.as_ref().map(|choice| choice.candidate);
    decision.routes().into_iter().map(|route| demand.with(config.routes[route].action_with(candidate))).sum()
}

fn note_decision(record: &mut Record, decision: &mut Decision, snapshot: &Snapshot, started: Instant) {
    // The judge quotes the user.
    if snapshot.config.server.log_text && record.trace.clearance.may_keep_in_clear() {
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
