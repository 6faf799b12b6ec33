//! A response's body. It owns the request's record, which is settled when the body is dropped.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http::HeaderValue;
use http_body::{Frame, SizeHint};

use pointsman_base::error::ApiError;
use pointsman_engine::pipeline::Allowance;
use pointsman_upstream::Chunks;

use super::{capacity::Lease, pipeline::OpenRequest, stalls};

/// A large reply goes out in parts, so that a client that stops reading it is noticed.
const MAX_FRAME_BYTES: usize = 256 << 10;

pub enum ResponseContent {
    Whole(Bytes),
    /// Server-sent events.
    Stream(BoxStream<'static, Bytes>),
    /// A transcript.
    Text(Bytes),
    /// With its content type. It has no way to tell of an error but to break off.
    Sound(HeaderValue, Chunks),
}

pub struct ResponseBody {
    /// Dropped first, which cancels a backend's call and closes its account in time for the record.
    content: ResponseContent,
    pub open: Option<OpenRequest>,
}

/// What a request holds until its reply has ended.
#[derive(Default)]
pub struct Permits {
    pub allowance: Allowance,
    pub connection: Option<Lease>,
    pub request: Option<Lease>,
    /// The memory of the stored turns that it refers to.
    pub history: Option<Lease>,
}

impl From<ResponseContent> for ResponseBody {
    fn from(content: ResponseContent) -> Self {
        Self { content, open: None }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = ApiError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, ApiError>>> {
        let next = match &mut self.content {
            ResponseContent::Whole(bytes) | ResponseContent::Text(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(bytes.split_to(bytes.len().min(MAX_FRAME_BYTES)))))
            }
            ResponseContent::Stream(events) => events.poll_next_unpin(context).map(|bytes| bytes.map(Ok)),
            ResponseContent::Sound(_, chunks) => chunks.poll_next_unpin(context),
        };
        stalls::note_waiting_for_client(next.is_ready());
        next.map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.content, ResponseContent::Whole(bytes) | ResponseContent::Text(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            ResponseContent::Whole(bytes) | ResponseContent::Text(bytes) => SizeHint::with_exact(bytes.len() as u64),
            ResponseContent::Stream(_) | ResponseContent::Sound(..) => SizeHint::new(),
        }
    }
}
