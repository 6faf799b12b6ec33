//! The request as one backend gets it: the client's bytes with the route's changes, or else a translation.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use pointsman_base::error::ApiError;

use super::{
    Concessions, Dialect, Family, Json, JsonSupport, LimitField, Memory, Message, Model, Negotiable, Protocol, Quirks,
    ReasoningField, ReplyReader, Request, Role, chat,
    dropped::Dropped,
    history::{History, Renamed},
    json::Object,
    memory::Requester,
    mending::mend,
    messages,
    neutral::{Effort, Format, Options},
    protocol::{for_backend, for_client},
    reply_reader::Expected,
    stop_sequences::StopSequences,
    tables::{
        refusals::{Feature, Features},
        thinking::Thinking,
    },
    writing::Writing,
};

/// Fields by which a client has OpenRouter, Anthropic or LiteLLM answer with a model that the route did not choose.
pub(super) const OTHER_MODELS: &[&str] = &["models", "fallbacks"];

/// What is posted to a backend.
#[derive(PartialEq)]
pub struct Call {
    pub protocol: Protocol,
    /// Below the backend's base URL. It may have a query.
    pub path: Cow<'static, str>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// In pieces, so that what the client sent need not be copied. With none, the call is a GET.
    pub body: Vec<Bytes>,
}

pub struct Outgoing {
    pub call: Call,
    pub dropped: Vec<String>,
    pub negotiable: Negotiable,
    pub reader: ReplyReader,
}

/// What is the same in whichever protocol a request is written.
struct Addressee<'a> {
    dialect: &'a Dialect,
    model: Model<'a>,
    thinking: Option<&'static Thinking>,
    concessions: Concessions,
    refused: Features,
    memory: &'a Memory,
    is_relayed: bool,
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
        let name = self.model_at(dialect.model.as_deref());
        let model = Model::new(dialect.provider, &name);
        let thinking = Thinking::of(&model);
        let effort = self.effort().and_then(|asked| asked.nearest_among(thinking.map_or(&Effort::ALL, |it| it.levels)));
        let refused = concessions.refused.with_those_of(&model, effort, messages::has_new_version(&self.headers));
        self.check_attachments(refused)?;
        let to = Addressee { dialect, model, thinking, concessions, refused, memory, is_relayed };
        let needs_responses = (refused.has(Feature::Chat) || (refused.has(Feature::ChatTools) && self.has_tools()))
            && dialect.protocols.contains(&Protocol::Responses);
        let own = self.api.protocol();
        let first = match dialect.protocols.first() {
            Some(first) if !dialect.speaks(self.api) => *first,
            _ => own,
        };
        let first = if first == Protocol::Chat && needs_responses { Protocol::Responses } else { first };
        // Another of the backend's protocols may carry what the first cannot.
        let mut others = dialect.protocols.iter().filter(|other| **other != first && first != own);
        self.written_in(first, &to).or_else(|error| others.find_map(|it| self.written_in(*it, &to).ok()).ok_or(error))
    }

    /// The route's, or else the client's.
    pub(super) fn effort(&self) -> Option<Effort> {
        chat::effort(&self.edits.params).or_else(|| for_client!(self.api, it => it::effort(&self.fields)))
    }

    /// These cannot be left out, so the request is for another backend.
    fn check_attachments(&self, refused: Features) -> Result<(), ApiError> {
        let what = match () {
            () if refused.has(Feature::Files) && self.messages.iter().any(Message::has_files) => "file",
            () if refused.has(Feature::Images) && self.has_images() => "picture",
            () => return Ok(()),
        };
        let message =
            format!("The conversation holds a {what}, and the backend takes none. Give it a `fallback` that does.");
        Err(ApiError::invalid("messages", message))
    }

    fn written_in(&self, protocol: Protocol, to: &Addressee) -> Result<Outgoing, ApiError> {
        let Addressee { dialect, memory, .. } = *to;
        let mut writing = self.writing(protocol, to);
        let requester = Requester::of(self);
        let mut history = History::new(&dialect.maker, protocol, &writing, memory, &requester);
        let mut fields = Object::default();
        let mut renamed = Renamed::new();
        if writing.is_translated {
            let mut conversation = self.conversation(&mut history, &mut writing.dropped)?;
            renamed = conversation.rename_tools();
            fields.set("model", Some(to.model.name).filter(|name| protocol != Protocol::Gemini && !name.is_empty()));
            for_backend!(protocol, it => it::write_request(&conversation, &mut fields, &mut writing))?;
            writing.set(protocol, &conversation.options, &mut fields)?;
        } else {
            self.check_params()?;
            fields = self.patched(&mut history, &mut writing)?;
            let chosen = dialect.model.as_ref().or(self.edits.model.as_ref());
            fields.set("model", chosen);
            for key in OTHER_MODELS.iter().filter(|_| chosen.is_some()) {
                if fields[key].exists() {
                    fields.remove(key);
                    writing.dropped.add(key);
                }
            }
        }
        self.set_route_settings(protocol, &mut fields, &mut writing)?;
        mend(protocol, &mut fields, &mut writing)?;
        let path = for_backend!(protocol, it => it::finish(&mut fields, &mut writing))?;
        let path = if self.edits.compacts { format!("{path}/compact").into() } else { path };
        let headers = if writing.is_translated { Vec::new() } else { self.headers.clone() };
        let mut call = Call { protocol, path, headers, body: Vec::new() };
        dialect.platform.wrap(&mut call, &mut fields, &mut writing)?;
        call.body = fields.to_pieces();
        let expected = Expected {
            decodes: writing.is_translated || !to.is_relayed || !writing.stops.is_empty(),
            hides_usage: writing.hides_usage,
            wants_json: writing.wants_json,
            stops: writing.stops,
            renamed,
        };
        let memory = self.has_tools().then(|| (memory.clone(), requester));
        let reader = ReplyReader::new(protocol, Arc::clone(&dialect.maker), expected, memory);
        Ok(Outgoing { call, dropped: writing.dropped.0, negotiable: writing.negotiable, reader })
    }

    fn writing<'a>(&'a self, protocol: Protocol, to: &'a Addressee) -> Writing<'a> {
        let is_translated = protocol != self.api.protocol();
        let is_claude = to.model.family == Some(Family::Claude);
        let is_clients_choice =
            self.model().is_some_and(|asked| asked.ends_with(to.model.name) && self.model_at(None) == to.model.name);
        let may_mend = is_translated || !is_clients_choice || self.origin.is_none();
        Writing {
            quirks: self.quirks_for(to),
            platform: to.dialect.platform,
            own_betas: &to.dialect.own_betas,
            model: &to.model,
            thinking: to.thinking,
            streams: self.streams(),
            concessions: to.concessions,
            refused: to.refused,
            is_translated,
            may_mend,
            original: &self.fields,
            has_own_settings: is_translated || (may_mend && is_claude),
            can_apply_stops: to.refused.has(Feature::Stop) && self.beyond_one_text().is_none(),
            context_in: (!self.edits.context.is_empty())
                .then(|| self.context_position().map_or(Role::System, |_| Role::User)),
            dropped: Dropped::default(),
            negotiable: Negotiable::default(),
            hides_usage: false,
            stops: StopSequences::default(),
            wants_json: false,
        }
    }

    /// The provider's, as they bear on this model and this request.
    fn quirks_for(&self, to: &Addressee) -> Quirks {
        let mut quirks = to.dialect.quirks;
        quirks.relays_cache_marks &= to.model.family == Some(Family::Claude);
        quirks.knows_developer_role &= !to.refused.has(Feature::DeveloperRole);
        quirks.stream_usage &= !to.refused.has(Feature::StreamOptions);
        quirks.metadata_needs_store |= to.refused.has(Feature::UnstoredMetadata);
        let was_told = to.concessions.refused.has(Feature::OldLimitName);
        if was_told || (quirks.limit_field.is_none() && to.refused.has(Feature::OldLimitName)) {
            quirks.limit_field = Some(LimitField::MaxCompletionTokens);
        }
        if quirks.reasoning.is_required() || to.refused.has(Feature::MissingReasoning) {
            quirks.reasoning =
                if self.has_tools() { ReasoningField::RequiredInEveryReply } else { ReasoningField::RequiredWithCalls };
        }
        quirks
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
        if params.iter().any(|(key, _)| key == "temperature") || writing.refuses(Feature::Temperature) {
            wishes.temperature = Json::default();
        }
        if wishes.format.is_some() || wishes.temperature.exists() || wishes.output_limit.is_some() {
            wishes.format = wishes.format.and_then(|format| writing.wished_format(format));
            writing.set(protocol, &wishes, fields)?;
        }
        if params.iter().next().is_none() {
            return Ok(());
        }
        if protocol != Protocol::Chat {
            writing.set(protocol, &chat::options_in(params), fields)?;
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
}

impl Writing<'_> {
    fn set(&mut self, to: Protocol, options: &Options, fields: &mut Object) -> Result<(), ApiError> {
        self.has_own_settings = true;
        for_backend!(to, it => it::write_options(options, fields, self))
    }

    /// As much of the gateway's own format as the backend can enforce.
    fn wished_format(&mut self, format: Format) -> Option<Format> {
        let level = self.json_support();
        self.wants_json = true;
        self.negotiable.is_own_format = true;
        self.negotiable.json = Some(level).filter(|level| *level != JsonSupport::None);
        match level {
            JsonSupport::Schema => Some(format),
            JsonSupport::AnyObject => Some(Format::AnyJson),
            JsonSupport::None => None,
        }
    }
}
