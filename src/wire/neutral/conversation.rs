//! What a request says, in no protocol. Texts are JSON strings, as they arrived.

use std::borrow::Cow;

use super::{Options, Reasoning};
use crate::{Json, Protocol, json::is_one_object};

#[derive(Debug, Clone, Default)]
pub struct Conversation {
    pub turns: Vec<Turn>,
    pub tools: Vec<Tool>,
    pub options: Options,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
    /// A user message that the client program wrote, and no person.
    Note,
    Other,
}

impl Role {
    /// In any letter case, because some backends take it so.
    pub fn named(name: &str) -> Self {
        let known = [
            ("user", Self::User),
            ("assistant", Self::Assistant),
            ("system", Self::System),
            ("tool", Self::Tool),
            ("developer", Self::Developer),
            ("function", Self::Tool),
            ("human", Self::User),
        ];
        let respelt = || known.iter().find(|(known, _)| crate::json::shape::reads_as(name.trim(), known));
        known.iter().find(|(known, _)| name == *known).or_else(respelt).map_or(Self::Other, |(_, role)| *role)
    }

    pub fn instructs(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }
}

/// One message. Results of tools are in turns of the role `Tool`, and nothing else is.
#[derive(Debug, Clone)]
pub struct Turn {
    pub role: Role,
    pub parts: Vec<Part>,
}

#[derive(Debug, Clone)]
pub enum Part {
    Text(Json),
    Image(Media),
    File(Media),
    Reasoning(Reasoning),
    Call(ToolCall),
    Result(ToolResult),
    /// The client's mark that the prompt up to here is to be cached.
    CacheMark(Json),
    /// A part that only this protocol can carry, such as audio or a stored file.
    Native(Protocol, Json),
}

#[derive(Debug, Clone, Default)]
pub struct Media {
    /// A link, or a `data:` URL.
    pub url: Json,
    pub name: Json,
    pub detail: Json,
}

impl Media {
    pub fn inline(media_type: &Json, base64: &Json) -> Self {
        let start = Json::of(&format!("data:{};base64,", media_type.text()));
        Self { url: Json::joined([&start, base64], ""), ..Self::default() }
    }

    pub fn is_pdf(url: &Json) -> bool {
        const START: &[u8] = b"\"data:application/pdf";
        // Some encoders escape the slash.
        let start: Vec<u8> = url.bytes().iter().copied().filter(|byte| *byte != b'\\').take(START.len()).collect();
        let is_link = url.bytes().starts_with(b"\"http");
        start.eq_ignore_ascii_case(START)
            || (is_link && url.text().split('?').next().is_some_and(|it| it.ends_with(".pdf")))
    }

    /// As a part. Many clients send a PDF in the place of an image.
    pub fn shown(self) -> Part {
        if Self::is_pdf(&self.url) { Part::File(self) } else { Part::Image(self) }
    }

    /// The media type and the base64 of a `data:` URL.
    pub fn content(&self) -> Option<(String, Json)> {
        let url = self.url.text();
        let (head, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
        Some((head.split(';').next()?.into(), Json::of(base64)))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text, unless the model went wrong.
    pub arguments: String,
}

impl ToolCall {
    pub fn new(name: &str, arguments: String) -> Self {
        Self { id: Self::fresh_id(), name: name.into(), arguments }
    }

    /// Nine letters and digits, which is all that Mistral's models accept.
    pub fn fresh_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }

    /// For protocols in which they must be an object. Any other text is kept inside one, for the model to see.
    pub fn arguments_object(&self) -> Json {
        let kept = || Some(&self.arguments).filter(|text| !text.trim().is_empty());
        let object = Json::from_text(&self.arguments).filter(Json::is_object);
        object.unwrap_or_else(|| crate::object! {"invalid_arguments": kept()})
    }

    /// The same as text.
    pub fn arguments_text(&self) -> Cow<'_, str> {
        match is_one_object(&self.arguments) {
            true => self.arguments.trim_ascii().into(),
            false => self.arguments_object().to_string().into(),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct ToolResult {
    pub call_id: String,
    pub parts: Vec<Part>,
    pub is_error: bool,
}

impl ToolResult {
    pub fn text(&self) -> Json {
        Json::joined(self.parts.iter().filter_map(Part::text), "\n\n")
    }

    /// Images, files and the like.
    pub fn attachments(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| !matches!(part, Part::Text(_) | Part::CacheMark(_)))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tool {
    pub name: String,
    pub description: Json,
    pub schema: Json,
    pub strict: Option<bool>,
    pub cache_mark: Json,
}

impl Tool {
    /// Providers want an object's schema to say so, and to have `properties`.
    pub fn object_schema(&self) -> Json {
        match self.schema.at(["type", "properties"]) {
            [kind, properties] if kind.exists() && properties.exists() => self.schema.clone(),
            [_, properties] => self.schema.with("type", "object").with("properties", properties.or(crate::object! {})),
        }
    }
}

impl Part {
    pub fn text(&self) -> Option<&Json> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn call(&self) -> Option<&ToolCall> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

impl Turn {
    pub fn saying(role: Role, text: &str) -> Self {
        Self { role, parts: vec![Part::Text(Json::of(text))] }
    }

    pub fn result(call_id: &str, text: &str) -> Self {
        let result = ToolResult { call_id: call_id.into(), parts: vec![Part::Text(Json::of(text))], is_error: false };
        Self { role: Role::Tool, parts: vec![Part::Result(result)] }
    }

    pub fn text(&self) -> Json {
        Json::joined(self.parts.iter().filter_map(Part::text), "\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(Part::call)
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| if let Part::Result(result) = part { Some(result) } else { None })
    }
}

/// Neighbours that `belong_together` as one turn, of the first one's role.
pub fn merged(turns: impl IntoIterator<Item = Turn>, belong_together: impl Fn(Role, Role) -> bool) -> Vec<Turn> {
    let mut all: Vec<Turn> = Vec::new();
    for turn in turns {
        match all.last_mut() {
            Some(last) if belong_together(last.role, turn.role) => last.parts.extend(turn.parts),
            _ => all.push(turn),
        }
    }
    all
}
