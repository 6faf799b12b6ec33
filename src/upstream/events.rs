//! A backend's stream, checked: it ends either complete or with an error, never in silence.

use std::{collections::VecDeque, time::Duration};

use serde::de::IgnoredAny;
use tokio::time::timeout;

use super::{
    attempt::{Attempt, Interruption, Outcome},
    refusal,
    transport::Body,
};
use crate::{
    error::ApiError,
    openai::{Event, Framer, Progress, Summary},
};

const MAX_EVENT_SIZE: usize = 16 << 20;
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub enum Item {
    Event { event: Event, has_output: bool },
    End,
}

pub struct Events {
    body: Body,
    attempt: Attempt,
    framer: Framer,
    progress: Progress,
    /// The gateway asked for the usage chunk, and the client did not.
    hides_usage: bool,
    /// Read ahead, while another backend could still have taken over.
    held: VecDeque<Item>,
    closed: bool,
    interruption: Option<Interruption>,
}

impl Events {
    pub(super) fn new(body: Body, attempt: Attempt, hides_usage: bool) -> Self {
        let (framer, progress) = Default::default();
        Self { body, attempt, framer, progress, hides_usage, held: VecDeque::new(), closed: false, interruption: None }
    }

    /// Reads ahead to the first output, or to the end.
    pub(super) async fn await_output(&mut self) -> Result<(), ApiError> {
        const MAX_HELD_BYTES: usize = 1 << 20;
        let (mut held, mut size) = (VecDeque::new(), 0);
        loop {
            let item = self.next().await?;
            size += if let Item::Event { event, has_output: false } = &item { event.0.len() } else { MAX_HELD_BYTES };
            held.push_back(item);
            if size >= MAX_HELD_BYTES {
                self.held = held;
                return Ok(());
            }
        }
    }

    pub async fn next(&mut self) -> Result<Item, ApiError> {
        loop {
            if let Some(item) = self.buffered() {
                return item;
            }
            match self.attempt.read(&mut self.body).await {
                Ok(Some(bytes)) => self.framer.push(bytes),
                ended => (self.closed, self.interruption) = (true, ended.err()),
            }
        }
    }

    /// The next item, if it has already arrived.
    pub fn buffered(&mut self) -> Option<Result<Item, ApiError>> {
        if let Some(item) = self.held.pop_front() {
            return Some(Ok(item));
        }
        while let Some(event) = self.framer.next_event().or_else(|| self.unterminated()) {
            if let Some(item) = self.check(event).transpose() {
                return Some(item);
            }
        }
        if self.framer.pending() > MAX_EVENT_SIZE {
            return Some(Err(self.attempt.unusable(&format!("an event of more than {} MiB", MAX_EVENT_SIZE >> 20))));
        }
        self.closed.then(|| match self.interruption.take() {
            _ if self.progress.is_complete() => Ok(self.end()),
            Some(cause) => Err(self.attempt.interrupted(cause)),
            None => Err(self.attempt.cut_off()),
        })
    }

    /// A last event that lacks its empty line counts, unless it was cut short.
    fn unterminated(&mut self) -> Option<Event> {
        let is_whole = |data: &[u8]| is_done(data) || serde_json::from_slice::<IgnoredAny>(data).is_ok();
        self.closed.then(|| self.framer.finish())?.filter(|event| event.data().is_some_and(|data| is_whole(&data)))
    }

    fn check(&mut self, event: Event) -> Result<Option<Item>, ApiError> {
        let data = event.data().unwrap_or_default();
        if is_done(&data) {
            return Ok(Some(self.end()));
        }
        let mut has_output = false;
        if let Some(chunk) = Summary::parse(&data) {
            if chunk.is_error() {
                return Err(refusal::within_success(&mut self.attempt, &data));
            }
            if let Some(usage) = chunk.usage() {
                self.attempt.usage = Some(usage);
                if self.hides_usage && !chunk.has_choices() {
                    return Ok(None);
                }
            }
            self.progress.note(&chunk);
            has_output = chunk.has_output();
            self.attempt.output_tokens += u64::from(has_output);
        }
        drop(data);
        Ok(Some(Item::Event { event, has_output }))
    }

    fn end(&mut self) -> Item {
        self.attempt.end(Outcome::Ok);
        if !std::mem::replace(&mut self.closed, true) {
            drain(std::mem::take(&mut self.body));
        }
        Item::End
    }
}

/// Reads what follows `[DONE]`, so that the connection can be used again. The request does not wait for that: it
/// must be counted, and its permits free, by the time that its client sees the end.
fn drain(mut body: Body) {
    tokio::spawn(timeout(DRAIN_TIME, async move { while let Ok(Some(_)) = body.next().await {} }));
}

fn is_done(data: &[u8]) -> bool {
    data.trim_ascii() == b"[DONE]"
}
