//! Takes a copy of a reply's text as it passes, and changes nothing of what the client gets.

use futures::StreamExt;

use pointsman_upstream::{Piece, Reply};
use pointsman_wire::{Completion, Delta, Protocol, ReplyReader, Seen, Stop, Usage};

const MAX_TEXT_BYTES: usize = 1 << 20;

/// `keep` is called only for a text that is complete.
pub fn copied(reply: Reply, protocol: Protocol, keep: impl FnOnce(Completion) + Send + 'static) -> Reply {
    let reader = ReplyReader::alongside(protocol);
    let mut copy = Transcript { reader, said: Completion::default(), bytes: 0, keep: Some(Box::new(keep)) };
    match reply {
        Reply::Stream(pieces) => {
            return Reply::Stream(pieces.inspect(move |piece| piece.iter().for_each(|it| copy.take(it))).boxed());
        }
        Reply::Complete(ref completion) => {
            for delta in completion.deltas() {
                copy.add(delta);
            }
        }
        Reply::Relayed(ref body) if copy.reader.whole(body) == Seen::End => copy.take(&Piece::End(None)),
        Reply::Relayed(_) => {}
    }
    reply
}

struct Transcript {
    reader: ReplyReader,
    said: Completion,
    bytes: usize,
    /// `None` once it has been called, or never will be.
    keep: Option<Box<dyn FnOnce(Completion) + Send>>,
}

impl Transcript {
    fn take(&mut self, piece: &Piece) {
        match piece {
            _ if self.keep.is_none() => {}
            Piece::Event { event, .. } => _ = self.reader.event(event),
            Piece::End(last) => {
                if let Some(event) = last {
                    self.reader.event(event);
                }
                self.reader.finish(Usage::default());
            }
            Piece::Delta(delta) => self.add(delta.clone()),
            Piece::KeepAlive => {}
        }
        while let Some(delta) = self.reader.next_delta() {
            self.add(delta);
        }
    }

    fn add(&mut self, delta: Delta) {
        self.bytes += if let Delta::Text(text) = &delta { text.len() } else { 0 };
        match delta {
            Delta::End(Stop::Done, _) if (1..=MAX_TEXT_BYTES).contains(&self.bytes) => {
                if let Some(keep) = self.keep.take() {
                    keep(std::mem::take(&mut self.said));
                }
            }
            Delta::End(..) | Delta::Call(_) => self.keep = None,
            _ if self.bytes > MAX_TEXT_BYTES => self.keep = None,
            // Reasoning is signed for one conversation, and may be far longer than the answer.
            Delta::Reasoning(_) | Delta::State(_) => {}
            Delta::Model(_) | Delta::Text(_) | Delta::Extra(..) => self.said.add(delta),
        }
    }
}
