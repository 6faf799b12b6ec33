//! Makes a conversation's past acceptable to one backend, whichever backends wrote it.

use std::{borrow::Cow, collections::HashMap};

use super::{
    CallIds, Json, Memory, Part, Protocol, Quirks, ReasoningField, Role, Turn,
    memory::Requester,
    neutral::{Reasoning, State},
    tables::refusals::Feature,
    writing::Writing,
};

/// Their ids are compared pair by pair.
const MAX_PASSING_CALLS: usize = 16;

/// Tools that went to the backend under another name: that name, and their own.
pub type Renamed = Vec<(String, String)>;

pub(super) struct History<'a> {
    maker: &'a str,
    quirks: Quirks,
    protocol: Protocol,
    memory: &'a Memory,
    requester: &'a Requester,
    takes_state: bool,
    id_rule: CallIds,
    /// What each id that had to change now stands for.
    new_ids: HashMap<String, String>,
    /// How many calls have had each id. Some servers number every reply's calls from 0.
    repeats: HashMap<String, usize>,
    /// Some state was another backend's.
    pub has_foreign_state: bool,
}

impl<'a> History<'a> {
    pub fn new(
        maker: &'a str,
        protocol: Protocol,
        writing: &Writing,
        memory: &'a Memory,
        requester: &'a Requester,
    ) -> Self {
        let quirks = writing.quirks;
        let is_refused = protocol == Protocol::Chat && quirks.reasoning == ReasoningField::Refused;
        let id_rule = quirks.call_ids.max(if writing.is_translated { CallIds::Plain } else { CallIds::Any });
        Self {
            maker,
            quirks,
            protocol,
            memory,
            requester,
            takes_state: !writing.refuses(Feature::State) && !is_refused,
            id_rule,
            new_ids: HashMap::new(),
            repeats: HashMap::new(),
            has_foreign_state: false,
        }
    }

    pub fn renames_calls(&self) -> bool {
        !self.new_ids.is_empty()
    }

    /// In place of `fit`, for a reply with these calls' ids and no reasoning: true if it is sure to need no change. An
    /// agent's history is mostly such replies, and they then need not be read.
    pub fn lets_pass(&mut self, ids: &[Json]) -> bool {
        let passes = |(index, id): (usize, &Json)| {
            let text = id.text();
            let is_first = || !self.repeats.contains_key(&*text) && ids[..index].iter().all(|it| it.text() != text);
            !self.needs_stand_in()
                && (self.id_rule == CallIds::Any || (is_acceptable(&text, self.id_rule) && is_first()))
                && !self.memory.may_know(self.requester, &text)
        };
        let all_pass = ids.len() <= MAX_PASSING_CALLS && ids.iter().enumerate().all(passes);
        if all_pass && self.id_rule != CallIds::Any {
            self.repeats.extend(ids.iter().map(|id| (id.text().into(), 1)));
        }
        all_pass
    }

    fn needs_stand_in(&self) -> bool {
        self.protocol == Protocol::Chat && (self.quirks.reasoning.is_required() || self.quirks.needs_signatures)
    }

    /// Returns whether the turn had to change. Turns must come in their order.
    pub fn fit(&mut self, turn: &mut Turn) -> bool {
        (turn.role == Role::Assistant && self.fit_reasoning(turn)) | self.fit_ids(turn)
    }

    fn fit_reasoning(&mut self, turn: &mut Turn) -> bool {
        let is_reasoning = |part: &Part| matches!(part, Part::Reasoning(_));
        let remembered: Vec<_> = turn.calls().map(|call| self.memory.before(self.requester, call)).collect();
        // Chat's reasoning has no signature to be known by, only its call.
        let caller = remembered.iter().flatten().find_map(|all| Some(all.first()?.state.as_ref()?.maker.clone()));
        let mut has_changed = false;
        turn.parts.retain(|part| {
            let Part::Reasoning(reasoning) = part else { return true };
            let is_kept = self.keeps(reasoning, caller.as_deref());
            has_changed |= !is_kept || reasoning.state.as_ref().is_some_and(|state| !state.maker.is_empty());
            is_kept
        });
        if remembered.iter().any(Option::is_some) && !turn.parts.iter().any(is_reasoning) {
            let mut remembered = remembered.into_iter();
            for part in std::mem::take(&mut turn.parts) {
                let before = part.call().and_then(|_| remembered.next().flatten()).unwrap_or_default();
                let own: Vec<_> =
                    before.iter().filter(|it| self.keeps(it, None)).cloned().map(Part::Reasoning).collect();
                // A reply's reasoning opens it, but a signature of Gemini's stays with its call.
                let is_first_call = turn.calls().next().is_none() && self.protocol != Protocol::Gemini;
                let position = if is_first_call { 0 } else { turn.parts.len() };
                has_changed |= !own.is_empty();
                turn.parts.splice(position..position, own);
                turn.parts.push(part);
            }
        }
        has_changed || (self.needs_stand_in() && turn.calls().next().is_some() && !turn.parts.iter().any(is_reasoning))
    }

    /// State that nothing is known of is taken to be this backend's. If it is not, the backend will say so.
    pub fn keeps(&mut self, reasoning: &Reasoning, caller: Option<&str>) -> bool {
        let is_own = |state: &State| match &*state.maker {
            "" => self.memory.maker_of(state).as_deref().or(caller).is_none_or(|maker| maker == self.maker),
            maker => maker == self.maker,
        };
        let is_kept = reasoning.state.as_ref().is_some_and(|state| {
            let is_unsigned = state.protocol == Protocol::Messages
                && !state.data.at(["signature", "data"]).iter().any(|it| it.has_text());
            self.takes_state
                && state.protocol == self.protocol
                && !(is_unsigned && self.quirks.needs_signatures)
                && is_own(state)
        });
        self.has_foreign_state |= !is_kept;
        is_kept
    }

    fn fit_ids(&mut self, turn: &mut Turn) -> bool {
        let mut has_changed = false;
        for part in turn.parts.iter_mut().filter(|_| self.id_rule != CallIds::Any) {
            let id = match part {
                Part::Call(call) => {
                    let repeats = self.repeats.entry(call.id.clone()).or_default();
                    let new = acceptable_id(&call.id, self.id_rule, *repeats);
                    *repeats += 1;
                    if new != call.id {
                        self.new_ids.insert(call.id.clone(), new.into());
                    }
                    &mut call.id
                }
                Part::Result(result) => &mut result.call_id,
                _ => continue,
            };
            if let Some(new) = self.new_ids.get(id) {
                id.clone_from(new);
                has_changed = true;
            }
        }
        has_changed
    }
}

fn is_plain(text: &str, most: usize) -> bool {
    (1..=most).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-'))
}

fn is_acceptable(id: &str, rule: CallIds) -> bool {
    match rule {
        CallIds::Any => true,
        CallIds::Plain => is_plain(id, 40),
        CallIds::NineAlphanumerics => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
    }
}

/// The same input always gives the same id, so that a history stays cached.
pub(super) fn acceptable_id(id: &str, rule: CallIds, repeat: usize) -> Cow<'_, str> {
    let hash = || blake3::hash(format!("{repeat} {id}").as_bytes()).to_hex();
    match rule {
        _ if repeat == 0 && is_acceptable(id, rule) => id.into(),
        CallIds::NineAlphanumerics => hash()[..9].to_string().into(),
        _ => format!("call_{}", &hash()[..24]).into(),
    }
}

/// A tool's name as all providers take it: at most 64 letters, digits, `_` and `-`, and no digit or `-` first.
pub(super) fn acceptable_name(name: &str) -> Option<String> {
    if is_plain(name, 64) && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        return None;
    }
    let plain = name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    let start = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    Some(format!("{start}{}_{}", plain.take(54).collect::<String>(), &blake3::hash(name.as_bytes()).to_hex()[..8]))
}
