//! What a model says, in no protocol: piece by piece, and as a whole.

use serde_json::{Map, Value};

use super::{Part, Reasoning, Role, State, ToolCall, Turn, Usage};
use crate::Json;

#[derive(Debug, Clone, PartialEq)]
pub enum Delta {
    /// The name of the model that writes the reply.
    Model(String),
    Text(String),
    Reasoning(String),
    /// Ends the reasoning before it, if there is any, and belongs to that.
    State(State),
    /// Only a whole call, because fragments of several may be interleaved.
    Call(ToolCall),
    /// A top-level field of the gateway's own, such as `sources`.
    Extra(String, Value),
    End(Stop, Usage),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Stop {
    #[default]
    Done,
    ToolCalls,
    /// At this stop sequence, which the gateway applied.
    Sequence(String),
    Length,
    Filtered,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    Text(String),
    Reasoning(String, Option<State>),
    Call(ToolCall),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Completion {
    pub model: String,
    pub outputs: Vec<Output>,
    pub extras: Map<String, Value>,
    pub stop: Stop,
    pub usage: Usage,
}

impl Completion {
    pub fn add(&mut self, delta: Delta) {
        match (delta, self.outputs.last_mut()) {
            (Delta::Text(more), Some(Output::Text(text)))
            | (Delta::Reasoning(more), Some(Output::Reasoning(text, None))) => *text += &more,
            (Delta::State(state), Some(Output::Reasoning(_, open @ None))) => *open = Some(state),
            (Delta::Text(text), _) => self.outputs.push(Output::Text(text)),
            (Delta::Reasoning(text), _) => self.outputs.push(Output::Reasoning(text, None)),
            (Delta::State(state), _) => self.outputs.push(Output::Reasoning(String::new(), Some(state))),
            (Delta::Call(call), _) => self.outputs.push(Output::Call(call)),
            (Delta::Model(model), _) => self.model = model,
            (Delta::Extra(name, value), _) => drop(self.extras.insert(name, value)),
            (Delta::End(stop, usage), _) => {
                self.stop = stop;
                self.usage = usage;
            }
        }
    }

    /// The deltas of its outputs.
    pub fn said(&self) -> impl Iterator<Item = Delta> {
        self.outputs.iter().cloned().flat_map(|output| {
            let (first, state) = match output {
                Output::Text(text) => (Some(Delta::Text(text)), None),
                Output::Call(call) => (Some(Delta::Call(call)), None),
                Output::Reasoning(text, state) => ((!text.is_empty()).then_some(Delta::Reasoning(text)), state),
            };
            first.into_iter().chain(state.map(Delta::State))
        })
    }

    pub fn deltas(&self) -> impl Iterator<Item = Delta> {
        let extras = self.extras.clone().into_iter().map(|(name, value)| Delta::Extra(name, value));
        let end = Delta::End(self.stop.clone(), self.usage);
        [Delta::Model(self.model.clone())].into_iter().chain(self.said()).chain(extras).chain([end])
    }

    pub fn text(&self) -> String {
        self.outputs.iter().filter_map(|it| if let Output::Text(text) = it { Some(&**text) } else { None }).collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.outputs.iter().filter_map(|output| if let Output::Call(call) = output { Some(call) } else { None })
    }

    /// As a message of the conversation.
    pub fn to_turn(&self) -> Turn {
        let parts = self.outputs.iter().map(|output| match output {
            Output::Text(text) => Part::Text(Json::of(text)),
            Output::Reasoning(text, state) => Part::Reasoning(Reasoning { text: Json::of(text), state: state.clone() }),
            Output::Call(call) => Part::Call(call.clone()),
        });
        Turn { role: Role::Assistant, parts: parts.collect() }
    }
}

impl FromIterator<Delta> for Completion {
    fn from_iter<T: IntoIterator<Item = Delta>>(deltas: T) -> Self {
        let mut completion = Self::default();
        for delta in deltas {
            completion.add(delta);
        }
        completion
    }
}
