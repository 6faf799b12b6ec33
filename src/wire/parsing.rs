//! From a client's bytes to a `Request`, and the questions whose answers depend on its protocol.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use pointsman_base::error::ApiError;

use super::{
    ClientApi, Json, Message, Request, Role, Tool, ToolChoice, Turn,
    dropped::Dropped,
    json::{Flaw, MAX_DEPTH, Object, shape::Shape},
    message::Source,
    protocol::for_client,
};

const MAX_MESSAGES: usize = 10_000;

pub fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body)
}

/// The top level of a body that no backend could read otherwise than the gateway does.
pub(super) fn checked_fields(body: &Bytes, shape: &'static Shape, param: &'static str) -> Result<Object, ApiError> {
    let body = body.slice_ref(without_bom(body));
    let not_json = |message| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", message);
    let invalid = |cause: String| not_json(format!("The body is not a valid JSON request: {cause}."));
    let json = Json::checked(&body, shape).map_err(|flaw| match flaw {
        Flaw::TooDeep => not_json(format!("The body is nested more deeply than the limit of {MAX_DEPTH} levels.")),
        Flaw::Invalid => invalid(syntax_error(&body)),
        Flaw::Ambiguous(key) => match Json::parse(&body).map(|json| Object::of(&json)) {
            Some(Err(cause)) => invalid(cause),
            _ => ambiguous(if shape.keys.contains(&key) { key } else { param }, key),
        },
    })?;
    let fields = Object::of(&json).map_err(invalid)?;
    if fields["model"].exists() && !fields["model"].is_text() {
        return Err(ApiError::invalid("model", "`model` must be a string."));
    }
    Ok(fields)
}

/// Read as a raw value, so that the error gives a place and quotes none of the user's text.
fn syntax_error(body: &[u8]) -> String {
    let error = serde_json::from_slice::<&serde_json::value::RawValue>(body).err();
    error
        .filter(|_| body.trim_ascii_start().starts_with(b"{"))
        .map_or("it must be an object".into(), |it| it.to_string())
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
        let mut request = Self { api, fields, messages, origin: Some(fastrand::u64(..)), ..Self::default() };
        let Some(input) = request.input_with_summaries() else { return Ok(request) };
        request.fields.set(name, input);
        Self::of_fields(api, request.fields)
    }

    /// From messages as Chat Completions writes them, which is how users' files hold conversations.
    pub fn of_chat_messages(messages: &[serde_json::Value]) -> Result<Self, ApiError> {
        Self::parse(ClientApi::Chat, super::object! {"messages": Json::of(messages)}.bytes())
    }

    /// Keeps those of the client's headers that a backend of the same protocol must see.
    pub fn take_headers(&mut self, headers: &HeaderMap) {
        if self.api == ClientApi::Messages {
            let own = headers.iter().filter(|(name, _)| super::messages::is_protocol_header(name));
            self.headers = own.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
    }

    /// The end user, as the client names them.
    pub fn user(&self) -> Json {
        for_client!(self.api, it => it::user(&self.fields))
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
        !self.is_formatted() && !self.has_tools() && self.beyond_one_text().is_none()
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
}
