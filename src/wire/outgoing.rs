//! The request as one backend gets it: the client's bytes with the route's changes, or else a translation.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use pointsman_base::error::ApiError;

use super::{
    CallIds, ClientApi, Concessions, Dialect, Json, JsonSupport, Memory, Message, Negotiable, Protocol, ReplyReader,
    Request, Role, ToolChoice, Turn, chat,
    dialect::refuses_sampling,
    dropped::Dropped,
    history::{History, Renamed},
    json::Object,
    memory::Requester,
    message::Source,
    neutral::{Format, Options},
    object,
    protocol::{for_backend, for_client},
    writing::Writing,
};

/// Fields by which a client has OpenRouter, Anthropic or LiteLLM answer with a model that the route did not choose.
const OTHER_MODELS: &[&str] = &["models", "fallbacks"];

pub struct Outgoing {
    pub protocol: Protocol,
    /// Below the backend's base URL. It may have a query.
    pub path: std::borrow::Cow<'static, str>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// In pieces, so that what the client sent need not be copied.
    pub body: Vec<Bytes>,
    pub dropped: Vec<String>,
    pub negotiable: Negotiable,
    pub reader: ReplyReader,
}

impl Request {
    /// `is_relayed` says that a reply in the client's own protocol will be passed on unread.
    pub fn outgoing(
        &self,
        dialect: &Dialect,
        concessions: Concessions,
        memory: &Memory,
        is_relayed: bool,
    ) -> Result<Outgoing, ApiError> {
        let written_in = |protocol| self.written_in(protocol, dialect, concessions, memory, is_relayed);
        let Some((first, others)) = dialect.protocols.split_first().filter(|_| !dialect.speaks(self.api)) else {
            return written_in(self.api.protocol());
        };
        // Another of the backend's protocols may carry what the first cannot.
        written_in(*first).or_else(|error| others.iter().find_map(|other| written_in(*other).ok()).ok_or(error))
    }

    fn written_in(
        &self,
        protocol: Protocol,
        dialect: &Dialect,
        concessions: Concessions,
        memory: &Memory,
        is_relayed: bool,
    ) -> Result<Outgoing, ApiError> {
        let is_translated = protocol != self.api.protocol();
        let own_model = self.model().filter(|_| dialect.model.is_none());
        let model = dialect.model.as_deref().or(own_model.as_deref());
        let mut writing = Writing {
            quirks: dialect.quirks,
            model: model.unwrap_or_default(),
            streams: self.streams(),
            concessions,
            has_own_settings: is_translated,
            context_in: (!self.edits.context.is_empty())
                .then(|| self.context_position().map_or(Role::System, |_| Role::User)),
            dropped: Dropped::default(),
            negotiable: Negotiable::default(),
            hides_usage: false,
        };
        let id_rule = dialect.quirks.call_ids.max(if is_translated { CallIds::Plain } else { CallIds::Any });
        let requester = Requester::of(self);
        let mut history = History::new(dialect, protocol, &concessions, memory, &requester, id_rule);
        let mut fields = Object::default();
        let mut renamed = Renamed::new();
        if is_translated {
            let mut conversation = self.conversation(&mut history, &mut writing.dropped)?;
            renamed = conversation.rename_tools();
            fields.set("model", model.filter(|_| protocol != Protocol::Gemini));
            for_backend!(protocol, it => it::write_request(&conversation, &mut fields, &mut writing))?;
            writing.set(protocol, conversation.options, false, &mut fields)?;
        } else {
            self.check_params()?;
            fields = self.patched(&mut history, &writing)?;
            fields.set("model", &dialect.model);
            for key in OTHER_MODELS.iter().filter(|_| dialect.model.is_some()) {
                if fields[key].exists() {
                    fields.remove(key);
                    writing.dropped.add(key);
                }
            }
        }
        writing.negotiable.state = history.sends_state;
        self.set_route_settings(protocol, &mut fields, &mut writing)?;
        let path = for_backend!(protocol, it => it::finish(&mut fields, &mut writing));
        let mut headers = if is_translated { Vec::new() } else { self.headers.clone() };
        if protocol == Protocol::Messages {
            super::messages::add_version(&mut headers);
        }
        let memory = self.has_tools().then(|| (memory.clone(), requester));
        let decodes = is_translated || !is_relayed;
        let maker = Arc::clone(&dialect.maker);
        let reader = ReplyReader::new(protocol, maker, decodes, writing.hides_usage, renamed, memory);
        let dropped = writing.dropped.0;
        let negotiable = writing.negotiable;
        Ok(Outgoing { protocol, path, headers, body: fields.to_pieces(), dropped, negotiable, reader })
    }

    /// The gateway's wishes, and then the route's `params`.
    fn set_route_settings(
        &self,
        protocol: Protocol,
        fields: &mut Object,
        writing: &mut Writing,
    ) -> Result<(), ApiError> {
        let mut wishes = self.edits.wishes.clone();
        let params = &self.edits.params;
        wishes.format.take_if(|_| params.iter().any(|(key, _)| key == "response_format"));
        if params.iter().any(|(key, _)| key == "temperature") {
            wishes.temperature = Json::default();
        }
        if wishes.format.is_some() || wishes.temperature.exists() || wishes.output_limit.is_some() {
            writing.set(protocol, wishes, true, fields)?;
        }
        if params.iter().next().is_none() {
            return Ok(());
        }
        if protocol != Protocol::Chat {
            writing.set(protocol, chat::options_in(params), false, fields)?;
        } else if chat::output_limit(params).is_some() {
            // One limit under two names: the client's must not outlive the route's.
            let other = if params["max_tokens"].exists() { "max_completion_tokens" } else { "max_tokens" };
            fields.remove(other);
        }
        for (key, value) in params.iter() {
            match protocol {
                Protocol::Chat => fields.set(key, value),
                _ if !value.exists() => drop(fields.remove(key)),
                // Any other is taken to be a field of the backend's own protocol.
                _ if !chat::OPTION_FIELDS.contains(&key) => fields.set(key, value),
                _ => {}
            }
        }
        Ok(())
    }

    /// The client's own fields, with the gateway's changes to its tools and messages.
    fn patched(&self, history: &mut History, writing: &Writing) -> Result<Object, ApiError> {
        let mut fields = self.fields.clone();
        let edits = &self.edits;
        let (list, system, tool_fields, limit_fields) =
            for_client!(self.api, it => (it::LIST, it::SYSTEM, it::TOOL_FIELDS, it::LIMIT_FIELDS));
        for (is_asked, keys) in [
            (edits.withholds_tools, tool_fields),
            (edits.frees_choice, &["tool_choice"]),
            (edits.lifts_limits, limit_fields),
        ] {
            fields.remove_all(if is_asked { keys } else { &[] });
        }
        if !edits.tools.is_empty() {
            let ours = edits.tools.iter().map(|tool| for_client!(self.api, it => it::write_tool(tool)));
            fields.set("tools", Json::list(ours.chain(fields["tools"].items())));
        }
        let position = self.context_position();
        let closing = if position.is_none() { &*edits.context } else { "" };
        let mut instructions = Some((&*edits.prompt, closing)).filter(|texts| *texts != ("", ""));
        if let Some((system, (opening, closing))) = system.and_then(|system| Some((system, instructions.take()?))) {
            fields.set(system, surrounded(self.api, &fields[system], opening, closing));
        }
        let mut entries = Vec::with_capacity(self.messages.len() + 1);
        let mut has_changed = edits.changes_messages;
        for (index, message) in self.messages.iter().enumerate() {
            has_changed |= self.add_entries(message, &mut entries, history, writing)?;
            let texts = match position == Some(index) {
                true => Some((&*edits.context, "")),
                false => instructions.take_if(|_| message.role.instructs()),
            };
            if let Some(((opening, closing), entry)) = texts.zip(entries.last_mut()) {
                *entry = entry.with("content", surrounded(self.api, &entry.get("content"), opening, closing));
                has_changed = true;
            }
        }
        if let Some((opening, closing)) = instructions {
            let content = surrounded(self.api, &Json::default(), opening, closing);
            entries.insert(0, object! {"role": "system", "content": content});
            has_changed = true;
        }
        if has_changed {
            fields.set(list, entries);
        }
        Ok(fields)
    }

    /// Returns whether they differ from what the client sent.
    fn add_entries(
        &self,
        message: &Message,
        entries: &mut Vec<Json>,
        history: &mut History,
        writing: &Writing,
    ) -> Result<bool, ApiError> {
        let mut turns = match &message.source {
            Source::Piece | Source::Field => return Ok(false),
            Source::Made(turn) => vec![Turn::clone(turn)],
            Source::Entry(entry) => {
                let mended = for_client!(self.api, it => it::mend(entry, message.role, history, writing.quirks));
                entries.extend(mended.iter().flatten().cloned().chain(mended.is_none().then(|| entry.clone())));
                return Ok(mended.is_some());
            }
        };
        for turn in &mut turns {
            history.fit(turn);
        }
        entries.extend(for_client!(self.api, it => it::write_turns(&turns, writing.quirks))?);
        Ok(true)
    }
}

/// Content with text before and after it. A list of parts stays a list, and the client's own escapes survive.
fn surrounded(api: ClientApi, content: &Json, opening: &str, closing: &str) -> Json {
    if !content.is_list() {
        return Json::joined([&Json::of(opening), content, &Json::of(closing)], "\n\n");
    }
    let kind = for_client!(api, it => it::TEXT_PART);
    let part = |text: &str| (!text.is_empty()).then(|| object! {"type": kind, "text": text});
    let mut parts: Vec<Json> = content.items().collect();
    let start = parts.iter().take_while(|part| api == ClientApi::Messages && super::messages::must_lead(part)).count();
    parts.splice(start..start, part(opening));
    Json::list(parts.into_iter().chain(part(closing)))
}

impl Writing<'_> {
    /// Writes the options that the model takes. `are_wishes` says that the client did not ask for them.
    fn set(
        &mut self,
        to: Protocol,
        mut options: Options,
        are_wishes: bool,
        fields: &mut Object,
    ) -> Result<(), ApiError> {
        let mut give_up = |name: &str| {
            if !are_wishes {
                self.dropped.add(name);
            }
        };
        let sampling =
            [("temperature", &mut options.temperature), ("top_p", &mut options.top_p), ("top_k", &mut options.top_k)];
        for (name, value) in sampling.into_iter().filter(|(_, value)| value.exists()) {
            if self.concessions.no_sampling || refuses_sampling(self.model) {
                *value = Json::default();
                give_up(name);
            }
            self.negotiable.sampling |= value.exists();
        }
        if options.effort.take_if(|effort| self.concessions.refuses(*effort)).is_some() {
            give_up("reasoning_effort");
        }
        if options.tool_choice.take_if(|choice| choice.is_forced() && self.concessions.no_forced_tool).is_some() {
            give_up("tool_choice");
        }
        if are_wishes && options.format.is_some() {
            let level = self.quirks.json.max(self.concessions.json);
            self.negotiable.json = Some(level).filter(|level| *level != JsonSupport::None);
            options.format = match level {
                JsonSupport::Schema => options.format,
                JsonSupport::AnyObject => Some(Format::AnyJson),
                JsonSupport::None => None,
            };
        }
        self.negotiable.effort = options.effort.or(self.negotiable.effort);
        self.negotiable.forced_tool |= options.tool_choice.as_ref().is_some_and(ToolChoice::is_forced);
        self.has_own_settings = true;
        for_backend!(to, it => it::write_options(&options, fields, self))
    }
}
