//! A request that passes through: the client's own fields, with the gateway's changes to its tools and messages.

use pointsman_base::error::ApiError;

use super::{
    ClientApi, Json, Message, Request, Turn, history::History, json::Object, message::Source, object,
    protocol::for_client, writing::Writing,
};

impl Request {
    pub(super) fn patched(&self, history: &mut History, writing: &mut Writing) -> Result<Object, ApiError> {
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
        writing: &mut Writing,
    ) -> Result<bool, ApiError> {
        let mut turns = match &message.source {
            Source::Piece | Source::Field => return Ok(false),
            Source::Made(turn) => vec![Turn::clone(turn)],
            Source::Entry(entry) => {
                let mended = for_client!(self.api, it => it::mend(entry, message, history, writing));
                entries.extend(mended.iter().flatten().cloned().chain(mended.is_none().then(|| entry.clone())));
                return Ok(mended.is_some());
            }
        };
        for turn in &mut turns {
            history.fit(turn);
        }
        entries.extend(for_client!(self.api, it => it::write_turns(&turns, writing))?);
        Ok(true)
    }
}

/// Content with text before and after it. A list of parts stays a list, and the client's own escapes survive.
pub(super) fn surrounded(api: ClientApi, content: &Json, opening: &str, closing: &str) -> Json {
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
