//! A backend's stream, checked: it ends either complete or with an error, never in silence.

use std::{collections::VecDeque, time::Duration};

use futures::StreamExt;
use tokio::time::timeout;

use pointsman_base::error::ApiError;
use pointsman_wire::{Event, Framer, ReplyReader, Seen};

use super::{
    Piece, Reply, ReplyFilter, Verdict,
    attempt::{Attempt, Interruption},
    outcome::Outcome,
    refusal,
    reply::MAX_REPLY_SIZE,
    transport::ReplyBody,
};

const MAX_EVENT_SIZE: usize = 16 << 20;
/// How much is read ahead while another backend could still take over.
const MAX_HELD_BYTES: usize = 1 << 20;
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub struct BackendStream {
    body: ReplyBody,
    attempt: Attempt,
    framer: Framer,
    reader: ReplyReader,
    ready: VecDeque<Piece>,
    received: usize,
    /// True until `Piece::OutputBegan` has been given, if that is wanted.
    awaits_output: bool,
    /// How many pieces have come before that.
    early_pieces: usize,
    has_ended: bool,
    /// Set once the body has no more to give, with the reason if it did not simply end.
    closed: Option<Option<Interruption>>,
}

impl BackendStream {
    /// With `awaits_output`, it returns only once there is output, so that until then another backend can take over.
    pub async fn reply(
        body: ReplyBody,
        mut attempt: Attempt,
        reader: ReplyReader,
        awaits_output: bool,
    ) -> Result<Reply, ApiError> {
        if !awaits_output {
            attempt.release_request();
        }
        let stream = Box::new(Self {
            body,
            attempt,
            framer: Framer::default(),
            reader,
            ready: VecDeque::new(),
            received: 0,
            awaits_output,
            early_pieces: 0,
            has_ended: false,
            closed: None,
        });
        let reply =
            Reply::Stream(futures::stream::unfold(stream, async |mut this| Some((this.next().await?, this))).boxed());
        if awaits_output { reply.through(UntilOutput::default())?.begun().await } else { Ok(reply) }
    }

    async fn next(&mut self) -> Option<Result<Piece, ApiError>> {
        while self.ready.is_empty() && !self.has_ended {
            if let Err(error) = self.advance().await {
                self.has_ended = true;
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }

    /// Takes in one event, or else reads more bytes.
    async fn advance(&mut self) -> Result<(), ApiError> {
        if let Some(event) = self.framer.next_event().or_else(|| self.unterminated()) {
            return self.take(event);
        }
        if self.framer.pending() > MAX_EVENT_SIZE {
            return Err(self.attempt.unusable(&format!("an event of more than {} MiB", MAX_EVENT_SIZE >> 20)));
        }
        match self.closed.as_mut().map(Option::take) {
            Some(_) if self.reader.is_complete() => self.end(None),
            Some(Some(cause)) => return Err(self.attempt.interrupted(cause)),
            Some(None) => return Err(self.attempt.cut_off(Outcome::Broken)),
            None => match self.attempt.read(&mut self.body).await {
                Ok(Some(bytes)) => {
                    self.received += bytes.len();
                    self.framer.push(bytes);
                }
                ended => self.closed = Some(ended.err()),
            },
        }
        Ok(())
    }

    /// A last event that lacks its empty line counts, unless it was cut short.
    fn unterminated(&mut self) -> Option<Event> {
        self.closed.as_ref()?;
        self.framer.finish().filter(ReplyReader::is_whole)
    }

    fn take(&mut self, event: Event) -> Result<(), ApiError> {
        let seen = self.reader.event(&event);
        self.attempt.reported = self.reader.usage();
        self.attempt.estimated_output = self.reader.estimated_output();
        match seen {
            Seen::Error => {
                let protocol = self.reader.protocol();
                let data = event.data().unwrap_or_default();
                return Err(refusal::within_success(&mut self.attempt, protocol, &data));
            }
            Seen::Failed(reason) => return Err(self.attempt.gave_up(reason)),
            Seen::Foreign => return Err(self.attempt.unusable("a reply that has no output")),
            Seen::End => {
                self.attempt.worked();
                self.end(Some(event));
                return Ok(());
            }
            Seen::Ping => self.attempt.pinged(),
            Seen::Filler => {}
            Seen::Hidden | Seen::Event | Seen::Output => self.attempt.worked(),
        }
        if matches!(seen, Seen::Ping | Seen::Filler) && self.attempt.is_overdue() {
            self.closed = Some(Some(Interruption::Timeout));
        }
        if self.attempt.estimated_output > MAX_REPLY_SIZE as u64 / 4 {
            return Err(self.attempt.unusable(&format!("more than {} MiB", MAX_REPLY_SIZE >> 20)));
        }
        let has_output = seen == Seen::Output;
        // While its output is awaited, the client gets keep-alives of the gateway's own.
        let is_early_comment = self.awaits_output && event.data().is_none();
        if !self.reader.decodes() && seen != Seen::Hidden && !is_early_comment {
            self.ready.push_back(Piece::Event { event, has_output });
        }
        self.take_deltas();
        if self.awaits_output {
            self.mark_output(has_output);
        }
        Ok(())
    }

    /// Too much that is no output counts as output, because it cannot all be held.
    fn mark_output(&mut self, has_output: bool) {
        self.early_pieces += self.ready.len();
        let is_too_much = self.early_pieces * size_of::<Piece>() >= MAX_HELD_BYTES
            || (self.received > MAX_HELD_BYTES && self.early_pieces > 0);
        if has_output || is_too_much {
            self.awaits_output = false;
            self.attempt.release_request();
            self.ready.push_front(Piece::OutputBegan);
        }
    }

    fn take_deltas(&mut self) {
        self.ready.extend(std::iter::from_fn(|| self.reader.next_delta()).map(Piece::Delta));
    }

    fn end(&mut self, last: Option<Event>) {
        self.has_ended = true;
        self.reader.finish(self.attempt.close(Outcome::Ok));
        self.take_deltas();
        self.ready.extend((!self.reader.decodes()).then_some(Piece::End(last)));
        if self.closed.is_none() {
            drain(std::mem::take(&mut self.body));
        }
    }
}

#[derive(Default)]
struct UntilOutput {
    has_output: bool,
}

impl ReplyFilter for UntilOutput {
    fn piece(&mut self, piece: Piece, held: &mut Vec<Piece>) -> Verdict {
        self.has_output |= matches!(piece, Piece::OutputBegan);
        held.push(piece);
        if self.has_output { Verdict::Release } else { Verdict::Hold }
    }
}

/// Reads what follows the last event, so that the connection can be used again. The request does not wait for that:
/// it must be counted, and its permits free, by the time that its client sees the end.
fn drain(mut body: ReplyBody) {
    tokio::spawn(timeout(DRAIN_TIME, async move { while let Ok(Some(_)) = body.next().await {} }));
}
