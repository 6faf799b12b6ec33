//! A response's body. It owns the request's record, which is settled when the body is dropped.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::StreamExt;
use http_body::{Frame, SizeHint};

use super::{capacity::Share, rate::Advance};
use crate::{answer::Answer, telemetry::Record};

pub struct Body {
    /// Dropped first, which cancels a backend's call and counts its tokens in time for the record.
    content: Answer,
    pub record: Option<Record>,
    pub permits: Permits,
}

/// What a request holds until its reply has ended.
#[derive(Default)]
pub struct Permits {
    pub advance: Option<Box<Advance>>,
    pub connection: Option<Share>,
    pub request: Option<Share>,
}

impl From<Answer> for Body {
    fn from(content: Answer) -> Self {
        Self { content, record: None, permits: Permits::default() }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match &mut self.content {
            Answer::Whole(bytes) => Poll::Ready(Some(std::mem::take(bytes)).filter(|bytes| !bytes.is_empty())),
            Answer::Stream(events) => events.poll_next_unpin(context),
        };
        next.map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.content, Answer::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Answer::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Answer::Stream(_) => SizeHint::new(),
        }
    }
}
