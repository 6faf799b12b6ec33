//! The tool loop: the model chooses calls, the gateway checks and runs them, and the model answers.

mod dialect;

use std::sync::{Arc, atomic::Ordering};

use futures::future::join_all;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_config::{Model, RouteId, ToolCalling, ToolMode, ToolUse};
use pointsman_context::accounts::Purpose;
use pointsman_tools::{Arguments, Failure, Function, Offer};
use pointsman_wire::{Completion, Output, Request, Role, ToolCall, Turn};

use super::{
    composer::Composer,
    job::{Job, Tools, tool_error},
};
use dialect::OfferedTools;

const MAX_CALLS_IN_ROUND: usize = 16;

type Checked = Result<(Arc<Function>, Arguments), String>;

impl Job {
    pub async fn use_tools(
        &self,
        id: RouteId,
        usage: &ToolUse,
        request: &Request,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        let offer =
            self.answerer.catalog(id)?.offer(usage, request, self.answerer.embedder.as_deref(), &self.context).await?;
        let menu = OfferedTools::new(&offer, request);
        let mut conversation = request.clone();
        let mut rounds = 0;
        let mut may_repair = true;
        while rounds < usage.max_rounds {
            let may_answer = rounds == 0 || usage.writer.is_none();
            // In the other modes, words before a call would end up in front of the output.
            let is_live = may_answer && composer.streams() && usage.mode != ToolMode::Result;
            let Some(turn) =
                self.choose(usage, &menu, &conversation, rounds == 0, is_live.then_some(&mut *composer)).await?
            else {
                break;
            };
            let (own_calls, calls): (Vec<&ToolCall>, Vec<_>) =
                turn.calls().partition(|call| menu.is_clients(&call.name));
            let has_calls = !own_calls.is_empty() || !calls.is_empty();
            if !has_calls && !may_answer {
                break;
            }
            // Any calls of the gateway's beside the client's are not run: their results could not be kept.
            if !has_calls || (!own_calls.is_empty() && usage.mode != ToolMode::Calls) {
                conclude(&turn, is_live, composer).await;
                composer.hand_over(&turn, |call| own_calls.contains(&call).then(|| call.clone())).await;
                return Ok(());
            }
            composer.end_paragraph();
            let checked: Vec<Checked> =
                calls.iter().enumerate().map(|(position, call)| self.check(&offer, position, call)).collect();
            if checked.iter().take(MAX_CALLS_IN_ROUND).any(Result::is_err) && std::mem::take(&mut may_repair) {
                let notes = checked.iter().map(|checked| match checked {
                    Ok(_) => "Not run, because another call was invalid. Make this call again with the others.".into(),
                    Err(problem) => format!("Error: {problem}. Correct the call and make it again."),
                });
                record(&mut conversation, &turn, &calls, notes.collect());
                continue;
            }
            if usage.mode == ToolMode::Calls {
                let handed = calls.iter().zip(checked).map(|(call, checked)| self.for_client(call, checked));
                let handed: Vec<ToolCall> = handed.collect::<Result<_, _>>()?;
                conclude(&turn, is_live, composer).await;
                let as_handed =
                    |call: &ToolCall| Some(handed.iter().find(|it| it.id == call.id).unwrap_or(call).clone());
                composer.hand_over(&turn, as_handed).await;
                return Ok(());
            }
            let results = join_all(checked.into_iter().map(|checked| self.execute(checked))).await;
            if usage.mode == ToolMode::Result {
                return write_results(results, composer).await;
            }
            record(
                &mut conversation,
                &turn,
                &calls,
                results.into_iter().map(|result| result.unwrap_or_else(|(told, _)| told)).collect(),
            );
            rounds += 1;
            if let Some(guard) = self.guard_taking(id, &conversation).await {
                return match self.answerer.config.routes[guard].model() {
                    Some(model) => self.write_from_results(model, conversation, composer).await,
                    None => Box::pin(self.run(guard, request, Tools::Withheld, composer)).await,
                };
            }
        }
        self.write_from_results(usage.writer.as_ref().unwrap_or(&usage.model), conversation, composer).await
    }

    async fn write_from_results(
        &self,
        model: &Model,
        mut conversation: Request,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        model.apply_to(&mut conversation);
        conversation.set_streaming(composer.streams());
        let (_, reply) = self
            .call(&model.backends, Purpose::Answer, |backend| dialect::writing(&conversation, backend.tool_calling))
            .await?;
        let turn = self.listen(reply, Some(composer)).await?;
        if turn.text().is_empty() && turn.calls().next().is_some() {
            return Err(ApiError::bad_gateway(
                "tool_rounds_exceeded",
                "The model kept calling tools, and wrote no answer.",
            ));
        }
        Ok(())
    }

    /// `None` if the model wants no tool and has yet to write its answer.
    async fn choose(
        &self,
        usage: &ToolUse,
        menu: &OfferedTools,
        conversation: &Request,
        is_first: bool,
        live: Option<&mut Composer>,
    ) -> Result<Option<Completion>, ApiError> {
        let mut request = conversation.clone();
        request.set_streaming(live.is_some());
        menu.prepare(&mut request, &usage.model, is_first);
        let (backend, reply) = self
            .call(&usage.model.backends, Purpose::ToolRound, |backend| menu.choosing(&request, backend.tool_calling))
            .await?;
        match backend.tool_calling {
            ToolCalling::Native => self.listen(reply, live).await.map(Some),
            ToolCalling::Json => Ok(dialect::calls_in_json(&self.listen(reply, None).await?)),
        }
    }

    fn check(&self, offer: &Offer, position: usize, call: &ToolCall) -> Checked {
        if position >= MAX_CALLS_IN_ROUND {
            return Err(format!("only {MAX_CALLS_IN_ROUND} calls can be made at once"));
        }
        let function = offer.function(&call.name).ok_or("there is no tool of that name")?;
        let arguments = function.checked(&call.arguments).inspect_err(|_| {
            let failure = Failure::new("invalid", "the model's arguments did not fit its schema");
            function.account_for(Some(&failure), self.context.trace.started.elapsed(), &self.context);
        });
        Ok((function.clone(), arguments.map_err(|problem| format!("the arguments are not valid: {problem}"))?))
    }

    fn for_client(&self, call: &ToolCall, checked: Checked) -> Result<ToolCall, ApiError> {
        let (function, arguments) = checked.map_err(|_| invalid_call())?;
        let arguments =
            function.bound(arguments, self.invocation()).map_err(|failure| tool_error(&function, &failure))?;
        let mut call = call.clone();
        call.name = function.name.clone();
        call.arguments = json!(arguments).to_string();
        Ok(call)
    }

    /// A failure comes as the model is told of it, and as the client would be.
    async fn execute(&self, checked: Checked) -> Result<String, (String, ApiError)> {
        let (function, arguments) = checked.map_err(|problem| (format!("Error: {problem}."), invalid_call()))?;
        self.tool_started.store(true, Ordering::Relaxed);
        function
            .call(arguments, self.invocation())
            .await
            .map_err(|failure| (failure.for_model(), tool_error(&function, &failure)))
    }
}

async fn conclude(said: &Completion, was_live: bool, composer: &mut Composer) {
    for delta in said.deltas().filter(|_| !was_live) {
        composer.pass(delta).await;
    }
}

async fn write_results(
    results: Vec<Result<String, (String, ApiError)>>,
    composer: &mut Composer,
) -> Result<(), ApiError> {
    if let Some(Err((_, error))) = results.first().filter(|_| results.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    for result in results {
        composer.text(&result.unwrap_or_else(|(_, error)| error.message)).await;
        composer.end_paragraph();
    }
    Ok(())
}

/// Adds a round to the conversation: all that the model said, with these of its calls, and their results.
fn record(conversation: &mut Request, said: &Completion, calls: &[&ToolCall], results: Vec<String>) {
    let mut said = said.clone();
    said.outputs.retain(|output| !matches!(output, Output::Call(call) if !calls.contains(&call)));
    let parts = calls.iter().zip(results).flat_map(|(call, result)| Turn::result(&call.id, &result).parts);
    conversation
        .messages_mut()
        .extend([said.to_turn().into(), Turn { role: Role::Tool, parts: parts.collect() }.into()]);
}

fn invalid_call() -> ApiError {
    ApiError::bad_gateway("invalid_tool_call", "The model made an invalid tool call, and did not correct it.")
}
