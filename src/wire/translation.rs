//! From a request in one protocol to the neutral form, ready to be written in another.

use pointsman_base::error::ApiError;

use super::{
    Json, Part, Request, Role, ToolChoice, Turn,
    dropped::{Dropped, cannot_carry},
    history::{History, Renamed, acceptable_name},
    message::Source,
    neutral::{Conversation, merged},
    protocol::for_client,
};

impl Request {
    pub(super) fn conversation(&self, history: &mut History, dropped: &mut Dropped) -> Result<Conversation, ApiError> {
        let edits = &self.edits;
        let mut options = for_client!(self.api, it => it::read_options(&self.fields, dropped))?;
        let mut tools = edits.tools.clone();
        if !edits.withholds_tools {
            tools.extend(for_client!(self.api, it => it::read_tools(self, dropped))?);
        }
        if let Some(ToolChoice::Named(name)) = options.tool_choice.as_ref().filter(|_| !edits.withholds_tools)
            && !edits.frees_choice
            && tools.iter().all(|tool| tool.name != *name)
        {
            return Err(cannot_carry("tool_choice"));
        }
        if tools.is_empty() || edits.frees_choice {
            options.tool_choice = None;
        }
        options.parallel_calls.take_if(|_| tools.is_empty());
        if edits.lifts_limits {
            options.output_limit = Default::default();
            options.stop = Default::default();
        }
        let mut turns = in_order(self.all_turns(dropped)?);
        for turn in &mut turns {
            history.fit(turn);
            // What a provider's own tools did is retold by the reply's text.
            let is_past = |part: &mut Part| turn.role == Role::Assistant && matches!(part, Part::Native(..));
            for part in turn.parts.extract_if(.., is_past) {
                if let Part::Native(_, part) = part {
                    dropped.add(&part.get("type").text());
                }
            }
        }
        turns.retain(|turn| !turn.parts.is_empty());
        Ok(Conversation { turns, tools, options })
    }

    /// With the top-level instructions, and what the gateway adds.
    pub(super) fn all_turns(&self, dropped: &mut Dropped) -> Result<Vec<Turn>, ApiError> {
        let text = |text: &String| (!text.is_empty()).then(|| Part::Text(Json::of(text)));
        let mut system = Turn { role: Role::System, parts: Vec::from_iter(text(&self.edits.prompt)) };
        if let Some(field) = self.messages.first().filter(|first| matches!(first.source, Source::Field)) {
            system.parts.extend(for_client!(self.api, it => it::read_system(&field.content)));
        }
        let position = self.context_position();
        // A piece of an entry cannot be read without the rest of it.
        let is_start = |position: &usize| !matches!(self.messages[*position].source, Source::Piece);
        let split = position.and_then(|position| (0..=position).rfind(is_start)).unwrap_or(0);
        let mut turns = vec![system];
        turns.extend(self.read_turns(&self.messages[..split], dropped)?);
        let mut later = self.read_turns(&self.messages[split..], dropped)?;
        let asking = later.iter_mut().find(|turn| turn.role == Role::User).filter(|_| position.is_some());
        let context = match asking {
            Some(turn) => turn.parts.splice(0..0, text(&self.edits.context)).next(),
            None => text(&self.edits.context),
        };
        turns.extend(later);
        let leading = turns.iter().take_while(|turn| turn.role.instructs()).count();
        let mut parts: Vec<Part> = turns.drain(..leading).flat_map(|turn| turn.parts).collect();
        parts.extend(context);
        turns.insert(0, Turn { role: Role::System, parts });
        Ok(turns)
    }
}

/// The order that every provider takes: instructions first, and a reply as one message with its results behind it.
pub(super) fn in_order(turns: Vec<Turn>) -> Vec<Turn> {
    let mut ordered = Vec::new();
    let mut waiting = Vec::new();
    let mut unanswered = 0_usize;
    for mut turn in turns {
        // Many chat templates refuse later instructions, and moving them up would change what is cached.
        if turn.role.instructs() && !ordered.is_empty() {
            turn.role = Role::User;
        }
        match turn.role {
            Role::Tool => unanswered = unanswered.saturating_sub(turn.results().count()),
            Role::Assistant if waiting.is_empty() => unanswered += turn.calls().count(),
            Role::Assistant => {
                ordered.append(&mut waiting);
                unanswered = turn.calls().count();
            }
            _ if unanswered > 0 => {
                waiting.push(turn);
                continue;
            }
            _ => {}
        }
        ordered.push(turn);
        if unanswered == 0 {
            ordered.append(&mut waiting);
        }
    }
    merged(ordered.into_iter().chain(waiting), |first, second| first == second)
}

impl Conversation {
    pub(super) fn rename_tools(&mut self) -> Renamed {
        let mut renamed = Vec::new();
        for tool in &mut self.tools {
            renamed
                .extend(acceptable_name(&tool.name).map(|new| (new.clone(), std::mem::replace(&mut tool.name, new))));
        }
        let parts = self.turns.iter_mut().flat_map(|turn| &mut turn.parts);
        let called = parts.filter_map(|part| if let Part::Call(call) = part { Some(&mut call.name) } else { None });
        let forced = if let Some(ToolChoice::Named(name)) = &mut self.options.tool_choice { Some(name) } else { None };
        for name in called.chain(forced) {
            if let Some(new) = acceptable_name(name) {
                *name = new;
            }
        }
        renamed
    }
}
