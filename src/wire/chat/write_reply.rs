//! A reply for a client, written.

use serde_json::{Map, Value};

use pointsman_base::{clock::unix_time, error::ApiError};

use crate::{
    ClientApi, Completion, Delta, Event, Json, Output, Protocol, ReplyWriter, Request, Stop, ToolCall, Usage,
    neutral::State, object, sse::write_event,
};

const DONE: &[u8] = b"data: [DONE]\n\n";

#[derive(Default)]
pub struct Writer {
    wants_usage: bool,
    model: String,
    /// The id and the time, once the reply has begun.
    identity: Option<(String, u64)>,
    calls: usize,
    /// Goes with the next call.
    extra_content: Json,
    extras: Map<String, Value>,
}

impl Writer {
    pub fn new(request: &Request) -> Self {
        Self { wants_usage: request.fields["stream_options"].get("include_usage").is_true(), ..Self::default() }
    }

    fn envelope(&mut self, kind: &str, choices: Json, usage: Option<Usage>) -> Json {
        let fresh = || (format!("chatcmpl-{:032x}", fastrand::u128(..)), unix_time());
        let (id, created) = &*self.identity.get_or_insert_with(fresh);
        let envelope = object! {
            "id": id, "object": kind, "created": created, "model": self.model, "choices": choices,
            "usage": usage.map(write_usage),
        };
        self.extras.iter().fold(envelope, |envelope, (key, value)| envelope.with(key, value))
    }

    fn chunk(&mut self, delta: Json, stop: Option<&Stop>, out: &mut Vec<u8>) {
        let opening = self.identity.is_none().then(|| (object! {"role": "assistant", "content": ""}, None));
        for (delta, stop) in opening.into_iter().chain([(delta, stop)]) {
            let choice = object! {"index": 0, "delta": delta, "finish_reason": Json::of(&stop.map(finish_reason))};
            write_event(None, self.envelope("chat.completion.chunk", Json::list([choice]), None).bytes(), out);
        }
    }

    /// Another protocol's state has no place here, so the gateway remembers it. Returns the details to send.
    fn take_state(&mut self, state: &State) -> Json {
        let [details, extra] = state.data.at(["details", "extra_content"]);
        if state.protocol != Protocol::Chat {
            return Json::default();
        }
        self.extra_content = extra;
        details
    }

    fn call(&mut self, call: &ToolCall, index: Option<usize>) -> Json {
        let function = object! {"name": call.name, "arguments": call.arguments};
        let extra = std::mem::take(&mut self.extra_content);
        object! {"id": call.id, "type": "function", "function": function, "index": index, "extra_content": extra}
    }
}

impl ReplyWriter for Writer {
    fn whole(&mut self, reply: &Completion) -> Json {
        let mut calls = Vec::new();
        let mut thought = String::new();
        let mut details = Json::default();
        for output in &reply.outputs {
            match output {
                Output::Reasoning(text, state) => {
                    thought += text;
                    details = state.as_ref().map(|state| self.take_state(state)).unwrap_or_default().or(details);
                }
                Output::Call(call) => calls.push(self.call(call, None)),
                Output::Text(_) => {}
            }
        }
        let message = object! {
            "role": "assistant",
            "content": Json::of(&Some(reply.text()).filter(|text| !text.is_empty() || calls.is_empty())),
            "refusal": Json::null(),
            "tool_calls": Some(&calls).filter(|calls| !calls.is_empty()),
            "reasoning_content": Some(&thought).filter(|thought| !thought.is_empty()),
            "reasoning_details": details,
        };
        let choice = object! {"index": 0, "message": message, "logprobs": Json::null(), "finish_reason": finish_reason(&reply.stop)};
        self.model = reply.model.clone();
        self.extras = reply.extras.clone();
        self.envelope("chat.completion", Json::list([choice]), Some(reply.usage))
    }

    fn delta(&mut self, delta: Delta, out: &mut Vec<u8>) {
        match delta {
            Delta::Model(model) if self.identity.is_none() => self.model = model,
            Delta::Model(_) => {}
            Delta::Text(text) => self.chunk(object! {"content": text}, None, out),
            Delta::Reasoning(text) => self.chunk(object! {"reasoning_content": text}, None, out),
            Delta::State(state) => {
                let details = self.take_state(&state);
                if details.exists() {
                    self.chunk(object! {"reasoning_details": details}, None, out);
                }
            }
            Delta::Call(call) => {
                let call = self.call(&call, Some(self.calls));
                self.calls += 1;
                self.chunk(object! {"tool_calls": [call]}, None, out);
            }
            Delta::Extra(name, value) => drop(self.extras.insert(name, value)),
            Delta::End(stop, usage) => {
                self.chunk(object! {}, Some(&stop), out);
                if self.wants_usage {
                    let chunk = self.envelope("chat.completion.chunk", Json::list::<Json>([]), Some(usage));
                    write_event(None, chunk.bytes(), out);
                }
                out.extend_from_slice(DONE);
            }
        }
    }

    fn relay_end(&mut self, _: Option<&Event>, out: &mut Vec<u8>) {
        out.extend_from_slice(DONE);
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(b": working\n\n");
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_event(None, &ClientApi::Chat.error_body(error), out);
    }
}

fn finish_reason(stop: &Stop) -> &'static str {
    match stop {
        Stop::Done | Stop::Sequence(_) => "stop",
        Stop::ToolCalls => "tool_calls",
        Stop::Length => "length",
        Stop::Filtered => "content_filter",
    }
}

fn write_usage(usage: Usage) -> Json {
    let written = Some(usage.cache_written).filter(|tokens| *tokens > 0);
    let cache = object! {"cached_tokens": usage.cache_read, "cache_write_tokens": written};
    object! {
        "prompt_tokens": usage.prompt, "completion_tokens": usage.completion, "total_tokens": usage.total(),
        "prompt_tokens_details": (usage.cache_read + usage.cache_written > 0).then_some(cache),
        "completion_tokens_details": (usage.reasoning > 0).then(|| object! {"reasoning_tokens": usage.reasoning}),
    }
}

impl Event {
    /// A whole completion as one chunk, for a backend that ignored `stream: true`.
    pub fn of_whole_reply(body: &bytes::Bytes) -> Option<Self> {
        let whole = Json::parse(body)?;
        let choices = whole.get("choices").items().map(|choice| {
            let message = choice.get("message");
            let calls =
                Json::list(message.get("tool_calls").items().enumerate().map(|(index, it)| it.with("index", index)));
            choice.without(&["message"]).with("delta", message.with("tool_calls", Some(calls).filter(Json::has_items)))
        });
        let mut event = Vec::new();
        write_event(
            None,
            whole.with("object", "chat.completion.chunk").with("choices", Json::list(choices)).bytes(),
            &mut event,
        );
        Some(Self(event.into()))
    }
}
