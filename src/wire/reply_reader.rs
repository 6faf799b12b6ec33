//! Follows a backend's reply: always for its end and its tokens, and as deltas if it is not only relayed.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;

use super::{
    CallIds, Completion, Delta, Event, Json, Memory, Protocol, Stop, ToolCall, Usage,
    history::{Renamed, acceptable_id},
    memory::Requester,
    neutral::State,
    protocol::for_backend,
    size::Characters,
    stop_sequences::StopSequences,
    tables::stops::{self, Ending},
};

/// After a stop sequence, a reply is read on for the sake of its token counts, unless it runs on for longer than this.
const MAX_EVENTS_AFTER_STOP: usize = 128;

/// What one event, or a whole reply, turned out to be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Seen {
    /// A comment, or anything else that is no sign of work.
    Filler,
    /// The protocol's own word that the model is still working.
    Ping,
    /// Only the gateway asked for it.
    Hidden,
    Event,
    Output,
    End,
    Error,
    /// The model gave up, for this reason.
    Failed(&'static str),
    /// It is no reply of this protocol.
    Foreign,
}

/// One protocol's knowledge of replies.
pub(super) trait Decoder: Send {
    fn event(&mut self, event: &Json, progress: &mut ReplyProgress) -> Seen;
    fn whole(&mut self, body: &Json, progress: &mut ReplyProgress) -> Seen;
    /// Gives up what was held back until the end.
    fn flush(&mut self, _: &mut ReplyProgress) {}
}

/// What the request says about how its reply is to be read.
#[derive(Default)]
pub(super) struct Expected {
    pub decodes: bool,
    pub hides_usage: bool,
    pub wants_json: bool,
    pub stops: StopSequences,
    pub renamed: Renamed,
}

/// What a decoder has made of a reply so far.
pub(super) struct ReplyProgress {
    protocol: Protocol,
    maker: Arc<str>,
    /// Deltas are wanted.
    pub decodes: bool,
    pub hides_usage: bool,
    /// The text must be nothing but JSON.
    pub wants_json: bool,
    pub usage: Usage,
    pub stop: Stop,
    /// The reply has said why it ends, so it is whole even if the connection now closes.
    pub is_complete: bool,
    pub written: Characters,
    deltas: VecDeque<Delta>,
    stops: StopSequences,
    renamed: Renamed,
    /// Reasoning and calls, if the request offered tools.
    memorable: Option<Completion>,
    call_ids: Vec<String>,
    has_model: bool,
}

impl ReplyProgress {
    /// Whether reasoning and calls must be put together.
    pub fn collects(&self) -> bool {
        self.decodes || self.memorable.is_some()
    }

    pub fn model(&mut self, name: &Json) {
        if self.decodes && name.has_text() && !std::mem::replace(&mut self.has_model, true) {
            self.deltas.push_back(Delta::Model(name.text().into()));
        }
    }

    /// Counts a piece of output, and returns whether there was any.
    pub fn count(&mut self, text: &Json) -> bool {
        text.has_text().then(|| self.written.add_string(text.bytes())).is_some()
    }

    pub fn text(&mut self, text: &Json) -> bool {
        if self.decodes && text.has_text() {
            let text = if self.stops.is_empty() { text.text().into() } else { self.stops.pass(&text.text()) };
            self.push_text(text);
        }
        self.count(text)
    }

    fn push_text(&mut self, text: String) {
        self.deltas.extend((!text.is_empty()).then_some(Delta::Text(text)));
    }

    /// Tells the reader of output that a translated reply has no place for, such as a picture.
    pub fn left_out(&mut self, what: &str) -> bool {
        self.decodes && self.text(&Json::of(&format!("\n[The model made {what}, which the gateway cannot pass on.]\n")))
    }

    /// Takes the reason that the model gave for stopping. Returns it if the reply must not be used.
    pub fn stopped(&mut self, reason: &str) -> Option<Seen> {
        match stops::ending(self.protocol, reason) {
            (Ending::Done, _) => {}
            (Ending::CutShort, _) => self.stop = Stop::Length,
            (Ending::Filtered, _) => self.stop = Stop::Filtered,
            (Ending::Failed, reason) => return Some(Seen::Failed(reason)),
        }
        None
    }

    pub fn reasoning(&mut self, text: &Json) -> bool {
        if self.collects() && text.has_text() {
            self.push(Delta::Reasoning(text.text().into()));
        }
        self.count(text)
    }

    pub fn state(&mut self, data: Json) {
        self.push(Delta::State(State { maker: self.maker.clone(), protocol: self.protocol, data }));
    }

    pub fn call(&mut self, mut call: ToolCall) {
        if self.decodes {
            let is_unusable = call.id.is_empty() || self.call_ids.contains(&call.id);
            call.id = if is_unusable { ToolCall::fresh_id() } else { call.id };
            self.call_ids.push(call.id.clone());
            call.id = acceptable_id(&call.id, CallIds::Plain, 0).into();
        }
        if let Some((_, own)) = self.renamed.iter().find(|(sent, _)| *sent == call.name) {
            call.name.clone_from(own);
        }
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
        self.push(Delta::Call(call));
    }

    fn push(&mut self, delta: Delta) {
        if self.stops.found.is_some() {
            return;
        }
        let held = self.stops.release();
        self.push_text(held);
        if let Some(reply) = &mut self.memorable {
            reply.add(delta.clone());
        }
        self.deltas.extend(self.decodes.then_some(delta));
    }
}

pub struct ReplyReader {
    decoder: Box<dyn Decoder>,
    progress: ReplyProgress,
    memory: Option<(Memory, Requester)>,
    events_after_stop: usize,
}

impl ReplyReader {
    pub(super) fn new(
        protocol: Protocol,
        maker: Arc<str>,
        expected: Expected,
        memory: Option<(Memory, Requester)>,
    ) -> Self {
        let Expected { decodes, hides_usage, wants_json, stops, renamed } = expected;
        let progress = ReplyProgress {
            protocol,
            maker,
            decodes,
            hides_usage,
            wants_json,
            stops,
            renamed,
            memorable: memory.as_ref().map(|_| Completion::default()),
            usage: Usage::default(),
            stop: Stop::Done,
            is_complete: false,
            written: Characters::default(),
            deltas: VecDeque::new(),
            call_ids: Vec::new(),
            has_model: false,
        };
        let decoder = for_backend!(protocol, it => Box::new(it::Decoder::default()) as Box<dyn Decoder>);
        Self { decoder, progress, memory, events_after_stop: 0 }
    }

    /// For a second reading, as deltas, of a reply that is being relayed.
    pub fn alongside(protocol: Protocol) -> Self {
        Self::new(protocol, "".into(), Expected { decodes: true, ..Expected::default() }, None)
    }

    pub fn protocol(&self) -> Protocol {
        self.progress.protocol
    }

    /// Whether the reply comes as deltas. If not, its bytes suit the client as they are.
    pub fn decodes(&self) -> bool {
        self.progress.decodes
    }

    /// For a reply that came whole where a stream was asked for. Only Chat's can be relayed as one event.
    pub fn came_whole(&mut self) {
        self.progress.decodes |= self.progress.protocol != Protocol::Chat;
    }

    pub fn event(&mut self, event: &Event) -> Seen {
        self.events_after_stop += usize::from(self.progress.stops.found.is_some());
        match event.json() {
            _ if self.events_after_stop > MAX_EVENTS_AFTER_STOP => Seen::End,
            Some(json) => self.decoder.event(&json, &mut self.progress),
            None if is_done(event) && self.progress.protocol == Protocol::Chat => Seen::End,
            None => Seen::Filler,
        }
    }

    /// `Seen::End` for a sound reply.
    pub fn whole(&mut self, body: &Bytes) -> Seen {
        Json::parse(body).map_or(Seen::Foreign, |json| self.decoder.whole(&json, &mut self.progress))
    }

    /// Whether an event that the connection's end cut off is whole all the same.
    pub fn is_whole(event: &Event) -> bool {
        event.json().is_some() || is_done(event)
    }

    pub fn is_complete(&self) -> bool {
        self.progress.is_complete
    }

    /// What the backend has reported. A count that it left out is 0.
    pub fn usage(&self) -> Usage {
        self.progress.usage
    }

    pub fn estimated_output(&self) -> u64 {
        self.progress.written.tokens() as u64
    }

    /// Call once the reply is complete, with the tokens that it is charged.
    pub fn finish(&mut self, usage: Usage) {
        self.decoder.flush(&mut self.progress);
        let progress = &mut self.progress;
        if let Some(((memory, requester), reply)) = self.memory.as_ref().zip(progress.memorable.take()) {
            memory.keep(requester, &reply);
        }
        if progress.decodes {
            let held = progress.stops.release();
            progress.push_text(held);
            progress.stop = progress.stops.found.take().map_or(progress.stop.clone(), Stop::Sequence);
            // Many servers say `stop` after a call.
            let has_called = progress.stop == Stop::Done && !progress.call_ids.is_empty();
            progress
                .deltas
                .push_back(Delta::End(if has_called { Stop::ToolCalls } else { progress.stop.clone() }, usage));
        }
    }

    pub fn next_delta(&mut self) -> Option<Delta> {
        self.progress.deltas.pop_front()
    }
}

fn is_done(event: &Event) -> bool {
    event.data().is_some_and(|data| data.trim_ascii() == b"[DONE]")
}
