//! A reply for a client, written.

use serde_json::{Map, Value};

use pointsman_base::error::ApiError;

use super::thinks;
use crate::{
    ClientApi, Completion, Delta, Event, Json, Output, ReplyWriter, Request, Stop, ToolCall, Usage, fields, json::Emit,
    neutral::State, object, sse::write_event,
};

#[derive(Default)]
pub struct Writer {
    /// A client that did not ask for thinking expects its text in the first block.
    shows_thinking: bool,
    model: String,
    has_begun: bool,
    open: Option<Block>,
    /// The index of the open block, or of the next.
    index: usize,
    extras: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Text,
    Thinking,
    Call,
}

fn send(kind: &str, event: Json, out: &mut Vec<u8>) {
    let typed = event.entries().fold(object! {"type": kind}, |typed, (key, value)| typed.with(&key, value));
    write_event(Some(kind), typed.bytes(), out);
}

impl Writer {
    pub fn new(request: &Request) -> Self {
        Self { shows_thinking: thinks(&request.fields), ..Self::default() }
    }

    fn message(&self, content: Vec<Json>, stop: Option<&Stop>, usage: Usage) -> Json {
        object! {
            "id": format!("msg_{:032x}", fastrand::u128(..)), "type": "message", "role": "assistant",
            "model": self.model, "content": content, "stop_reason": Json::of(&stop.map(stop_reason)),
            "stop_sequence": stop.map_or(Json::null(), stop_sequence), "stop_details": Json::null(),
            "container": Json::null(), "usage": write_usage(usage),
        }
    }

    fn begin(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            send("message_start", object! {"message": self.message(Vec::new(), None, Usage::default())}, out);
        }
    }

    /// Sends a delta of a block of this kind, which is begun with `start` unless it is the open one.
    fn add(&mut self, kind: Block, start: impl FnOnce() -> Json, delta: impl Emit, out: &mut Vec<u8>) {
        if self.open != Some(kind) {
            self.close(out);
            self.open = Some(kind);
            send("content_block_start", object! {"index": self.index, "content_block": start()}, out);
        }
        let event = object! {"type": "content_block_delta", "index": self.index, "delta": delta};
        write_event(Some("content_block_delta"), event.bytes(), out);
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.begin(out);
        if self.open.take().is_some() {
            send("content_block_stop", object! {"index": self.index}, out);
            self.index += 1;
        }
    }

    fn with_extras(&self, json: Json) -> Json {
        self.extras.iter().fold(json, |json, (key, value)| json.with(key, value))
    }
}

impl ReplyWriter for Writer {
    fn whole(&mut self, reply: &Completion) -> Json {
        let blocks = reply.outputs.iter().filter_map(|output| match output {
            Output::Text(text) => Some(text_block(text)),
            Output::Reasoning(text, state) => self.shows_thinking.then(|| thinking_block(text, state.as_ref())),
            Output::Call(call) => Some(call_block(call, call.arguments_object())),
        });
        let blocks = blocks.collect();
        self.model = reply.model.clone();
        self.extras = reply.extras.clone();
        self.with_extras(self.message(blocks, Some(&reply.stop), reply.usage))
    }

    fn delta(&mut self, delta: Delta, out: &mut Vec<u8>) {
        match delta {
            Delta::Model(model) => self.model = model,
            Delta::Text(text) => {
                self.add(Block::Text, || text_block(""), fields! {"type": "text_delta", "text": text}, out)
            }
            Delta::Reasoning(_) | Delta::State(_) if !self.shows_thinking => {}
            Delta::Reasoning(text) => {
                let delta = object! {"type": "thinking_delta", "thinking": text};
                self.add(Block::Thinking, || thinking_block("", None), delta, out);
            }
            Delta::State(state) => {
                let delta = object! {"type": "signature_delta", "signature": state.sealed()};
                self.add(Block::Thinking, || thinking_block("", None), delta, out);
                self.close(out);
            }
            Delta::Call(call) => {
                let delta = object! {"type": "input_json_delta", "partial_json": call.arguments_object().to_string()};
                self.add(Block::Call, || call_block(&call, object! {}), delta, out);
                self.close(out);
            }
            Delta::Extra(name, value) => drop(self.extras.insert(name, value)),
            Delta::End(stop, usage) => {
                self.close(out);
                let delta = object! {
                    "stop_reason": stop_reason(&stop), "stop_sequence": stop_sequence(&stop),
                    "stop_details": Json::null(), "container": Json::null(),
                };
                send("message_delta", self.with_extras(object! {"delta": delta, "usage": write_usage(usage)}), out);
                send("message_stop", object! {}, out);
            }
        }
    }

    fn relay(&mut self, event: &Event, out: &mut Vec<u8>) {
        self.has_begun = true;
        out.extend_from_slice(&event.0);
    }

    fn relay_end(&mut self, last: Option<&Event>, out: &mut Vec<u8>) {
        match last {
            Some(event) => self.relay(event, out),
            None => send("message_stop", object! {}, out),
        }
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        send("ping", object! {}, out);
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_event(Some("error"), &ClientApi::Messages.error_body(error), out);
    }
}

fn text_block(text: &str) -> Json {
    object! {"type": "text", "text": text, "citations": Json::null()}
}

fn thinking_block(text: &str, state: Option<&State>) -> Json {
    object! {"type": "thinking", "thinking": text, "signature": state.map(State::sealed).unwrap_or_default()}
}

fn call_block(call: &ToolCall, input: Json) -> Json {
    object! {"type": "tool_use", "id": call.id, "name": call.name, "input": input, "caller": object! {"type": "direct"}}
}

fn stop_reason(stop: &Stop) -> &'static str {
    match stop {
        Stop::Done => "end_turn",
        Stop::Sequence(_) => "stop_sequence",
        Stop::ToolCalls => "tool_use",
        Stop::Length => "max_tokens",
        Stop::Filtered => "refusal",
    }
}

fn stop_sequence(stop: &Stop) -> Json {
    if let Stop::Sequence(sequence) = stop { Json::of(sequence) } else { Json::null() }
}

fn write_usage(usage: Usage) -> Json {
    object! {
        "input_tokens": usage.prompt.saturating_sub(usage.cache_read.saturating_add(usage.cache_written)),
        "cache_read_input_tokens": usage.cache_read, "cache_creation_input_tokens": usage.cache_written,
        "output_tokens": usage.completion,
        "output_tokens_details": object! {"thinking_tokens": usage.reasoning},
        "cache_creation": Json::null(), "server_tool_use": Json::null(), "service_tier": Json::null(),
        "inference_geo": Json::null(),
    }
}
