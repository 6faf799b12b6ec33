//! The tool loop: the model chooses calls, the gateway checks and runs them, and the model answers.

mod dialect;

use std::sync::{Arc, atomic::Ordering};

use futures::future::join_all;
use serde_json::json;

use super::{
    job::{Job, tool_error},
    writer::Writer,
};
use crate::{
    config::{RouteId, ToolCalling, ToolMode, ToolUse},
    error::ApiError,
    openai::{ChatRequest, Message, ToolCall, Turn, to_json},
    tools::{Arguments, Function, Offer},
};
use dialect::Menu;

const MAX_CALLS_IN_ROUND: usize = 16;

type Checked = Result<(Arc<Function>, Arguments), String>;

impl Job {
    pub async fn use_tools(
        &self,
        id: RouteId,
        usage: &ToolUse,
        request: &ChatRequest,
        writer: &mut Writer,
    ) -> Result<(), ApiError> {
        let offer = self.answerer.catalog(id)?.offer(usage, request, self.answerer.embedder.as_deref()).await?;
        let (menu, mut conversation) = (Menu::new(&offer, request), request.clone());
        let (mut rounds, mut may_repair) = (0, true);
        while rounds < usage.max_rounds {
            let may_answer = rounds == 0 || usage.writer.is_none();
            // In the other modes, words before a call would end up in front of the output.
            let is_live = may_answer && writer.streams() && usage.mode != ToolMode::Result;
            let Some(turn) =
                self.choose(usage, &menu, &conversation, rounds == 0, is_live.then_some(&mut *writer)).await?
            else {
                break;
            };
            let own_calls: Vec<ToolCall> =
                turn.calls.iter().filter(|call| menu.is_clients(&call.name)).cloned().collect();
            if turn.calls.is_empty() && !may_answer {
                break;
            }
            // Any calls of the gateway's beside the client's are not run: their results could not be kept.
            if turn.calls.is_empty() || (!own_calls.is_empty() && usage.mode != ToolMode::Calls) {
                conclude(&turn, is_live, writer).await;
                writer.tool_calls(own_calls).await;
                return Ok(());
            }
            writer.end_paragraph();
            let calls: Vec<&ToolCall> = turn.calls.iter().filter(|call| !menu.is_clients(&call.name)).collect();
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
                conclude(&turn, is_live, writer).await;
                writer.tool_calls([handed, own_calls].concat()).await;
                return Ok(());
            }
            let results = join_all(checked.into_iter().map(|checked| self.execute(checked))).await;
            if usage.mode == ToolMode::Result {
                return write_results(results, writer).await;
            }
            record(
                &mut conversation,
                &turn,
                &calls,
                results.into_iter().map(|result| result.unwrap_or_else(|(told, _)| told)).collect(),
            );
            rounds += 1;
        }
        let model = usage.writer.as_ref().unwrap_or(&usage.model);
        model.apply_to(&mut conversation);
        conversation.set_streaming(writer.streams());
        let (_, reply) =
            self.call(&model.backends, |backend| dialect::writing(&conversation, backend.tool_calling)).await?;
        let turn = self.listen(reply, Some(writer)).await?;
        if turn.content.is_empty() && !turn.calls.is_empty() {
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
        menu: &Menu,
        conversation: &ChatRequest,
        is_first: bool,
        live: Option<&mut Writer>,
    ) -> Result<Option<Turn>, ApiError> {
        let mut request = conversation.clone();
        request.set_streaming(live.is_some());
        menu.prepare(&mut request, &usage.model, is_first);
        let (backend, reply) =
            self.call(&usage.model.backends, |backend| menu.choosing(&request, backend.tool_calling)).await?;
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
        let arguments = function.checked(&call.arguments).inspect_err(|_| function.count("invalid", &self.trace));
        Ok((function.clone(), arguments.map_err(|problem| format!("the arguments are not valid: {problem}"))?))
    }

    fn for_client(&self, call: &ToolCall, checked: Checked) -> Result<ToolCall, ApiError> {
        let (function, arguments) = checked.map_err(|_| invalid_call())?;
        let arguments = function.bound(arguments, self.context()).map_err(|failure| tool_error(&function, &failure))?;
        let mut call = call.clone();
        (call.name, call.arguments) = (function.name.clone(), json!(arguments).to_string());
        Ok(call)
    }

    /// A failure comes as the model is told of it, and as the client would be.
    async fn execute(&self, checked: Checked) -> Result<String, (String, ApiError)> {
        let (function, arguments) = checked.map_err(|problem| (format!("Error: {problem}."), invalid_call()))?;
        self.tool_started.store(true, Ordering::Relaxed);
        function
            .call(arguments, self.context())
            .await
            .map_err(|failure| (failure.for_model(), tool_error(&function, &failure)))
    }
}

async fn conclude(turn: &Turn, was_live: bool, writer: &mut Writer) {
    if !was_live {
        writer.written_by(turn.model.as_deref());
        writer.text(&turn.content).await;
        writer.finish_reason.clone_from(&turn.finish_reason);
    }
}

async fn write_results(results: Vec<Result<String, (String, ApiError)>>, writer: &mut Writer) -> Result<(), ApiError> {
    if let Some(Err((_, error))) = results.first().filter(|_| results.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    for result in results {
        writer.text(&result.unwrap_or_else(|(_, error)| error.message)).await;
        writer.end_paragraph();
    }
    Ok(())
}

fn record(conversation: &mut ChatRequest, turn: &Turn, calls: &[&ToolCall], results: Vec<String>) {
    let mut calls_made: Vec<ToolCall> = calls.iter().copied().cloned().collect();
    // Some backends refuse a history that holds arguments which are not JSON.
    for call in calls_made.iter_mut().filter(|call| serde_json::from_str::<Arguments>(&call.arguments).is_err()) {
        call.arguments = "{}".into();
    }
    let said =
        Turn { content: turn.content.clone(), reasoning: turn.reasoning.clone(), calls: calls_made, ..Turn::default() }
            .to_json();
    let results = calls
        .iter()
        .zip(results)
        .map(|(call, result)| json!({"role": "tool", "tool_call_id": call.id, "content": result}));
    conversation
        .messages_mut()
        .extend([said].into_iter().chain(results).filter_map(|message| Message::parse(to_json(&message)).ok()));
}

fn invalid_call() -> ApiError {
    ApiError::bad_gateway("invalid_tool_call", "The model made an invalid tool call, and did not correct it.")
}
