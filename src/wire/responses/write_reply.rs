//! A reply for a client, written.

use bytes::Bytes;
use serde_json::{Map, Value};

use pointsman_base::{clock::unix_time, error::ApiError};

use super::{
    output_so_far::OutputSoFar,
    write_objects::{ItemWriter, echo, fresh_id, summary_part, text_part, write_usage},
};
use crate::{
    Completion, Delta, Event, Json, OVERFLOW, Output, ReplyWriter, Request, Stop, Usage,
    errors::{message_of, openai_error},
    json::ObjectWriter,
    object,
    sse::write_event,
};

pub struct Writer {
    /// The request's settings, which a response repeats.
    echo: Json,
    item_writer: ItemWriter,
    model: String,
    /// The response as it was announced, by the gateway or by a backend.
    announced: Option<Json>,
    sequence: usize,
    items: Vec<Json>,
    /// The id and the content of the item that is being written.
    open: Option<(String, Output)>,
    extras: Map<String, Value>,
    finished: Option<Json>,
    /// What a backend's own events have said.
    relayed: OutputSoFar,
    /// The gateway has sent events of its own, so a backend's must take their numbers and their id from those.
    has_spoken: bool,
}

impl Writer {
    pub fn new(request: &Request) -> Self {
        Self {
            echo: echo(request),
            item_writer: ItemWriter::new(request),
            model: request.model().unwrap_or_default().into(),
            announced: None,
            sequence: 0,
            items: Vec::new(),
            open: None,
            extras: Map::new(),
            finished: None,
            relayed: OutputSoFar::default(),
            has_spoken: false,
        }
    }

    fn send(&mut self, kind: &str, event: Json, out: &mut Vec<u8>) {
        let mut typed = ObjectWriter::with_capacity(event.bytes().len() + 80);
        typed.add("type", kind);
        typed.add("sequence_number", self.sequence);
        for (key, value) in event.entries() {
            typed.add(&key, value);
        }
        self.sequence += 1;
        self.has_spoken = true;
        write_event(Some(kind), typed.finish().bytes(), out);
    }

    fn begun(&self) -> Json {
        let start = object! {
            "id": fresh_id("resp"), "object": "response", "created_at": unix_time(), "status": "in_progress",
            "model": self.model, "output": Json::list::<Json>([]), "completed_at": Json::null(), "error": Json::null(),
            "incomplete_details": Json::null(), "usage": Json::null(),
        };
        let mut response = ObjectWriter::default();
        for (key, value) in start.entries().chain(self.echo.entries()) {
            response.add(&key, value);
        }
        response.finish()
    }

    fn announce(&mut self, out: &mut Vec<u8>) -> Json {
        if let Some(response) = &self.announced {
            return response.clone();
        }
        let response = self.announced.insert(self.begun()).clone();
        self.send("response.created", object! {"response": response}, out);
        self.send("response.in_progress", object! {"response": response}, out);
        response
    }

    fn ended(&mut self, begun: &Json, stop: &Stop, usage: Usage) -> Json {
        let reason = match stop {
            Stop::Length => Some("max_output_tokens"),
            Stop::Filtered => Some("content_filter"),
            Stop::Done | Stop::ToolCalls | Stop::Sequence(_) => None,
        };
        let response = match reason {
            Some(reason) => begun.with("status", "incomplete").with("incomplete_details", object! {"reason": reason}),
            None => begun.with("status", "completed").with("completed_at", unix_time()),
        };
        let response =
            response.with("model", &self.model).with("usage", write_usage(usage)).with("output", &self.items);
        let response = self.extras.iter().fold(response, |response, (key, value)| response.with(key, value));
        self.finished.insert(response).clone()
    }

    /// The finished items, and as much of an open one as the client has been sent.
    fn output(&self) -> Json {
        let open = self.open.as_ref().map(|(id, output)| match output {
            Output::Text(text) => self.item_writer.write(id, output, "in_progress").with("content", [text_part(text)]),
            _ => self.item_writer.write(id, output, "in_progress"),
        });
        Json::list(self.relayed.items().chain(self.items.iter().cloned()).chain(open))
    }

    /// A backend's event, which stays as it is unless the gateway has spoken too.
    fn pass_on(&mut self, event: &Event, json: &Json, out: &mut Vec<u8>) {
        if !self.has_spoken {
            self.sequence += 1;
            return out.extend_from_slice(&event.0);
        }
        let [kind, response] = json.at(["type", "response"]);
        let rest = json.without(&["type", "sequence_number"]);
        let rest = if response.is_object() { rest.with("response", self.with_own_id(response)) } else { rest };
        // The name goes on a line of its own.
        self.send(&kind.text().replace(['\r', '\n'], ""), rest, out);
    }

    fn with_own_id(&self, response: Json) -> Json {
        match &self.announced {
            Some(announced) if self.has_spoken => response.with("id", announced.get("id")),
            _ => response,
        }
    }

    /// An event about the open item.
    fn about(&mut self, kind: &str, event: Json, out: &mut Vec<u8>) {
        let id = self.open.as_ref().map(|(id, _)| id);
        self.send(kind, event.with("item_id", id).with("output_index", self.items.len()), out);
    }

    fn begin(&mut self, output: Output, out: &mut Vec<u8>) {
        self.close(out);
        let id = self.item_writer.id_for(&output);
        let added =
            object! {"output_index": self.items.len(), "item": self.item_writer.write(&id, &output, "in_progress")};
        self.send("response.output_item.added", added, out);
        self.open = Some((id, output));
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.announce(out);
        let Some((id, output)) = self.open.clone() else { return };
        let item = self.item_writer.write(&id, &output, "completed");
        let [arguments, input] = item.at(["arguments", "input"]);
        match &output {
            Output::Text(text) => {
                let done = object! {"content_index": 0, "text": text, "logprobs": Json::list::<Json>([])};
                self.about("response.output_text.done", done, out);
                self.about("response.content_part.done", object! {"content_index": 0, "part": text_part(text)}, out);
            }
            Output::Reasoning(text, _) if !text.is_empty() => {
                self.about("response.reasoning_summary_text.done", object! {"summary_index": 0, "text": text}, out);
                let done = object! {"summary_index": 0, "part": summary_part(text)};
                self.about("response.reasoning_summary_part.done", done, out);
            }
            Output::Call(_) if arguments.is_text() => {
                self.about("response.function_call_arguments.delta", object! {"delta": arguments}, out);
                let done = object! {"name": item.get("name"), "arguments": arguments};
                self.about("response.function_call_arguments.done", done, out);
            }
            Output::Call(_) if input.is_text() => {
                self.about("response.custom_tool_call_input.delta", object! {"delta": input}, out);
                self.about("response.custom_tool_call_input.done", object! {"input": input}, out);
            }
            _ => {}
        }
        self.send("response.output_item.done", object! {"output_index": self.items.len(), "item": item}, out);
        self.items.push(item);
        self.open = None;
    }
}

impl ReplyWriter for Writer {
    fn whole(&mut self, reply: &Completion) -> Json {
        let writer = &self.item_writer;
        self.items = reply.outputs.iter().map(|it| writer.write(&writer.id_for(it), it, "completed")).collect();
        self.model = reply.model.clone();
        self.extras = reply.extras.clone();
        self.ended(&self.begun(), &reply.stop, reply.usage)
    }

    fn relay_whole(&mut self, body: &Bytes) {
        self.finished = Json::parse(body);
    }

    fn delta(&mut self, delta: Delta, out: &mut Vec<u8>) {
        match (delta, self.open.as_mut().map(|(_, output)| output)) {
            (Delta::Text(more), Some(Output::Text(text))) => {
                *text += &more;
                let event = object! {"content_index": 0, "delta": more, "logprobs": Json::list::<Json>([])};
                self.about("response.output_text.delta", event, out);
            }
            (Delta::Reasoning(more), Some(Output::Reasoning(text, _))) => {
                *text += &more;
                self.about("response.reasoning_summary_text.delta", object! {"summary_index": 0, "delta": more}, out);
            }
            (Delta::State(state), Some(Output::Reasoning(_, open))) => {
                *open = Some(state);
                self.close(out);
            }
            (text @ Delta::Text(_), _) => {
                self.begin(Output::Text(String::new()), out);
                self.about("response.content_part.added", object! {"content_index": 0, "part": text_part("")}, out);
                self.delta(text, out);
            }
            (reasoning @ (Delta::Reasoning(_) | Delta::State(_)), _) => {
                self.begin(Output::Reasoning(String::new(), None), out);
                if matches!(reasoning, Delta::Reasoning(_)) {
                    let added = object! {"summary_index": 0, "part": summary_part("")};
                    self.about("response.reasoning_summary_part.added", added, out);
                }
                self.delta(reasoning, out);
            }
            (Delta::Call(call), _) => {
                self.begin(Output::Call(call), out);
                self.close(out);
            }
            (Delta::Model(model), _) => self.model = model,
            (Delta::Extra(name, value), _) => drop(self.extras.insert(name, value)),
            (Delta::End(stop, usage), _) => {
                self.close(out);
                let begun = self.announce(out);
                let response = self.ended(&begun, &stop, usage);
                self.send(&format!("response.{}", response.get("status").text()), object! {"response": response}, out);
            }
        }
    }

    fn relay(&mut self, event: &Event, out: &mut Vec<u8>) {
        let Some(json) = event.json() else { return out.extend_from_slice(&event.0) };
        let kind = self.relayed.add(&json);
        if kind.is("response.created") {
            // While the backend kept the client waiting, the gateway may have announced the response.
            if self.announced.is_some() {
                return;
            }
            self.announced = Some(json.get("response").detached());
        }
        self.pass_on(event, &json, out);
    }

    fn relay_end(&mut self, last: Option<&Event>, out: &mut Vec<u8>) {
        let Some((last, json)) = last.and_then(|last| Some((last, last.json()?))) else { return };
        // Some servers list the items only as they come.
        let whole = |it: Json| if it.get("output").has_items() { it } else { it.with("output", self.output()) };
        self.finished = Some(whole(self.with_own_id(json.get("response"))));
        self.pass_on(last, &json, out);
    }

    /// Codex does not count comments. The SDKs take this event for the whole response so far.
    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        let response = self.announce(out).with("tools", Json::list::<Json>([])).with("instructions", Json::null());
        self.send("response.in_progress", object! {"response": response.with("output", self.output())}, out);
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        let code = match error.status.as_u16() {
            _ if matches!(error.code, OVERFLOW | "insufficient_quota") => error.code,
            429 => "rate_limit_exceeded",
            400 | 413 | 422 => "invalid_prompt",
            _ => "server_error",
        };
        let response = self.announce(out);
        let details = object! {"code": code, "message": message_of(error)};
        // The SDKs raise on this event, and Codex reads the next.
        self.send("error", details.with("param", Json::null()).with("error", openai_error(error)), out);
        let response = response.with("status", "failed").with("error", details).with("output", self.output());
        self.send("response.failed", object! {"response": response}, out);
    }

    fn take_response(&mut self) -> Option<Json> {
        self.finished.take()
    }
}
