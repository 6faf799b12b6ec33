//! A tool that is another model.

use pointsman_base::error::ApiError;
use pointsman_config::Model;
use pointsman_context::accounts::Purpose;
use pointsman_wire::{Message, Part, Request, Role};

use super::{Failure, Invocation};

/// The conversation as the user wrote it, without the client's instructions and tool traffic.
pub fn agent_request(original: &Request) -> Result<Request, ApiError> {
    let mut turns = original.turns()?;
    for turn in &mut turns {
        turn.parts.retain(|part| match turn.role {
            Role::User => true,
            Role::Assistant => matches!(part, Part::Text(text) if text.has_text()),
            _ => false,
        });
    }
    Ok(original.with_only(turns.into_iter().filter(|turn| !turn.parts.is_empty()).map(Message::from).collect()))
}

pub async fn call(model: &Model, invocation: Invocation<'_>) -> Result<String, Failure> {
    let asking = async {
        invocation.dispatcher.ask(model, agent_request(invocation.request)?, Purpose::Agent, invocation.context).await
    };
    asking.await.map(|reply| reply.text()).map_err(|error| Failure::new("error", error.message.trim_end_matches('.')))
}
