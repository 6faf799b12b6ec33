//! A reply on its way to the client.

use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use pointsman_base::error::ApiError;
use pointsman_wire::{Completion, Delta, Event};

pub const MAX_REPLY_SIZE: usize = 64 << 20;

pub enum Reply {
    /// A backend's own bytes, which are in the client's protocol.
    Relayed(Bytes),
    Complete(Box<Completion>),
    /// The last piece is an end or an error.
    Stream(BoxStream<'static, Result<Piece, ApiError>>),
}

pub enum Piece {
    /// A backend's own event, which is in the client's protocol.
    Event {
        event: Event,
        has_output: bool,
    },
    /// The end of such events, with the closing one if the backend sent it.
    End(Option<Event>),
    Delta(Delta),
    /// Nothing to say yet, but the client has waited long enough for its headers.
    KeepAlive,
    /// The backend has begun its output, of which nothing may be ready to pass on. The client gets nothing for it.
    OutputBegan,
}

impl Piece {
    pub fn is_end(&self) -> bool {
        matches!(self, Self::End(_) | Self::Delta(Delta::End(..)))
    }

    pub fn into_delta(self) -> Option<Delta> {
        if let Self::Delta(delta) = self { Some(delta) } else { None }
    }
}

impl Reply {
    pub fn into_pieces(self) -> BoxStream<'static, Result<Piece, ApiError>> {
        let pieces: Vec<Piece> = match self {
            Self::Stream(pieces) => return pieces,
            Self::Complete(completion) => completion.deltas().map(Piece::Delta).collect(),
            Self::Relayed(body) => {
                let event = Event::of_whole_reply(&body).map(|event| Piece::Event { event, has_output: true });
                event.into_iter().chain([Piece::End(None)]).collect()
            }
        };
        stream::iter(pieces).map(Ok).boxed()
    }

    /// For a reply that was not asked for as one to relay.
    pub fn into_deltas(self) -> BoxStream<'static, Result<Delta, ApiError>> {
        self.into_pieces().try_filter_map(|piece| std::future::ready(Ok(piece.into_delta()))).boxed()
    }

    /// Likewise.
    pub async fn into_completion(self) -> Result<Completion, ApiError> {
        match self {
            Self::Complete(completion) => Ok(*completion),
            other => Ok(other.into_deltas().try_collect::<Vec<_>>().await?.into_iter().collect()),
        }
    }
}
