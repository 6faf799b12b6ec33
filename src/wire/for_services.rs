//! The conversation as a tool service is sent it.

use pointsman_base::error::ApiError;

use super::{Json, Part, Request, Turn, dropped::Dropped, message::Source, translation::in_order};

impl Request {
    /// The conversation as Chat Completions writes it, which is how services are sent one.
    pub fn chat_messages(&self) -> Result<serde_json::Value, ApiError> {
        let mut entries = Vec::new();
        let is_chat = self.api == super::ClientApi::Chat;
        for message in self.messages.iter().filter(|_| is_chat) {
            match &message.source {
                Source::Entry(entry) => entries.push(entry.clone()),
                Source::Made(turn) => {
                    entries.extend(super::chat::messages_for(&[Turn::clone(turn)], super::Quirks::UNKNOWN)?)
                }
                Source::Piece | Source::Field => {}
            }
        }
        if !is_chat {
            let mut turns = in_order(self.all_turns(&mut Dropped::default())?);
            for turn in &mut turns {
                turn.parts.retain(|part| !matches!(part, Part::Reasoning(_)));
            }
            turns.retain(|turn| !turn.parts.is_empty());
            entries = super::chat::messages_for(&turns, super::Quirks::UNKNOWN)?;
        }
        Ok(entries.iter().filter_map(Json::read::<serde_json::Value>).collect())
    }
}
