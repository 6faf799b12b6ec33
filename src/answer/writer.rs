//! A reply that the gateway composes, written in the same way whether or not it is streamed.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, SinkExt, StreamExt, channel::mpsc, stream};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::Answer;
use crate::{
    error::ApiError,
    openai::{ChatRequest, Completion, ToolCall, Turn, data_event, error_body, to_json},
    telemetry::Trace,
};

/// A comment goes out after this much silence, so that no proxy takes a working stream for dead.
const HEARTBEAT: Duration = Duration::from_secs(5);

type Item = Result<Bytes, ApiError>;

pub struct Writer {
    completion: Completion,
    /// `None` if the client wants the reply whole.
    events: Option<mpsc::Sender<Item>>,
    wants_usage: bool,
    trace: Arc<Trace>,
    whole: Turn,
    has_begun: bool,
    owes_break: bool,
    /// Paragraphs that go out only if something follows them.
    pending: String,
    pub finish_reason: Option<String>,
    /// Top-level fields for the reply, or for a stream's last chunks.
    pub extras: Map<String, Value>,
}

/// Runs `work`, which is dropped with the reply if the client leaves. An error before any output is a plain error.
pub async fn compose<F>(
    request: &ChatRequest,
    model: String,
    first_wait: Duration,
    trace: &Arc<Trace>,
    work: impl FnOnce(Writer) -> F,
) -> Result<Answer, ApiError>
where
    F: Future<Output = Result<Writer, ApiError>> + Send + 'static,
{
    let (sender, events) = mpsc::channel(8);
    let work = work(Writer {
        completion: Completion::new(model),
        events: request.streams().then(|| sender.clone()),
        wants_usage: request.wants_usage_chunk(),
        trace: trace.clone(),
        whole: Turn::default(),
        has_begun: false,
        owes_break: false,
        pending: String::new(),
        finish_reason: None,
        extras: Map::new(),
    });
    if !request.streams() {
        return Ok(Answer::Whole(work.await?.finish()));
    }
    let working = async move { drop(sender.clone().send(work.await.map(Writer::finish)).await) };
    let mut items = stream::select(events, working.into_stream().filter_map(async |()| None)).boxed();
    let first = match timeout(first_wait, items.next()).await {
        Ok(item) => item.transpose()?,
        Err(_) => Some(heartbeat()),
    };
    let rest = stream::unfold((items, trace.clone()), async |(mut items, trace)| {
        let bytes = timeout(HEARTBEAT, items.next()).await.unwrap_or(Some(Ok(heartbeat())))?.unwrap_or_else(|error| {
            trace.failed(&error);
            data_event(&error_body(&error))
        });
        Some((bytes, (items, trace)))
    });
    Ok(Answer::Stream(stream::iter(first).chain(rest).boxed()))
}

fn heartbeat() -> Bytes {
    Bytes::from_static(b": working\n\n")
}

impl Writer {
    pub fn streams(&self) -> bool {
        self.events.is_some()
    }

    pub fn written(&self) -> &str {
        &self.whole.content
    }

    /// Names the reply after the model that writes it.
    pub fn written_by(&mut self, model: Option<&str>) {
        if let Some(model) = model.filter(|_| !self.has_begun || !self.streams()) {
            self.completion.model = model.into();
        }
    }

    pub async fn text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let gap = if std::mem::take(&mut self.owes_break) { "\n\n" } else { "" };
        let text = format!("{gap}{}{text}", std::mem::take(&mut self.pending));
        self.whole.content += &text;
        self.send(json!({"content": text})).await;
    }

    /// A paragraph that is held back, so that a reply with nothing else in it can still become an error.
    pub fn before_next(&mut self, paragraph: &str) {
        self.pending += &format!("{paragraph}\n\n");
    }

    pub async fn flush(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        self.text(pending.trim_end()).await;
    }

    /// Adds to a top-level list, which an earlier step may have begun.
    pub fn add_to_list(&mut self, name: &str, items: impl Iterator<Item = Value>) {
        if let Value::Array(list) = self.extras.entry(name).or_insert(json!([])) {
            list.extend(items);
        }
    }

    /// Whatever comes next begins a new paragraph.
    pub fn end_paragraph(&mut self) {
        self.owes_break = self.has_begun;
    }

    pub async fn tool_calls(&mut self, calls: Vec<ToolCall>) {
        for call in calls {
            let mut indexed = call.to_json();
            indexed["index"] = self.whole.calls.len().into();
            self.whole.calls.push(call);
            self.send(json!({"tool_calls": [indexed]})).await;
        }
    }

    async fn send(&mut self, delta: Value) {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if let Some(events) = &mut self.events {
            let mut bytes = self.completion.delta(delta);
            if is_first {
                self.trace.output_began();
                bytes = [self.completion.opening(), bytes].concat().into();
            }
            // The receiver is dropped only together with this work.
            let _ = events.send(Ok(bytes)).await;
        }
    }

    fn finish(self) -> Bytes {
        self.trace.succeeded();
        let reason = match self.finish_reason.as_deref() {
            _ if !self.whole.calls.is_empty() => "tool_calls",
            Some(reason @ ("length" | "content_filter")) => reason,
            _ => "stop",
        };
        let usage = self.trace.usage();
        if !self.streams() {
            return to_json(&self.completion.whole(self.whole.to_json(), reason, usage, &self.extras));
        }
        let opening = if self.has_begun { Bytes::new() } else { self.completion.opening() };
        [opening, self.completion.closing(reason, self.wants_usage.then_some(usage), &self.extras)].concat().into()
    }
}
