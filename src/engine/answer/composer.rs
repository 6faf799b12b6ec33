//! A reply that the gateway composes, written in the same way whether or not it is streamed.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, SinkExt, StreamExt, channel::mpsc, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use pointsman_base::error::ApiError;
use pointsman_context::{RequestContext, accounts::Account};
use pointsman_upstream::{Piece, Reply};
use pointsman_wire::{Completion, Delta, Output, Stop, ToolCall};

pub struct Composer {
    /// `None` if the client wants the reply whole.
    pieces: Option<mpsc::Sender<Result<Piece, ApiError>>>,
    context: Arc<RequestContext>,
    whole: Completion,
    written: String,
    owes_break: bool,
    /// Paragraphs that go out only if something follows them.
    pending: String,
    /// A signature, until it is known not to belong to a call that the client may never see.
    held_state: Option<Delta>,
}

/// Runs `work`, which is dropped with the reply if the client leaves. An error before any output is a plain error,
/// unless it takes longer than `first_wait`.
pub async fn compose<F>(
    streams: bool,
    model: String,
    first_wait: Duration,
    context: &Arc<RequestContext>,
    work: impl FnOnce(Composer) -> F,
) -> Result<Reply, ApiError>
where
    F: Future<Output = Result<Composer, ApiError>> + Send + 'static,
{
    let (mut sender, pieces) = mpsc::channel(8);
    let work = work(Composer {
        pieces: streams.then(|| sender.clone()),
        context: context.clone(),
        whole: Completion { model, ..Completion::default() },
        written: String::new(),
        owes_break: false,
        pending: String::new(),
        held_state: None,
    });
    if !streams {
        return Ok(Reply::Complete(Box::new(work.await?.finish().await)));
    }
    let working = async move {
        match work.await {
            Ok(composer) => drop(composer.finish().await),
            Err(error) => drop(sender.send(Err(error)).await),
        }
    };
    let pieces = stream::select(pieces, working.into_stream().filter_map(async |()| None));
    Reply::within(Reply::Stream(pieces.boxed()).begun().boxed(), sleep(first_wait)).await
}

impl Composer {
    pub fn streams(&self) -> bool {
        self.pieces.is_some()
    }

    /// The text so far.
    pub fn written(&self) -> &str {
        &self.written
    }

    /// Passes on what a model says, except for its calls, which `hand_over` takes.
    pub async fn pass(&mut self, delta: Delta) {
        match delta {
            Delta::Model(model) if model.is_empty() || (self.streams() && !self.whole.outputs.is_empty()) => {}
            Delta::Model(model) => self.whole.model = model,
            Delta::Text(text) => self.text(&text).await,
            Delta::Call(_) => self.held_state = None,
            Delta::State(_) => {
                self.release_state().await;
                self.held_state = Some(delta);
            }
            Delta::End(stop, _) => {
                self.release_state().await;
                self.whole.stop = if stop == Stop::ToolCalls { Stop::Done } else { stop };
            }
            Delta::Reasoning(_) | Delta::Extra(..) => {
                self.release_state().await;
                self.send(delta).await;
            }
        }
    }

    pub async fn text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.release_state().await;
        let gap = if std::mem::take(&mut self.owes_break) { "\n\n" } else { "" };
        let text = format!("{gap}{}{text}", std::mem::take(&mut self.pending));
        self.written += &text;
        self.send(Delta::Text(text)).await;
    }

    /// Gives the client those of a model's calls that `as_handed` keeps, each with its signature.
    pub async fn hand_over(&mut self, said: &Completion, mut as_handed: impl FnMut(&ToolCall) -> Option<ToolCall>) {
        let mut state = None;
        for output in &said.outputs {
            match output {
                Output::Reasoning(_, own) => state.clone_from(own),
                Output::Text(_) => state = None,
                Output::Call(call) => {
                    let Some(call) = as_handed(call) else { continue };
                    for delta in state.take().map(Delta::State).into_iter().chain([Delta::Call(call)]) {
                        self.send(delta).await;
                    }
                }
            }
        }
    }

    /// A paragraph that is held back, so that a reply with nothing else in it can still become an error.
    pub fn before_next(&mut self, paragraph: &str) {
        self.pending += &format!("{paragraph}\n\n");
    }

    pub async fn flush(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        self.text(pending.trim_end()).await;
    }

    /// Sets a top-level field of the reply.
    pub fn set_extra(&mut self, name: &str, value: Value) {
        self.whole.extras.insert(name.into(), value);
    }

    /// Adds to a top-level list, which an earlier step may have begun.
    pub fn add_to_list(&mut self, name: &str, items: impl Iterator<Item = Value>) {
        if let Value::Array(list) = self.whole.extras.entry(name).or_insert(json!([])) {
            list.extend(items);
        }
    }

    /// Whatever comes next begins a new paragraph.
    pub fn end_paragraph(&mut self) {
        self.owes_break = !self.written.is_empty();
    }

    async fn release_state(&mut self) {
        if let Some(state) = self.held_state.take() {
            self.send(state).await;
        }
    }

    async fn send(&mut self, delta: Delta) {
        if let Some(pieces) = &mut self.pieces {
            let model = self.whole.outputs.is_empty().then(|| Delta::Model(self.whole.model.clone()));
            for delta in model.into_iter().chain([delta.clone()]) {
                // The receiver is dropped only together with this work.
                let _ = pieces.send(Ok(Piece::Delta(delta))).await;
            }
        }
        self.whole.add(delta);
    }

    async fn finish(mut self) -> Completion {
        for (name, value) in self.whole.extras.clone() {
            self.send(Delta::Extra(name, value)).await;
        }
        let has_called = self.whole.calls().next().is_some();
        self.send(Delta::End(
            if has_called { Stop::ToolCalls } else { self.whole.stop.clone() },
            self.context.trace.usage(Account::is_reported),
        ))
        .await;
        self.whole
    }
}
