//! The one estimate of how many tokens a text, a request or a reply has.

use super::{Json, Message, Request, Role, contents::Content, json::blocks::count_characters, message::Source};

/// Providers charge from 85 to 1,600 for an image, whatever the size of its file.
const IMAGE_TOKENS: usize = 800;
/// A page of a PDF takes some 50 kB of base64, and is read as about 1,000 tokens.
const ENCODED_BYTES_A_TOKEN: usize = 50;
/// A top-level value up to this size is a setting, and no part of the prompt.
const MAX_SETTING_BYTES: usize = 64;
const UNREAD_FIELDS: &[&str] = &[
    "messages",
    "input",
    "system",
    "instructions",
    "metadata",
    "client_metadata",
    "context_management",
    "user",
    "prompt_cache_key",
    "include",
    "logit_bias",
];

/// Four ASCII characters to a token, and one token for any other character.
#[derive(Debug, Clone, Copy, Default)]
pub struct Characters {
    ascii: usize,
    other: usize,
}

impl Characters {
    pub fn add(&mut self, text: &str) {
        let ascii = if text.is_ascii() { text.len() } else { text.bytes().filter(u8::is_ascii).count() };
        self.ascii += ascii;
        self.other += if ascii == text.len() { 0 } else { text.chars().count() - ascii };
    }

    /// The text of a JSON string.
    pub fn add_string(&mut self, json: &[u8]) {
        let (ascii, other) = count_characters(json);
        self.ascii += ascii;
        self.other += other;
    }

    pub fn tokens(self) -> usize {
        self.ascii.div_ceil(4) + self.other
    }
}

pub fn estimate_tokens(text: &str) -> usize {
    let mut characters = Characters::default();
    characters.add(text);
    characters.tokens()
}

fn json_tokens(json: &Json) -> usize {
    estimate_tokens(json.as_str())
}

impl Message {
    /// The tokens of its text alone, which is what size rules measure.
    pub fn text_tokens(&self) -> usize {
        let mut characters = Characters::default();
        let text = self.text_json();
        if text.is_text() {
            characters.add_string(text.bytes());
        }
        characters.tokens()
    }

    fn tokens(&self) -> usize {
        let mut characters = Characters::default();
        let mut attached = 0;
        self.visit(&mut |content| match content {
            Content::Text(string) => characters.add_string(string),
            Content::Data(json) => characters.add(&String::from_utf8_lossy(json)),
            Content::Encoded(string) if is_image(string) => attached += IMAGE_TOKENS,
            Content::Encoded(string) if is_pdf(string) => attached += string.len() / ENCODED_BYTES_A_TOKEN,
            Content::Encoded(string) => {
                attached += string.len() / if is_text(string) { 5 } else { ENCODED_BYTES_A_TOKEN }
            }
            Content::Opaque(_) => {}
        });
        characters.tokens() + attached
    }
}

/// By its media type, or by how PNG, JPEG, GIF and WebP begin in base64.
fn is_image(string: &[u8]) -> bool {
    starts_with_any(string, &["data:image", "iVBOR", "/9j/", "\\/9j\\/", "R0lGOD", "UklGR", "http"])
}

fn is_pdf(string: &[u8]) -> bool {
    starts_with_any(string, &["data:application/pdf", "JVBERi"])
}

fn is_text(string: &[u8]) -> bool {
    starts_with_any(string, &["data:text", "data:application"])
}

fn starts_with_any(string: &[u8], starts: &[&str]) -> bool {
    starts.iter().any(|start| string.get(1..).is_some_and(|text| text.starts_with(start.as_bytes())))
}

impl Request {
    /// Of the prompt that these first messages make: how many bytes the request before it had too, and how many there
    /// are. No text is read.
    pub fn repeated_bytes(&self, message_count: usize) -> (usize, usize) {
        let messages = &self.messages[..message_count];
        let size = |message: &Message| match &message.source {
            Source::Entry(entry) => entry.bytes().len(),
            Source::Piece => 0,
            Source::Field | Source::Made(_) => message.content.bytes().len(),
        };
        let sum = |messages: &[Message]| self.fields["tools"].bytes().len() + messages.iter().map(size).sum::<usize>();
        let last_reply = messages.iter().rposition(|message| message.role == Role::Assistant);
        (last_reply.map_or(0, |reply| sum(&messages[..reply])), sum(messages))
    }

    /// All that a backend will read: messages, tools, arguments, schemas and attachments.
    pub fn estimated_tokens(&self) -> usize {
        let is_withheld = |key: &str| self.edits.withholds_tools && matches!(key, "tools" | "functions");
        let fields = self.fields.iter().chain(self.edits.params.iter());
        let read = fields.filter(|(key, value)| {
            value.bytes().len() > MAX_SETTING_BYTES && !UNREAD_FIELDS.contains(key) && !is_withheld(key)
        });
        let tools = self.edits.tools.iter().map(|tool| json_tokens(&tool.description) + json_tokens(&tool.schema));
        let added = [&self.edits.prompt, &self.edits.context].map(|text| estimate_tokens(text));
        let messages = self.messages.iter().map(Message::tokens);
        read.map(|(_, value)| json_tokens(value)).chain(tools).chain(added).chain(messages).sum()
    }
}
