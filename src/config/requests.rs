//! How users' files give a request, and the answer that it should get.

use serde_json::Value;

use pointsman_wire::{Message, Request, Role};

pub(super) const TEXT: &[&str] = &["text", "utterance", "query", "message", "prompt", "question"];

pub(super) const REFERENCE: &[&str] = &["reference", "reference_answer", "expected_answer", "ground_truth", "answer"];

pub fn request_from(text: Option<String>, messages: Option<Vec<Value>>) -> Result<Request, String> {
    match (text, messages) {
        (Some(text), None) => Ok(Request::new(vec![Message::user(&text)])),
        (None, Some(messages)) => Request::of_chat_messages(&messages).map_err(|error| error.message),
        _ => Err("a case needs either `text` or `messages`".into()),
    }
}

/// The user's message, if there is only one. A later one may mean nothing without those before it.
pub(super) fn opening_of(request: &Request) -> Option<String> {
    let turns = request.messages().iter().filter(|message| message.role == Role::User).count();
    Some(request.latest_user_text().trim().to_string()).filter(|text| turns == 1 && !text.is_empty())
}
