//! A chat request: the few fields that the gateway reads, beside the rest as it arrived.

use std::borrow::Cow;

use bytes::Bytes;
use http::StatusCode;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::{Message, RawObject, Role, abridged, depth, json_array, scan, string::unescaped};
use crate::error::ApiError;

const MAX_MESSAGES: usize = 10_000;

#[derive(Debug, Clone)]
pub struct ChatRequest {
    /// Every field. Its `messages` is stale once `messages_edited` is set.
    pub fields: RawObject,
    messages: Vec<Message>,
    messages_edited: bool,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

impl ChatRequest {
    pub fn parse(body: &Bytes) -> Result<Self, ApiError> {
        let body = body.slice(if body.starts_with(b"\xEF\xBB\xBF") { 3.. } else { 0.. });
        if depth::is_too_deep(&body) {
            let message = format!("The body is nested more deeply than the limit of {} levels.", depth::MAX_DEPTH);
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", message));
        }
        let fields = RawObject::parse(&body).map_err(|error| {
            // serde quotes the offending value in type errors, and that would be the user's text.
            let is_object = body.trim_ascii_start().starts_with(b"{");
            let cause = if is_object { error.to_string() } else { "it must be an object".into() };
            ApiError::new(
                StatusCode::BAD_REQUEST,
                "invalid_json",
                format!("The body is not a valid JSON request: {cause}."),
            )
        })?;
        if fields.get("model").is_some_and(|model| !model.starts_with(b"\"")) {
            return Err(ApiError::invalid("model", "`model` must be a string."));
        }
        if fields.get("stream").is_some() && fields.read::<bool>("stream").is_none() {
            return Err(ApiError::invalid("stream", "`stream` must be true or false."));
        }
        let list = fields.get("messages").filter(|list| list.starts_with(b"[")).map_or(&[][..], |list| list);
        // Reading stops at the limit, so that millions of tiny entries cost no memory.
        let listed: Vec<&[u8]> = scan::parts(list).take(MAX_MESSAGES + 1).collect();
        if listed.is_empty() || listed.len() > MAX_MESSAGES {
            return Err(ApiError::invalid(
                "messages",
                format!("`messages` must be a list of 1 to {MAX_MESSAGES} messages."),
            ));
        }
        let messages = listed.iter().enumerate().map(|(index, raw)| {
            Message::parse(body.slice_ref(raw))
                .map_err(|why| ApiError::invalid("messages", format!("`messages[{index}]` {why}.")))
        });
        Ok(Self { messages: messages.collect::<Result<_, _>>()?, fields, messages_edited: false })
    }

    pub fn new(messages: Vec<Message>) -> Self {
        Self { fields: RawObject::default(), messages, messages_edited: true }
    }

    /// Another request under the same model name, for backends that name no model of their own.
    pub fn with_only(&self, messages: Vec<Message>) -> Self {
        let mut request = Self::new(messages);
        self.fields.get("model").into_iter().for_each(|model| request.fields.set_raw("model", model.clone()));
        request
    }

    pub fn without_tools(mut self) -> Self {
        for key in ["tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"] {
            self.fields.remove(key);
        }
        self
    }

    pub fn set_streaming(&mut self, streams: bool) {
        if streams {
            self.fields.set("stream", &true);
        } else {
            self.fields.remove("stream");
            self.fields.remove("stream_options");
        }
    }

    pub fn estimated_tokens(&self) -> usize {
        self.messages.iter().map(|message| estimate_tokens(&message.text())).sum()
    }

    pub fn model(&self) -> Option<Cow<'_, str>> {
        self.fields.get("model").map(|model| unescaped(model))
    }

    pub fn streams(&self) -> bool {
        self.fields.read("stream") == Some(true)
    }

    pub fn wants_usage_chunk(&self) -> bool {
        self.fields.read::<StreamOptions>("stream_options").is_some_and(|options| options.include_usage == Some(true))
    }

    pub fn has_tools(&self) -> bool {
        let filled = |key| self.fields.read::<Vec<IgnoredAny>>(key).is_some_and(|tools| !tools.is_empty());
        filled("tools") || filled("functions")
    }

    pub fn is_formatted(&self) -> bool {
        let format = self.fields.get("response_format").and_then(|format| RawObject::parse(format).ok());
        format.is_some_and(|format| format.read::<String>("type").is_none_or(|kind| kind != "text"))
    }

    /// Whether any one plain text would do as the reply, such as a question or several answers joined.
    pub fn takes_plain_text(&self) -> bool {
        !self.is_formatted() && !self.has_tools() && self.fields.read::<u64>("n").is_none_or(|choices| choices <= 1)
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        self.messages_edited = true;
        &mut self.messages
    }

    pub fn latest_user_position(&self) -> Option<usize> {
        self.messages.iter().rposition(|message| message.role == Role::User)
    }

    pub fn latest_user_text(&self) -> Cow<'_, str> {
        self.latest_user_position().map(|position| self.messages[position].text()).unwrap_or_default()
    }

    /// What to search by: the latest user message and the one before it, each cut short.
    pub fn last_questions(&self) -> Vec<String> {
        let asked = self.messages.iter().rev().filter(|message| message.role == Role::User);
        asked.take(2).map(|message| abridged(&message.text(), 600).into()).collect()
    }

    /// Merges into the first system message, because many chat templates refuse a second one.
    pub fn add_system_prompt(&mut self, prompt: &str) {
        let messages = self.messages_mut();
        match messages.iter_mut().find(|message| message.role.instructs()) {
            Some(first) => *first = first.prefixed(prompt),
            None => messages.insert(0, Message::system(prompt)),
        }
    }

    pub fn set_params(&mut self, params: &Map<String, Value>) {
        for (key, value) in params {
            // One limit under two names: the client's must not outlive the route's.
            match key.as_str() {
                "max_tokens" => self.fields.remove("max_completion_tokens"),
                "max_completion_tokens" => self.fields.remove("max_tokens"),
                _ => None,
            };
            self.fields.set(key, value);
        }
    }

    pub fn into_body(mut self) -> Bytes {
        if self.messages_edited {
            self.fields.set_raw("messages", json_array(self.messages.iter().map(Message::json)));
        }
        self.fields.to_bytes()
    }
}

/// Four ASCII characters to a token, and one token for any other character.
pub fn estimate_tokens(text: &str) -> usize {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    ascii.div_ceil(4) + (text.chars().count() - ascii)
}
