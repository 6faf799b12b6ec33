//! A conversation, in any protocol: how it is parsed, and the phase that decides where it goes.

use std::time::Instant;

use bytes::Bytes;

use pointsman_base::error::ApiError;
use pointsman_config::Config;
use pointsman_context::{Record, Routed, accounts::Baseline};
use pointsman_routing::{Decision, Target, has_history, shortened};
use pointsman_similarity::rounded;
use pointsman_wire::{ClientApi, ReplyWriter, Request};

use super::{Allowance, Engine, Origin};
use crate::learning::MAX_TEXT_BYTES;
use crate::{
    answer::Preview,
    gateway::Snapshot,
    responses::{Asked, Past},
    spending::{Demand, Likely},
};

pub struct Conversation {
    /// With the history that it referred to.
    pub request: Request,
    /// Writes the reply as the client asked for it.
    pub writer: Box<dyn ReplyWriter>,
    /// Set if its response is to be stored.
    pub(super) asked: Option<Asked>,
    /// Set only where a budget applies.
    pub(super) demand: Demand,
}

impl Conversation {
    pub(super) fn parse(api: ClientApi, body: &Bytes, origin: &mut Origin) -> Result<Self, ApiError> {
        let mut request = Request::parse(api, body)?;
        origin.note_user(|| request.end_user());
        let Origin { caller, context, .. } = &*origin;
        if let Some(name) = &caller.deployment {
            request.set_model(name);
        }
        origin.note_model(&request.model().unwrap_or_default());
        tracing::debug!(
            request_id = context.trace.id_text(),
            api = api.name(),
            key = caller.key_name(),
            bytes = body.len(),
            messages = request.messages().len(),
            streams = request.streams(),
            "received"
        );
        let writer = request.reply_writer();
        let mut conversation = Self { request, writer, asked: None, demand: Demand::default() };
        if conversation.request.references().is_none() {
            conversation.complete(None, origin);
        }
        Ok(conversation)
    }

    /// For a request that has all of its history.
    pub(super) fn complete(&mut self, past: Option<Past>, Origin { caller, snapshot, .. }: &Origin) {
        let request = &mut self.request;
        if let Some(marked) = snapshot.router.with_notes_marked(request) {
            *request = marked;
        }
        if let Some(model) = snapshot.config.models.model_for(&request.model().unwrap_or_default()) {
            request.ask_backends_for(model);
        }
        request.take_headers(&caller.headers);
        request.owner = caller.owner();
        let owner = request.owner.clone();
        let asked = |input| Asked { owner: owner.unwrap_or_default(), user: caller.user.clone(), input, past };
        self.asked = request.input_to_store().map(asked);
    }
}

impl Engine {
    pub async fn decide(
        &self,
        conversation: &Conversation,
        origin: &Origin,
        record: &mut Record,
        allowance: &mut Allowance,
    ) -> Result<Decision, ApiError> {
        let Origin { caller, snapshot, context } = origin;
        let request = &conversation.request;
        let config = &snapshot.config;
        let started = Instant::now();
        context.trace.attribute(|attribution| {
            attribution.baseline = Baseline::of(request, config);
            attribution.lacks_baseline = attribution.baseline.is_none();
        });
        if config.ledger.record.is_some() {
            context.encodings.get_or_init(Default::default);
        }
        let decided = snapshot.decide(request, caller, context).await;
        // These two hold for a request that is refused as well.
        self.gateway.services.withheld.follow(request, config, &context.clearance);
        if config.server.log_text {
            let text = snapshot.gate().for_log(&request.latest_user_text(), &context.clearance);
            record.text = text.map(|text| shortened(&text, MAX_TEXT_BYTES, config));
            record.has_history = has_history(request);
        }
        let decision = decided?;
        if let Some(hold) = &mut allowance.hold {
            hold.revise(likely_cost(&conversation.demand, &decision, config));
        }
        note_decision(record, &decision, snapshot, started);
        Ok(decision)
    }

    /// The decision, with all that can be said of it without answering.
    pub async fn explain(&self, request: &Request, origin: &Origin) -> Result<Preview, ApiError> {
        let Origin { caller, snapshot, context } = origin;
        let decision = snapshot.decide(request, caller, context).await?;
        snapshot.preview(&decision, request, caller, context).await
    }
}

fn likely_cost(demand: &Demand, decision: &Decision, config: &Config) -> Likely {
    if let Target::Backends(backends) = &decision.target {
        return demand.on(backends);
    }
    let candidate = decision.choice.as_ref().map(|choice| choice.candidate);
    decision.routes().into_iter().map(|route| demand.with(config.routes[route].action_with(candidate))).sum()
}

fn note_decision(record: &mut Record, decision: &Decision, snapshot: &Snapshot, started: Instant) {
    // The judge quotes the user.
    if snapshot.config.server.log_text && record.context.clearance.may_keep_in_clear() {
        record.reasoning = decision.verdict.as_ref().map(|verdict| verdict.reasoning.clone());
        record.plan = snapshot.router.plan_of(decision).and_then(|plan| serde_json::to_string(&plan).ok());
    }
    record.decided(Routed {
        route: decision.label(&snapshot.config),
        stage: decision.stage.name(),
        confidence: rounded(decision.confidence),
        reason: decision.reason.clone(),
        cached: decision.cached,
        took: started.elapsed(),
    });
}
