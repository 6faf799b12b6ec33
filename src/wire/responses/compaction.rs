//! `POST /v1/responses/compact`, where the gateway has a model write the summary.
//!
//! Its item holds that summary in base64. In a later request it is read as a message, so that guards and any backend
//! can read it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::write_objects::{fresh_id, write_usage};
use crate::{ClientApi, Json, Message, Request, Role, Usage, message::Source, object};

/// Clients keep these in their histories, so later versions must still open this form.
const MARK: &str = "pointsman1.summary.";
/// The tag is among those that routing ignores, so a conversation stays on the route of the user's own words.
const OPENING: &str = "<system-reminder>\nEarlier parts of this conversation were replaced by this summary.\n\n";
const CLOSING: &str = "\n</system-reminder>";
const ASKING: &str = "Do not go on with the task. The conversation so far is about to be removed. Write the summary that \
    will take its place, for whoever carries on: what the user wants and has ruled out, what has been done and found, \
    the names, paths and figures that are still needed, and what remains to do. Answer with the summary alone.";
/// Of the user's own messages, the latest are kept word for word.
const KEPT_BYTES: usize = 64 << 10;

/// The message that one of the gateway's own items stands for.
fn opened(item: &Json) -> Option<Json> {
    let [kind, content] = item.at(["type", "encrypted_content"]);
    let encoded = kind.is("compaction").then(|| content.text())?;
    let summary = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded.strip_prefix(MARK)?).ok()?).ok()?;
    let part = object! {"type": "input_text", "text": format!("{OPENING}{summary}{CLOSING}")};
    Some(object! {"type": "message", "role": "user", "content": [part]})
}

impl Request {
    /// The input with the gateway's own summaries as messages. `None` if it has none.
    pub(crate) fn input_with_summaries(&self) -> Option<Vec<Json>> {
        let is_summary = |message: &Message| matches!(&message.source, Source::Entry(item) if opened(item).is_some());
        let mut others = self.messages.iter().filter(|message| message.role == Role::Other);
        let has_summary = self.api == ClientApi::Responses && others.any(is_summary);
        has_summary.then(|| self.entries().map(|item| opened(item).unwrap_or_else(|| item.clone())).collect())
    }

    /// For a backend that compacts by itself.
    pub fn to_compact(&self) -> Self {
        let mut request = self.clone();
        request.edits.compacts = true;
        request.set_streaming(false);
        request
    }

    /// For any model.
    pub fn to_summarise(&self) -> Self {
        let mut request = self.clone().without_tools();
        request.messages_mut().push(Message::user(ASKING));
        request.lift_limits();
        request.fields.remove_all(&["text", "image"]);
        request.fields.set("store", false);
        request
    }

    /// The reply: instructions, the user's latest messages, and the summary.
    pub fn compacted(&self, summary: &str, usage: Usage, created: u64) -> Json {
        let mut room = KEPT_BYTES;
        let mut kept = Vec::new();
        for message in self.messages.iter().rev() {
            let Source::Entry(item) = &message.source else { continue };
            let is_users = matches!(message.role, Role::User | Role::Note) && !message.text().starts_with(OPENING);
            if is_users && item.bytes().len() <= room {
                room -= item.bytes().len();
            } else if !message.role.instructs() {
                continue;
            }
            let content = match &message.content {
                text if text.is_text() => Json::list([object! {"type": "input_text", "text": text}]),
                parts => parts.clone(),
            };
            kept.push(object! {"type": "message", "role": item.get("role"), "content": content, "status": "completed", "id": fresh_id("msg")});
        }
        kept.reverse();
        let encoded = format!("{MARK}{}", BASE64_URL_SAFE_NO_PAD.encode(summary));
        kept.push(object! {"id": fresh_id("cmp"), "type": "compaction", "encrypted_content": encoded});
        object! {
            "id": fresh_id("resp"), "object": "response.compaction", "created_at": created, "output": kept,
            "usage": write_usage(usage),
        }
    }
}
