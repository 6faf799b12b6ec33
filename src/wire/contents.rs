//! Everything in a message that a model would read, wherever its protocol keeps that.
//!
//! It goes by what is known not to be content, so that a field which is new to the gateway is still read.

use std::borrow::Cow;

use super::{
    Json, Message, Part, Request,
    attachment::{Attachment, MIN_BARE_BYTES, attachment},
    json::{blocks::end_of_string, unescaped},
    message::Source,
    neutral::State,
};

/// Keys whose values say what a part is, and nothing of the conversation.
const LABELS: &[&[u8]] = &[
    b"role",
    b"type",
    b"id",
    b"tool_call_id",
    b"call_id",
    b"tool_use_id",
    b"status",
    b"media_type",
    b"detail",
    b"ttl",
];

pub(super) enum Content<'a> {
    /// A JSON string.
    Text(&'a [u8]),
    /// A tool call's arguments, as JSON.
    Data(&'a [u8]),
    /// A JSON string of base64, or a `data:` URL.
    Encoded(&'a [u8]),
    /// A signature or encrypted reasoning, as a JSON string.
    Opaque(&'a [u8]),
}

impl<'a> Content<'a> {
    fn under(key: &[u8], string: &'a [u8]) -> Self {
        match key {
            b"signature" | b"encrypted_content" | b"thought_signature" => Self::Opaque(string),
            b"url" | b"image_url" | b"file_data" | b"data" if is_encoded(string) => Self::Encoded(string),
            _ => Self::Text(string),
        }
    }
}

/// `value` begins right after the key's colon.
pub(super) fn is_data(key: &[u8], value: &[u8]) -> bool {
    matches!(key, b"input" | b"arguments") && value.trim_ascii_start().starts_with(b"{")
}

/// One pass over valid JSON.
fn visit_json(json: &[u8], visit: &mut dyn FnMut(Content)) {
    let mut position = 0;
    let mut key = &b""[..];
    while let Some(offset) = json.get(position..).and_then(|rest| memchr::memchr(b'"', rest)) {
        let start = position + offset;
        position = end_of_string(json, start + 1);
        let string = &json[start..position];
        let Some(value) = json[position..].trim_ascii_start().strip_prefix(b":") else {
            match std::mem::take(&mut key) {
                label if LABELS.contains(&label) => {}
                key => visit(Content::under(key, string)),
            }
            continue;
        };
        key = &string[1..string.len() - 1];
        if is_data(key, value) {
            position = json.len() - value.len();
            if let Some(data) = super::json::scan::next_part(json, &mut position) {
                visit(Content::Data(data));
            }
        }
    }
}

fn is_encoded(string: &[u8]) -> bool {
    (string.starts_with(b"\"data:") || string.len() > MIN_BARE_BYTES) && memchr::memchr(b' ', string).is_none()
}

fn visit_parts(parts: &[Part], visit: &mut dyn FnMut(Content)) {
    for part in parts {
        match part {
            Part::Text(json) | Part::Native(_, json) => visit_json(json.bytes(), visit),
            Part::Image(media) | Part::File(media) => visit(Content::Encoded(media.url.bytes())),
            Part::Reasoning(reasoning) => visit_json(reasoning.text.bytes(), visit),
            Part::Call(call) => visit(Content::Data(call.arguments.as_bytes())),
            Part::Result(result) => visit_parts(&result.parts, visit),
            Part::CacheMark(_) => {}
        }
    }
}

impl Message {
    pub(super) fn visit(&self, visit: &mut dyn FnMut(Content)) {
        match &self.source {
            Source::Entry(entry) => visit_json(entry.bytes(), visit),
            Source::Field => visit_json(self.content.bytes(), visit),
            Source::Made(turn) => visit_parts(&turn.parts, visit),
            Source::Piece => {}
        }
    }
}

impl Request {
    /// All that the conversation says: instructions, turns, reasoning, tools' arguments and results, and text files.
    pub fn all_text(&self) -> Vec<String> {
        let mut texts = Vec::from_iter(Some(self.edits.context.clone()).filter(|context| !context.is_empty()));
        for message in &self.messages {
            message.visit(&mut |content| collect(content, &mut texts, true));
            // A phrase may run from one part into the next.
            if message.content.items().nth(1).is_some() {
                texts.push(message.text().into());
            }
        }
        texts
    }
}

fn collect(content: Content, texts: &mut Vec<String>, opens_states: bool) {
    let text = match content {
        Content::Text(string) => unescaped(string),
        Content::Data(json) => String::from_utf8_lossy(json),
        Content::Encoded(string) => {
            let url = unescaped(string);
            match attachment(&url).1 {
                Attachment::Picture | Attachment::Document(_) | Attachment::Binary => return,
                Attachment::Text(text) => Cow::Owned(text),
                Attachment::NotEncoded => url,
            }
        }
        Content::Opaque(string) => {
            let state = opens_states.then(|| State::unsealed(&Json::of(&unescaped(string)))).flatten();
            if let Some(state) = &state {
                visit_json(state.data.bytes(), &mut |inner| collect(inner, texts, false));
            }
            return;
        }
    };
    // Arguments and results are often JSON themselves, whose escapes would hide a word.
    if text.contains('\\') {
        texts.push(unescaped(format!("\"{text}\"").as_bytes()).into());
    }
    texts.push(text.into());
}
