//! All that would leave with a request: every key, string and number, wherever it stands, and what is attached.

use pointsman_sensitive::BREAK;

use super::{
    Json, Part, Request,
    attachment::{Attachment, MIN_BARE_BYTES, attachment},
    json::{Object, unescaped},
    message::Source,
    neutral::State,
    tokens::{Kind, tokens},
};

/// No value of private data is written in fewer bytes.
const SHORTEST_VALUE: usize = 6;
/// A key can be the label of a value only near its start.
const MAX_LABELLED_BYTES: usize = 4096;

#[derive(Default)]
pub struct Leaving {
    /// With `BREAK` between its pieces.
    pub text: String,
    /// PDFs and office files.
    pub documents: Vec<Vec<u8>>,
    /// A model could read something that the gateway cannot, such as sound or token ids. Pictures do not count.
    pub has_unreadable: bool,
}

impl Leaving {
    pub fn of_json(json: &Json) -> Self {
        let mut leaving = Self::default();
        leaving.add_json(json.bytes(), true);
        leaving
    }

    pub(super) fn add_fields(&mut self, fields: &Object) {
        self.add_json(fields.to_json().bytes(), true);
    }

    fn add_text(&mut self, label: &str, text: &str) {
        if text.len() < SHORTEST_VALUE {
            return;
        }
        self.text.extend([label, text]);
        self.text.push(BREAK);
        // Arguments and results are often JSON themselves, whose escapes would hide a value.
        if text.contains('\\') {
            self.text.extend([label, &unescaped(format!("\"{text}\"").as_bytes())]);
            self.text.push(BREAK);
        }
    }

    fn add_json(&mut self, json: &[u8], opens_states: bool) {
        let mut read_to = 0;
        for token in tokens(json) {
            if let Some(data) = token.data.clone() {
                if data.end > read_to {
                    read_to = data.end;
                    self.add_text("", &String::from_utf8_lossy(&json[data]));
                }
                continue;
            }
            let written = &json[token.span.clone()];
            if written.len() < SHORTEST_VALUE {
                continue;
            }
            let text = if token.kind == Kind::Number { String::from_utf8_lossy(written) } else { unescaped(written) };
            match token.kind {
                Kind::Encoded { is_file } => self.add_encoded(&text, is_file),
                Kind::Opaque => {
                    if let Some(state) = opens_states.then(|| State::unsealed(&Json::of(&text))).flatten() {
                        self.add_json(state.data.bytes(), false);
                    }
                    self.add_unless_base64(&text);
                }
                _ if text.len() > MAX_LABELLED_BYTES => self.add_text("", &text),
                _ => self.add_text(&token.label(json), &text),
            }
        }
    }

    fn add_encoded(&mut self, string: &str, is_file: bool) {
        let (head, held) = attachment(string);
        match held {
            Attachment::NotEncoded => {
                // A long string with no space is no sentence, and a provider may decode more of it than the gateway does.
                self.has_unreadable |= is_file && string.len() >= MIN_BARE_BYTES && !string.contains([' ', ':']);
                return self.add_text("", string);
            }
            Attachment::Picture => {}
            Attachment::Text(text) => self.add_text("", &text),
            Attachment::Document(bytes) => self.documents.push(bytes),
            Attachment::Binary => self.has_unreadable |= is_file,
        }
        self.add_text("", head);
        self.add_unless_base64(&string[head.len()..]);
    }

    /// Random letters would now and then pass for a key or a number.
    fn add_unless_base64(&mut self, text: &str) {
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=-_.".contains(&byte);
        if text.len() < MIN_BARE_BYTES || !text.bytes().all(is_base64) {
            self.add_text("", text);
        }
    }

    fn add_parts(&mut self, parts: &[Part]) {
        for part in parts {
            match part {
                Part::Text(json) | Part::Native(_, json) => self.add_json(json.bytes(), true),
                Part::Image(media) | Part::File(media) => self.add_encoded(&media.url.text(), true),
                Part::Reasoning(reasoning) => self.add_json(reasoning.text.bytes(), true),
                Part::Call(call) => self.add_text("", &call.arguments),
                Part::Result(result) => self.add_parts(&result.parts),
                Part::CacheMark(_) => {}
            }
        }
    }
}

impl Request {
    pub fn leaving(&self) -> Leaving {
        let mut leaving = self.additions();
        leaving.add_fields(&self.fields);
        for (_, value) in &self.headers {
            leaving.add_text("", &String::from_utf8_lossy(value.as_bytes()));
        }
        for message in &self.messages {
            // A label may end one part, and its number begin the next.
            if message.content.bytes().len() < MAX_LABELLED_BYTES && message.content.items().nth(1).is_some() {
                leaving.add_text("", &message.text());
            }
        }
        leaving
    }

    /// Only what the gateway has added to the client's request: prompts, passages, tools and their results.
    pub fn additions(&self) -> Leaving {
        let mut leaving = Leaving::default();
        leaving.add_text("", &self.edits.prompt);
        leaving.add_text("", &self.edits.context);
        for tool in &self.edits.tools {
            leaving.add_json(tool.description.bytes(), false);
            leaving.add_json(tool.schema.bytes(), false);
        }
        for message in &self.messages {
            if let Source::Made(turn) = &message.source {
                leaving.add_parts(&turn.parts);
            }
        }
        leaving
    }
}
