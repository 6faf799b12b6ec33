//! The one way to watch a reply, to change it, or to hold it back. A reply with no filter is relayed untouched.

use std::collections::VecDeque;

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};

use pointsman_base::error::ApiError;
use pointsman_wire::Completion;

use super::{Piece, Reply};

/// The code of the error that ends a reply after `Verdict::Retry`. Whoever set the filter makes the next attempt.
pub const DISCARDED: &str = "reply_discarded";
/// A discarded reply is read to its end for the sake of its token counts, unless it runs on for longer than this.
const MAX_PIECES_AFTER_DISCARD: usize = 32;

/// What becomes of the pieces that a filter has let through so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Release,
    /// They wait for a later verdict, or for the reply's end. An error drops them.
    Hold,
    /// They are dropped, and the reply ends with the error `DISCARDED`.
    Retry,
}

pub trait ReplyFilter: Send + 'static {
    /// Adds to `held` what is to go on in the place of `piece`: the piece itself, others, or nothing.
    fn piece(&mut self, piece: Piece, held: &mut Vec<Piece>) -> Verdict;

    /// Is shown a backend's whole body, which it cannot change. For a filter that must, ask for a reply that is not
    /// relayed.
    fn relayed_body(&mut self, _body: &Bytes) {}
}

impl Reply {
    /// The filter is dropped once the reply has ended and its backend's account is closed.
    pub fn through(self, mut filter: impl ReplyFilter) -> Result<Self, ApiError> {
        match self {
            Self::Relayed(body) => {
                filter.relayed_body(&body);
                Ok(Self::Relayed(body))
            }
            Self::Complete(completion) => Ok(Self::Complete(Box::new(filter_whole(&completion, filter)?))),
            Self::Stream(pieces) => {
                let filtered = Box::new(Filtered { pieces, filter, held: Vec::new(), released: VecDeque::new() });
                Ok(Self::Stream(stream::unfold(filtered, async |mut this| Some((this.next().await?, this))).boxed()))
            }
        }
    }

    /// Waits for a stream's first piece. An error before it is then a plain error, which leaves room for another
    /// attempt or for a status of its own.
    pub async fn begun(self) -> Result<Self, ApiError> {
        let Self::Stream(pieces) = self else { return Ok(self) };
        let mut pieces = Box::pin(pieces.peekable());
        match pieces.as_mut().peek().await {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(Self::Stream(pieces)),
        }
    }

    /// The reply, or else, once `patience` has run out, a stream that keeps the client waiting for it.
    pub async fn within(
        mut answering: BoxFuture<'static, Result<Self, ApiError>>,
        patience: impl Future<Output = ()>,
    ) -> Result<Self, ApiError> {
        tokio::select! {
            biased;
            reply = &mut answering => return reply,
            () = patience => {}
        }
        let rest = answering.map(|reply| match reply {
            Ok(reply) => reply.into_pieces(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        });
        Ok(Self::Stream(stream::iter([Ok(Piece::KeepAlive)]).chain(rest.flatten_stream()).boxed()))
    }
}

fn filter_whole(completion: &Completion, mut filter: impl ReplyFilter) -> Result<Completion, ApiError> {
    let mut held = Vec::new();
    for delta in completion.deltas() {
        if filter.piece(Piece::Delta(delta), &mut held) == Verdict::Retry {
            return Err(discarded());
        }
    }
    Ok(held.into_iter().filter_map(Piece::into_delta).collect())
}

struct Filtered<F> {
    /// Dropped before the filter, which may read the backend's account as it goes.
    pieces: BoxStream<'static, Result<Piece, ApiError>>,
    filter: F,
    held: Vec<Piece>,
    released: VecDeque<Piece>,
}

impl<F: ReplyFilter> Filtered<F> {
    async fn next(&mut self) -> Option<Result<Piece, ApiError>> {
        while self.released.is_empty() {
            let piece = match self.pieces.next().await? {
                unfiltered @ (Err(_) | Ok(Piece::KeepAlive)) => return Some(unfiltered),
                Ok(piece) => piece,
            };
            let is_end = piece.is_end();
            match self.filter.piece(piece, &mut self.held) {
                Verdict::Hold if !is_end => {}
                Verdict::Hold | Verdict::Release => self.released.extend(self.held.drain(..)),
                Verdict::Retry => {
                    let rest = std::mem::replace(&mut self.pieces, stream::empty().boxed());
                    rest.take(MAX_PIECES_AFTER_DISCARD).count().await;
                    return Some(Err(discarded()));
                }
            }
        }
        self.released.pop_front().map(Ok)
    }
}

fn discarded() -> ApiError {
    ApiError::bad_gateway(DISCARDED, "The model's answer was discarded.")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pointsman_wire::{Delta, Stop, Usage};

    use super::*;

    /// Writes in capitals, holds text until a full stop, and discards a reply that says "no".
    struct Shouting;

    impl ReplyFilter for Shouting {
        fn piece(&mut self, piece: Piece, held: &mut Vec<Piece>) -> Verdict {
            let Piece::Delta(Delta::Text(text)) = piece else {
                held.push(piece);
                return Verdict::Hold;
            };
            held.push(Piece::Delta(Delta::Text(text.to_uppercase())));
            match text.as_str() {
                "no" => Verdict::Retry,
                "." => Verdict::Release,
                _ => Verdict::Hold,
            }
        }
    }

    /// "!" stands for a failure of the backend.
    fn streamed(texts: &[&str]) -> Reply {
        let piece = |text: &&str| match *text {
            "!" => Err(ApiError::bad_gateway("broken", "")),
            text => Ok(Piece::Delta(Delta::Text(text.into()))),
        };
        let end = Ok(Piece::Delta(Delta::End(Stop::Done, Usage::default())));
        Reply::Stream(stream::iter(texts.iter().map(piece).chain([end]).collect::<Vec<_>>()).boxed())
    }

    /// What a client would get, up to the end or the first error.
    async fn seen(reply: Reply) -> String {
        let mut seen = String::new();
        let mut pieces = reply.into_pieces();
        while let Some(piece) = pieces.next().await {
            match piece {
                Ok(Piece::Delta(Delta::Text(text))) => seen += &text,
                Ok(Piece::KeepAlive) => seen += "~",
                Ok(_) => {}
                Err(error) => return format!("{seen}<{}>", error.code),
            }
        }
        seen
    }

    #[tokio::test]
    async fn held_pieces_come_out_at_the_end_and_never_after_an_error() {
        for (texts, expected) in [
            (&["a", ".", "b"][..], "A.B"),
            (&["a", ".", "b", "!"], "A.<broken>"),
            (&["a", ".", "b", "no", "."], "A.<reply_discarded>"),
        ] {
            assert_eq!(seen(streamed(texts).through(Shouting).unwrap()).await, expected);
        }
    }

    #[tokio::test]
    async fn a_whole_reply_is_rewritten_or_discarded_and_a_relayed_one_is_left_alone() {
        let whole = |text: &str| Reply::Complete(Box::new([Delta::Text(text.into())].into_iter().collect()));
        assert_eq!(seen(whole("yes").through(Shouting).unwrap()).await, "YES");
        assert_eq!(whole("no").through(Shouting).err().unwrap().code, DISCARDED);
        assert!(matches!(Reply::Relayed("no".into()).through(Shouting), Ok(Reply::Relayed(body)) if body == "no"));
    }

    #[tokio::test]
    async fn an_error_before_the_first_release_is_a_plain_error() {
        let begun = async |texts| streamed(texts).through(Shouting).unwrap().begun().await;
        assert_eq!(begun(&["a", "!"]).await.err().unwrap().code, "broken");
        assert_eq!(seen(begun(&[".", "!"]).await.unwrap()).await, ".<broken>");
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_reply_follows_a_keep_alive() {
        let pause = |seconds| tokio::time::sleep(Duration::from_secs(seconds));
        for (seconds, expected) in [(1, "a"), (9, "~a")] {
            let answering = pause(seconds).map(|()| Ok(streamed(&["a"]))).boxed();
            assert_eq!(seen(Reply::within(answering, pause(5)).await.unwrap()).await, expected);
        }
    }
}
