//! What the gateway remembers of models' reasoning, for clients that do not send it back.
//!
//! It is held in this process alone, and nothing depends on it: where it is lost, a backend gets the stand-in that
//! its provider documents.

use std::{sync::Arc, time::Duration};

use moka::sync::Cache;

use super::{
    Completion, Json, Output, ToolCall,
    neutral::{Reasoning, State},
};

const MAX_BYTES: u64 = 64 << 20;
const KEPT_UNUSED: Duration = Duration::from_secs(6 * 3600);
const ENTRY_OVERHEAD: usize = 256;

#[derive(Clone)]
pub struct Memory(Cache<blake3::Hash, Arc<[Reasoning]>>);

impl Default for Memory {
    fn default() -> Self {
        let size = |it: &Reasoning| it.text.bytes().len() + it.state.as_ref().map_or(0, |it| it.data.bytes().len());
        let weigh = move |_: &_, all: &Arc<[Reasoning]>| (ENTRY_OVERHEAD + all.iter().map(size).sum::<usize>()) as u32;
        Self(Cache::builder().max_capacity(MAX_BYTES).weigher(weigh).time_to_idle(KEPT_UNUSED).build())
    }
}

impl Memory {
    /// Each call is kept with the reasoning that led to it, and each signature with its maker.
    pub(super) fn keep(&self, owner: Option<&str>, reply: &Completion) {
        let mut before = Vec::new();
        for output in &reply.outputs {
            match output {
                Output::Reasoning(text, Some(state)) => {
                    let only_maker = Reasoning {
                        state: Some(State { data: Json::default(), ..state.clone() }),
                        ..Default::default()
                    };
                    marks(state).for_each(|mark| self.0.insert(mark, Arc::new([only_maker.clone()])));
                    before.push(Reasoning { text: Json::of(text), state: Some(state.clone()) });
                }
                Output::Call(call) if !before.is_empty() => {
                    self.0.insert(call_key(owner, call), std::mem::take(&mut before).into());
                }
                _ => {}
            }
        }
    }

    pub(super) fn before(&self, owner: Option<&str>, call: &ToolCall) -> Option<Arc<[Reasoning]>> {
        self.0.get(&call_key(owner, call))
    }

    /// Who made a state that went to a client as it was.
    pub(super) fn maker_of(&self, state: &State) -> Option<Arc<str>> {
        marks(state).find_map(|mark| Some(self.0.get(&mark)?.first()?.state.as_ref()?.maker.clone()))
    }
}

fn marks(state: &State) -> impl Iterator<Item = blake3::Hash> {
    let fields = state.data.at(["signature", "data", "encrypted_content", "id"]);
    fields.into_iter().filter(Json::has_text).map(|mark| blake3::hash(mark.text().as_bytes()))
}

/// Some servers number every reply's calls from 0, so the id is not enough. Clients respace the arguments.
fn call_key(owner: Option<&str>, call: &ToolCall) -> blake3::Hash {
    let mut arguments = call.arguments_object().value();
    arguments.sort_all_objects();
    blake3::hash(Json::of(&(owner, &call.id, &call.name, arguments)).bytes())
}
