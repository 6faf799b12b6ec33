//! A tool that is another model.

use super::{Context, Failure};
use crate::{
    config::Model,
    openai::{ChatRequest, Message, Role},
};

/// The conversation as the user wrote it, without the client's instructions and tool traffic.
pub fn agent_request(original: &ChatRequest) -> ChatRequest {
    let messages = original.messages().iter().filter_map(|message| match message.role {
        Role::User => Some(message.clone()),
        Role::Assistant => Some(message.text()).filter(|text| !text.is_empty()).map(|text| Message::assistant(&text)),
        _ => None,
    });
    original.with_only(messages.collect())
}

pub async fn call(model: &Model, context: Context<'_>) -> Result<String, Failure> {
    match context.link.ask(model, agent_request(context.request), context.trace).await {
        Ok(turn) => Ok(turn.content),
        Err(error) => Err(Failure::new("error", error.message.trim_end_matches('.'))),
    }
}
