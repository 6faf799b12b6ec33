//! Takes a copy of a reply's text as it passes, and changes nothing of what the client gets.

use bytes::Bytes;

use pointsman_upstream::{Piece, ReplyFilter, Verdict};
use pointsman_wire::{Completion, Delta, Protocol, ReplyReader, Seen, Stop, Usage};

const MAX_TEXT_BYTES: usize = 1 << 20;

pub struct Transcript {
    reader: ReplyReader,
    said: Completion,
    bytes: usize,
    /// `None` once it has been called, or never will be.
    keep: Option<Box<dyn FnOnce(Completion) + Send>>,
}

impl ReplyFilter for Transcript {
    fn piece(&mut self, piece: Piece, held: &mut Vec<Piece>) -> Verdict {
        self.take(&piece);
        held.push(piece);
        Verdict::Release
    }

    fn relayed_body(&mut self, body: &Bytes) {
        if self.reader.whole(body) == Seen::End {
            self.take(&Piece::End(None));
        }
    }
}

impl Transcript {
    /// `keep` is called only for a text that is complete.
    pub fn new(protocol: Protocol, keep: impl FnOnce(Completion) + Send + 'static) -> Self {
        Self {
            reader: ReplyReader::alongside(protocol),
            said: Completion::default(),
            bytes: 0,
            keep: Some(Box::new(keep)),
        }
    }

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
            Piece::KeepAlive | Piece::OutputBegan => {}
        }
        while let Some(delta) = self.reader.next_delta() {
            self.add(delta);
        }
    }

    fn add(&mut self, delta: Delta) {
        self.bytes += if let Delta::Text(text) = &delta { text.len() } else { 0 };
        match delta {
            Delta::End(Stop::Done | Stop::Sequence(_), _) if (1..=MAX_TEXT_BYTES).contains(&self.bytes) => {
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
