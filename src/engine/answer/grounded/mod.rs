//! Answers from documents: from a few passages if they are enough, and else from whole documents.
//!
//! The method is Self-Route (Li et al. 2024, arXiv 2407.16833).

mod long_context;
mod lookups;
mod prompts;
mod refusal;
mod retrieval;

use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_config::{Gate, Grounding, Model, RouteId};
use pointsman_context::{accounts::Purpose, telemetry::Grounded};
use pointsman_knowledge::Passage;
use pointsman_upstream::DISCARDED;
use pointsman_wire::{Message, Request, Role, abridged, estimate_tokens, json_within, object_schema};

use super::{
    composer::Composer,
    job::{Job, Tools},
};
use refusal::UnlessRefused;
pub use retrieval::{Source, wordings};

impl Job {
    pub async fn answer_from_documents(
        &self,
        id: RouteId,
        usage: &Grounding,
        request: &Request,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        let route = &self.answerer.config.routes[id].name;
        let timer = self.context.trace.metrics.retrieval_duration.with_label_values(&[&**route]).start_timer();
        let passages = self.retrieve(&usage.source, wordings(request), usage.top_k).await?;
        drop(timer);
        let quoted = prompts::passages(&passages);
        let mut report = Grounded { route: route.clone(), path: "rag", tokens: 0, whole_tokens: 0 };
        let Some(model) = &usage.model else {
            self.context.trace.grounded(report);
            composer.text(&prompts::plain(&passages)).await;
            composer.cite(&passages);
            return Ok(());
        };
        let grounded = |gated: bool| {
            let mut request = request.clone();
            request.add_context(&prompts::for_passages(usage, gated, &quoted));
            request
        };
        let mut model = model;
        let mut long_context = usage.long_context.as_ref();
        if self.answerer.dispatcher.gate.has_seals()
            && let Some(guard) = self.guard_taking(id, &grounded(false)).await
        {
            let Some(own) = self.answerer.config.routes[guard].model() else {
                return Box::pin(self.run(guard, request, Tools::Withheld, composer)).await;
            };
            model = own;
            long_context = None;
        }
        let Some(long_model) = long_context else {
            report.tokens = estimate_tokens(&quoted);
            self.context.trace.grounded(report);
            self.write_with(model, grounded(false), composer).await?;
            composer.cite(&passages);
            return Ok(());
        };
        let corpus = self.answerer.source(&usage.source)?.corpus().await?;
        let room = long_context::room(usage, long_model, request);
        report.whole_tokens =
            corpus.documents.iter().map(|document| long_context::cost(document)).sum::<usize>().min(room);
        // A reply that must be JSON could not be the refusal.
        let gate = if usage.gate == Gate::Answer && request.is_formatted() { Gate::Evaluate } else { usage.gate };
        let is_worth_trying = !passages.is_empty()
            && match gate {
                Gate::Score => passages.iter().any(|passage| passage.score >= Some(usage.min_score)),
                Gate::Evaluate => {
                    report.tokens += estimate_tokens(&quoted);
                    self.evaluate(usage, model, request, &quoted).await
                }
                Gate::Answer | Gate::Off => true,
            };
        if is_worth_trying {
            report.tokens += estimate_tokens(&quoted);
            self.context.trace.grounded(report.clone());
            let is_answered = match gate {
                Gate::Answer => self.answer_unless_refused(model, grounded(true), composer).await?,
                _ => self.write_with(model, grounded(false), composer).await.map(|()| true)?,
            };
            if is_answered {
                composer.cite(&passages);
                return Ok(());
            }
        }
        let chosen = self.choose_documents(usage, &corpus, request, room).await?;
        self.context.trace.grounded(Grounded { path: "long_context", tokens: report.tokens + chosen.tokens, ..report });
        let mut request = request.clone();
        request.add_system_prompt(&prompts::for_documents(usage, &chosen.quoted));
        self.write_with(long_model, request, composer).await?;
        chosen.report(composer);
        Ok(())
    }

    /// Whether the passages are enough. If the model cannot say, the surer path is taken.
    async fn evaluate(&self, usage: &Grounding, model: &Model, request: &Request, quoted: &str) -> bool {
        let spoken = request.messages().iter().filter(|message| matches!(message.role, Role::User | Role::Assistant));
        let mut recent: Vec<String> =
            spoken.rev().take(3).map(|message| abridged(&message.text(), 2000).into()).collect();
        recent.reverse();
        let data = json!({"question": recent.pop(), "earlier_messages": recent}).to_string();
        let mut asking =
            request.with_only(vec![Message::system(&prompts::for_evaluation(usage, quoted)), Message::user(&data)]);
        asking.ask_for_json("evaluation", &object_schema(json!({"sufficient": {"type": "boolean"}})), true);
        match self
            .answerer
            .dispatcher
            .ask(&Model::plain(model.backends.clone()), asking, Purpose::Evaluation, &self.context)
            .await
        {
            Ok(reply) => json_within(&reply.text()).is_some_and(|verdict| verdict["sufficient"] == true),
            Err(error) => {
                self.context.trace.caused_by(format!("the passages could not be evaluated: {error}"));
                false
            }
        }
    }

    /// Returns false if the model declares the passages insufficient, which the client never sees.
    async fn answer_unless_refused(
        &self,
        model: &Model,
        mut request: Request,
        composer: &mut Composer,
    ) -> Result<bool, ApiError> {
        model.apply_to(&mut request);
        request.set_streaming(composer.streams());
        let (_, reply) = self.call(&model.backends, Purpose::Answer, |_| request.clone()).await?;
        let listening = async { self.listen(reply.through(UnlessRefused::default())?, Some(&mut *composer)).await };
        let said = match listening.await {
            Err(error) if error.code == DISCARDED => {
                composer.end_paragraph();
                return Ok(false);
            }
            said => said?,
        };
        composer.hand_over(&said, |call| Some(call.clone())).await;
        Ok(true)
    }
}

impl Composer {
    fn cite(&mut self, passages: &[Passage]) {
        self.add_to_list("sources", passages.iter().map(|passage| json!(passage)));
    }
}
