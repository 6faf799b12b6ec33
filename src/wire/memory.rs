//! What the gateway remembers of models' reasoning, for clients that do not send it back.
//!
//! It is held in this process alone, and nothing depends on it: where it is lost, a backend gets the stand-in that
//! its provider documents.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use moka::sync::Cache;

use super::{
    Completion, Json, Output, Request, Role, ToolCall,
    neutral::{Reasoning, State},
};

const MAX_BYTES: u64 = 64 << 20;
const KEPT_UNUSED: Duration = Duration::from_secs(6 * 3600);
const ENTRY_OVERHEAD: usize = 256;

#[derive(Clone)]
pub struct Memory(Cache<blake3::Hash, Kept>);

#[derive(Clone)]
struct Kept {
    reasoning: Arc<[Reasoning]>,
    /// The conversation that led to a call whose id others may have too.
    past: Option<blake3::Hash>,
    /// The call's name and arguments.
    call: Option<blake3::Hash>,
}

/// Whose reasoning a request may be given.
#[derive(Default)]
pub(super) struct Requester {
    key: Option<Arc<str>>,
    /// The content of each message that is not a model's.
    said: Vec<Json>,
    known_pasts: OnceLock<HashSet<blake3::Hash>>,
}

impl Requester {
    pub fn of(request: &Request) -> Self {
        let said = request.messages.iter().filter(|message| message.role != Role::Assistant);
        Self { key: request.owner.clone(), said: said.map(|it| it.content.clone()).collect(), ..Self::default() }
    }

    /// A digest of the conversation up to each of those messages.
    fn pasts(&self) -> impl Iterator<Item = blake3::Hash> {
        self.said.iter().scan(blake3::Hasher::new(), |past, content| Some(past.update(content.bytes()).finalize()))
    }

    fn has_past(&self, past: blake3::Hash) -> bool {
        self.known_pasts.get_or_init(|| self.pasts().collect()).contains(&past)
    }
}

impl Default for Memory {
    fn default() -> Self {
        let size = |it: &Reasoning| it.text.bytes().len() + it.state.as_ref().map_or(0, |it| it.data.bytes().len());
        let weigh = move |_: &_, kept: &Kept| (ENTRY_OVERHEAD + kept.reasoning.iter().map(size).sum::<usize>()) as u32;
        Self(Cache::builder().max_capacity(MAX_BYTES).weigher(weigh).time_to_idle(KEPT_UNUSED).build())
    }
}

impl Memory {
    /// Each call is kept with the reasoning that led to it, and each signature with its maker.
    pub(super) fn keep(&self, requester: &Requester, reply: &Completion) {
        let mut before = Vec::new();
        for output in &reply.outputs {
            match output {
                Output::Reasoning(text, Some(state)) => {
                    let only_maker = Reasoning {
                        state: Some(State { data: Json::default(), ..state.clone() }),
                        ..Default::default()
                    };
                    let kept = Kept { reasoning: Arc::new([only_maker]), past: None, call: None };
                    for mark in marks(state) {
                        self.0.insert(mark, kept.clone());
                    }
                    before.push(Reasoning { text: Json::of(text), state: Some(state.clone()) });
                }
                Output::Call(call) if !before.is_empty() => {
                    let past = is_numbered(&call.id).then(|| requester.pasts().last()).flatten();
                    let reasoning = std::mem::take(&mut before).into();
                    self.0.insert(call_key(requester, call), Kept { reasoning, past, call: Some(digest_of(call)) });
                }
                _ => {}
            }
        }
    }

    pub(super) fn before(&self, requester: &Requester, call: &ToolCall) -> Option<Arc<[Reasoning]>> {
        let key = Some(call_key(requester, call)).filter(|key| self.0.contains_key(key))?;
        let kept = self.0.get(&key).filter(|kept| kept.call == Some(digest_of(call)))?;
        kept.past.is_none_or(|past| requester.has_past(past)).then_some(kept.reasoning)
    }

    /// False if `before` would find nothing for any call with this id.
    pub(super) fn may_know(&self, requester: &Requester, id: &str) -> bool {
        is_numbered(id) || self.0.contains_key(&key_of(requester, id, &[]))
    }

    /// Who made a state that went to a client as it was.
    pub(super) fn maker_of(&self, state: &State) -> Option<Arc<str>> {
        marks(state).find_map(|mark| Some(self.0.get(&mark)?.reasoning.first()?.state.as_ref()?.maker.clone()))
    }
}

fn marks(state: &State) -> impl Iterator<Item = blake3::Hash> {
    let fields = state.data.at(["signature", "data", "encrypted_content", "id"]);
    fields.into_iter().filter(Json::has_text).map(|mark| blake3::hash(mark.text().as_bytes()))
}

/// Such as `call_0` or `functions.f:0`. Two users of one key can be given the same call with such an id.
fn is_numbered(id: &str) -> bool {
    const MIN_RANDOM_LETTERS: usize = 8;
    id.as_bytes().last_chunk::<MIN_RANDOM_LETTERS>().is_none_or(|last| !last.iter().all(u8::is_ascii_alphanumeric))
}

/// Each call of a history is looked up at every turn, so arguments are read only where the id says too little.
fn call_key(requester: &Requester, call: &ToolCall) -> blake3::Hash {
    let digest = is_numbered(&call.id).then(|| digest_of(call));
    key_of(requester, &call.id, digest.as_ref().map_or(&[], |digest| digest.as_bytes()))
}

/// No UTF-8 has the byte between the parts.
fn key_of(requester: &Requester, id: &str, digest: &[u8]) -> blake3::Hash {
    let owner = requester.key.as_deref().unwrap_or_default();
    blake3::hash(&[owner.as_bytes(), id.as_bytes(), digest].join(&0xff))
}

/// Clients respace the arguments.
fn digest_of(call: &ToolCall) -> blake3::Hash {
    let mut arguments = call.arguments_object().value();
    arguments.sort_all_objects();
    blake3::hash(Json::of(&(&call.name, arguments)).bytes())
}
