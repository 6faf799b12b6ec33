//! A client's request: its own bytes, and the answers to what routing asks of them.

use std::{borrow::Cow, sync::Arc};

use http::{HeaderName, HeaderValue};

use super::{ClientApi, Json, Message, Role, Tool, abridged, json::Object, message::Source, neutral::Options};

#[derive(Debug, Clone, Default)]
pub(super) struct Edits {
    pub changes_messages: bool,
    /// Goes in front of the client's instructions.
    pub prompt: String,
    /// Holds for this request alone, so it goes behind all that a provider may have cached.
    pub context: String,
    /// Under the names of Chat Completions, as routes write them.
    pub params: Object,
    /// What the gateway would like, and does without if a backend refuses. `params` outrank it.
    pub wishes: Options,
    pub tools: Vec<Tool>,
    pub withholds_tools: bool,
    pub frees_choice: bool,
    pub lifts_limits: bool,
    /// What a backend that names no model is asked for, in place of the client's name.
    pub model: Option<String>,
    /// It goes to `/responses/compact`.
    pub compacts: bool,
}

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
    /// Set where the text may no longer be the one that the lot was drawn from.
    pub known_lot: Option<u16>,
    /// The same for a client's request and for all that the gateway makes of it by adding to it. Its own have none.
    pub(super) origin: Option<u64>,
}

impl Request {
    /// A request of the gateway's own.
    pub fn new(messages: Vec<Message>) -> Self {
        let mut request = Self::default();
        *request.messages_mut() = messages;
        request
    }

    /// Another request under the same model name, for backends that name no model of their own.
    pub fn with_only(&self, messages: Vec<Message>) -> Self {
        let mut request = Self { owner: self.owner.clone(), ..Self::new(messages) };
        request.fields.set("model", self.fields["model"].detached());
        request.edits.model = self.edits.model.clone();
        request
    }

    pub fn origin(&self) -> Option<u64> {
        self.origin
    }

    pub fn api(&self) -> ClientApi {
        self.api
    }

    pub fn model(&self) -> Option<Cow<'_, str>> {
        Some(&self.fields["model"]).filter(|model| model.exists()).map(Json::text)
    }

    /// The name that a backend is asked for: its own, if it has one.
    pub fn model_at<'a>(&'a self, own: Option<&'a str>) -> Cow<'a, str> {
        own.or(self.edits.model.as_deref()).map(Cow::from).or_else(|| self.model()).unwrap_or_default()
    }

    pub fn streams(&self) -> bool {
        self.fields["stream"].is_true()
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

    /// How many answers it asks for.
    pub fn choices(&self) -> u64 {
        self.fields["n"].count().max(1)
    }

    /// The field that asks for more than a reply that the gateway composes can hold.
    pub fn beyond_one_text(&self) -> Option<&'static str> {
        let field = |name| &self.fields[name];
        let asked = [
            ("n", field("n").count() > 1),
            ("logprobs", field("logprobs").is_true()),
            ("top_logprobs", field("top_logprobs").count() > 0),
            ("include", field("include").mentions("logprobs")),
            ("audio", field("audio").exists()),
            ("background", field("background").is_true()),
        ];
        asked.into_iter().find(|(_, is_asked)| *is_asked).map(|(name, _)| name)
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
        for position in notes {
            marked.messages[position].role = Role::Note;
        }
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

    pub(super) fn entries(&self) -> impl Iterator<Item = &Json> {
        self.messages.iter().filter_map(|it| if let Source::Entry(entry) = &it.source { Some(entry) } else { None })
    }
}
