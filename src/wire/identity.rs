//! What tells one conversation or request from another, with no session.

use super::{Json, Request, Role, message::Source, protocol::for_client};

/// Fields that ask for more than a text, or for one that depends on what a provider holds.
const UNREPEATABLE: &[&str] =
    &["audio", "web_search_options", "conversation", "prompt", "mcp_servers", "container", "top_logprobs", "plugins"];
/// Fields that say who asks, and change nothing of the answer.
const OF_THE_REQUESTER: &[&str] = &["user", "safety_identifier", "metadata", "prompt_cache_key"];
const MAX_REPEATABLE_BYTES: usize = 256 << 10;
/// How many lots conversations are spread over.
pub const LOTS: usize = 10_000;

impl Request {
    /// Whether no model has spoken yet.
    pub fn is_opening(&self) -> bool {
        self.messages.iter().all(|message| !matches!(message.role, Role::Assistant | Role::Tool))
    }

    /// Whether an earlier reply's text could stand for this one's.
    pub fn is_repeatable(&self) -> bool {
        let asks_for_more = UNREPEATABLE.iter().any(|key| self.fields[key].exists())
            || ["logprobs", "background"].iter().any(|key| self.fields[key].is_true())
            || self.fields["n"].count() > 1;
        let size: usize = self.fields.iter().map(|(_, value)| value.bytes().len()).sum();
        !asks_for_more && !self.has_tools() && size <= MAX_REPEATABLE_BYTES
    }

    /// The user's one message, if that is all that has been said and it is nothing but text.
    pub fn lone_question(&self) -> Option<String> {
        let mut spoken = self.messages.iter().filter(|message| !message.role.instructs());
        let message = spoken.next().filter(|first| first.role == Role::User && spoken.next().is_none())?;
        message.content.items().all(|part| part.get("text").is_text()).then(|| message.text().into())
    }

    /// Equal for two requests only if they ask the same, streamed or not. It can leave out who asks, and what users say.
    pub fn digest(&self, with_requester: bool, with_user_messages: bool) -> blake3::Hash {
        let canonical = |json: &Json| {
            let mut value = json.value();
            value.sort_all_objects();
            // What cannot be decoded must not pass for what is absent.
            if value.is_null() { json.to_string().into() } else { value }
        };
        let list = for_client!(self.api, it => it::LIST);
        let counts = |key: &str| {
            !["stream", "stream_options", list].contains(&key) && (with_requester || !OF_THE_REQUESTER.contains(&key))
        };
        let fields = self.fields.iter().filter(|(key, _)| counts(key)).map(|(key, value)| (key, canonical(value)));
        let messages = self.messages.iter().map(|message| match &message.source {
            _ if message.role == Role::User && !with_user_messages => serde_json::Value::Null,
            Source::Entry(entry) => canonical(entry),
            _ => canonical(&message.content),
        });
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let owner = self.owner.as_deref().filter(|_| with_requester);
        let fields = fields.collect::<std::collections::BTreeMap<_, _>>();
        let whole = (self.api.name(), owner, fields, messages.collect::<Vec<_>>(), headers.collect::<Vec<_>>());
        blake3::hash(Json::of(&whole).bytes())
    }

    /// The same for every turn of a conversation, on every gateway. `None` if no user has spoken.
    ///
    /// The instructions are left out, because clients put the time and the like in them.
    pub fn conversation_id(&self) -> Option<u64> {
        self.turn_ids().next()
    }

    /// The conversation's lot, by which a `split` picks its side.
    pub fn lot(&self) -> u16 {
        self.known_lot.unwrap_or_else(|| (self.conversation_id().unwrap_or(u64::MAX) % LOTS as u64) as u16)
    }

    /// One for each user message, made from it and from those before it. Only their text counts, because clients move
    /// cache marks about.
    pub fn turn_ids(&self) -> impl Iterator<Item = u64> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.owner.as_deref().unwrap_or_default().as_bytes()).update(b"\0").update(self.user().bytes());
        self.messages.iter().filter(|message| message.role == Role::User).map(move |message| {
            let mut bytes = [0; 8];
            hasher.update(b"\0").update(message.text().as_bytes()).finalize_xof().fill(&mut bytes);
            u64::from_le_bytes(bytes)
        })
    }
}
