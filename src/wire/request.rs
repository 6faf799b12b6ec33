//! A client's request: its own bytes, and the answers to what routing asks of them.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{
    ClientApi, Json, Message, Role, Tool, ToolChoice, Turn, abridged,
    edits::Edits,
    json::{
        Object,
        shape::{self, Flaw, Shape},
    },
    message::Source,
    protocol::for_client,
    translation::Dropped,
};
use crate::error::ApiError;

const MAX_MESSAGES: usize = 10_000;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub(super) api: ClientApi,
    pub(super) fields: Object,
    pub(super) messages: Vec<Message>,
    pub(super) edits: Edits,
    /// The client's headers that belong to its protocol.
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    /// The name of the client's key. What is remembered of a reply goes back only to the same one.
    pub owner: Option<Arc<str>>,
}

/// The top level of a body that no backend could read otherwise than the gateway does.
pub(super) fn checked_fields(body: &Bytes, shape: &'static Shape, param: &'static str) -> Result<Object, ApiError> {
    let body = body.slice(if body.starts_with(b"\xEF\xBB\xBF") { 3.. } else { 0.. });
    let not_json = |message| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", message);
    let flaw = shape::check(&body, shape).err();
    if flaw == Some(Flaw::TooDeep) {
        return Err(not_json(format!("The body is nested more deeply than the limit of {} levels.", shape::MAX_DEPTH)));
    }
    let fields = Object::parse(&body).map_err(|error| {
        // serde quotes the offending value in type errors, and that would be the user's text.
        let is_object = body.trim_ascii_start().starts_with(b"{");
        let cause = if is_object { error.to_string() } else { "it must be an object".into() };
        not_json(format!("The body is not a valid JSON request: {cause}."))
    })?;
    if let Some(Flaw::Ambiguous(key)) = flaw {
        return Err(ambiguous(if shape.keys.contains(&key) { key } else { param }, key));
    }
    if fields["model"].exists() && !fields["model"].is_text() {
        return Err(ApiError::invalid("model", "`model` must be a string."));
    }
    Ok(fields)
}

pub(super) fn ambiguous(param: &'static str, key: &str) -> ApiError {
    let message = format!(
        "An object may have at most one `{key}`, spelled just so. Some backends take a key in another letter case \
         for the same one."
    );
    ApiError::invalid(param, message)
}

impl Request {
    pub fn parse(api: ClientApi, body: &Bytes) -> Result<Self, ApiError> {
        Self::of_fields(api, for_client!(api, it => checked_fields(body, &it::SHAPE, it::LIST))?)
    }

    pub(super) fn of_fields(api: ClientApi, fields: Object) -> Result<Self, ApiError> {
        if fields["stream"].exists() && fields["stream"].read::<bool>().is_none() {
            return Err(ApiError::invalid("stream", "`stream` must be true or false."));
        }
        let (name, system) = for_client!(api, it => (it::LIST, it::SYSTEM));
        let mut messages = Vec::new();
        if let Some(system) = system.filter(|system| fields[system].exists()) {
            let message = Message::checked(Role::System, fields[system].clone(), Source::Field);
            let wrong = |_| ApiError::invalid(system, format!("`{system}` must be a string or a list of parts."));
            messages.push(message.map_err(wrong)?);
        }
        let list = for_client!(api, it => it::entries(&fields))?;
        // Reading stops at the limit, so that millions of tiny entries cost no memory.
        let entries: Vec<Json> = list.items().take(MAX_MESSAGES + 1).collect();
        let may_be_empty = api == ClientApi::Responses && fields["previous_response_id"].exists();
        if (entries.is_empty() && !may_be_empty) || entries.len() > MAX_MESSAGES {
            return Err(ApiError::invalid(name, format!("`{name}` must be a list of 1 to {MAX_MESSAGES} messages.")));
        }
        for (index, entry) in entries.into_iter().enumerate() {
            let is_within_limit = Some(()).filter(|()| messages.len() <= 2 * MAX_MESSAGES);
            is_within_limit
                .ok_or("comes after more than 20000 messages and tool results")
                .and_then(|()| for_client!(api, it => it::view(entry, &mut messages)))
                .map_err(|why| ApiError::invalid(name, format!("`{name}[{index}]` {why}.")))?;
        }
        Ok(Self { api, fields, messages, ..Self::default() })
    }

    /// A request of the gateway's own.
    pub fn new(messages: Vec<Message>) -> Self {
        let mut request = Self::default();
        *request.messages_mut() = messages;
        request
    }

    /// From messages as Chat Completions writes them, which is how users' files hold conversations.
    pub fn of_chat_messages(messages: &[serde_json::Value]) -> Result<Self, ApiError> {
        Self::parse(ClientApi::Chat, super::object! {"messages": Json::of(messages)}.bytes())
    }

    /// Another request under the same model name, for backends that name no model of their own.
    pub fn with_only(&self, messages: Vec<Message>) -> Self {
        let mut request = Self { owner: self.owner.clone(), ..Self::new(messages) };
        request.fields.set("model", self.fields["model"].detached());
        request
    }

    /// Keeps those of the client's headers that a backend of the same protocol must see.
    pub fn take_headers(&mut self, headers: &HeaderMap) {
        if self.api == ClientApi::Messages {
            let own = headers.iter().filter(|(name, _)| super::messages::is_protocol_header(name));
            self.headers = own.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
    }

    pub fn api(&self) -> ClientApi {
        self.api
    }

    pub fn model(&self) -> Option<Cow<'_, str>> {
        Some(&self.fields["model"]).filter(|model| model.exists()).map(Json::text)
    }

    pub fn streams(&self) -> bool {
        self.fields["stream"].is_true()
    }

    /// The end user, as the client names them.
    pub fn user(&self) -> Json {
        for_client!(self.api, it => it::user(&self.fields))
    }

    pub fn metadata(&self) -> &Json {
        &self.fields["metadata"]
    }

    /// The metadata, if it may say something about the user. In Messages it is only an id.
    pub fn profile(&self) -> Option<&Json> {
        Some(self.metadata()).filter(|metadata| metadata.exists() && self.api != ClientApi::Messages)
    }

    pub fn has_tools(&self) -> bool {
        let is_own = |message: &Message| matches!(&message.source, Source::Entry(it) if it.get("tools").has_items());
        let in_items = || self.messages.iter().filter(|message| message.role == Role::Other).any(is_own);
        let has_own = self.fields["tools"].has_items() || self.fields["functions"].has_items() || in_items();
        (has_own && !self.edits.withholds_tools) || !self.edits.tools.is_empty()
    }

    /// The client's tools that a model calls with arguments.
    pub fn tools(&self) -> Vec<Tool> {
        for_client!(self.api, it => it::read_tools(self, &mut Dropped::default())).unwrap_or_default()
    }

    pub fn tool_choice(&self) -> Option<ToolChoice> {
        for_client!(self.api, it => it::tool_choice(&self.fields)).filter(|_| !self.edits.frees_choice)
    }

    pub fn output_limit(&self) -> Option<u64> {
        let of_route = super::chat::output_limit(&self.edits.params);
        of_route.or_else(|| for_client!(self.api, it => it::output_limit(&self.fields)))
    }

    pub fn is_formatted(&self) -> bool {
        for_client!(self.api, it => it::format(&self.fields)).is_some()
    }

    /// Whether any one plain text would do as the reply, such as a question or several answers joined.
    pub fn takes_plain_text(&self) -> bool {
        !self.is_formatted() && !self.has_tools() && self.fields["n"].count() <= 1
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn has_images(&self) -> bool {
        self.messages.iter().any(Message::has_images)
    }

    /// The same request with the role `Note` for each user message that no person wrote, such as an agent's account
    /// of its environment. They are still sent as they are. `None` if there are none, or nothing else.
    pub fn with_notes_marked(&self, is_note: impl Fn(&str) -> bool) -> Option<Self> {
        let users = || self.messages.iter().enumerate().filter(|(_, message)| message.role == Role::User);
        users().nth(1).filter(|_| self.messages.iter().all(|message| message.role != Role::Note))?;
        let is_marked_up = |message: &Message| message.text_json().bytes().iter().take(8).any(|it| b"<#".contains(it));
        let notes = users().filter(|(_, it)| is_marked_up(it) && is_note(&it.text()) && !it.has_images());
        let notes: Vec<usize> = notes.map(|(position, _)| position).collect();
        let mut marked = (1..users().count()).contains(&notes.len()).then(|| self.clone())?;
        notes.into_iter().for_each(|position| marked.messages[position].role = Role::Note);
        Some(marked)
    }

    pub fn latest_user_position(&self) -> Option<usize> {
        self.messages.iter().rposition(|message| message.role == Role::User)
    }

    pub fn latest_user_text(&self) -> Cow<'_, str> {
        self.latest_user_position().map(|position| self.messages[position].text()).unwrap_or_default()
    }

    /// Whether the model is to go on from a tool's result.
    pub fn continues(&self) -> bool {
        let mut latest = self.messages.iter().rev().map(|message| message.role);
        latest.find(|role| *role != Role::Note && !role.instructs()) == Some(Role::Tool)
    }

    /// What to search by: the latest user message and the one before it, each cut short.
    pub fn last_questions(&self) -> Vec<String> {
        let asked = self.messages.iter().rev().filter(|message| message.role == Role::User);
        asked.take(2).map(|message| abridged(&message.text(), 600).into()).collect()
    }

    /// The messages in the neutral form, without the top-level instructions.
    pub fn turns(&self) -> Result<Vec<Turn>, ApiError> {
        self.read_turns(&self.messages, &mut Dropped::default())
    }

    pub(super) fn read_turns(&self, messages: &[Message], dropped: &mut Dropped) -> Result<Vec<Turn>, ApiError> {
        let mut turns = Vec::with_capacity(messages.len());
        for message in messages {
            match &message.source {
                Source::Entry(entry) => for_client!(self.api, it => it::read_turns(entry, &mut turns, dropped))?,
                Source::Made(turn) => turns.push(Turn::clone(turn)),
                Source::Piece | Source::Field => {}
            }
        }
        Ok(turns)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Json> {
        self.messages.iter().filter_map(|it| if let Source::Entry(entry) = &it.source { Some(entry) } else { None })
    }
}
