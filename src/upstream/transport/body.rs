//! A reply's body. Dropping it before its end closes the connection, which is how a backend learns that the client
//! has left.

use std::{future::poll_fn, io, sync::Arc};

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use tower_http::decompression::Decompression;
use tower_service::Service;

use super::{
    TransportError,
    framing::{BodyPart, Framing},
    pool::Pool,
    socket::Connection,
};

pub enum ReplyBody {
    Plain(Frames),
    /// One that is decoded on its way.
    Boxed(UnsyncBoxBody<Bytes, TransportError>),
}

#[derive(Default)]
pub struct Frames {
    connection: Option<Box<Connection>>,
    framing: Framing,
    /// Where the connection goes afterwards, if it can be used again.
    home: Option<Arc<Pool>>,
}

impl Default for ReplyBody {
    fn default() -> Self {
        Self::Plain(Frames::default())
    }
}

impl ReplyBody {
    pub(super) fn new(connection: Box<Connection>, framing: Framing, home: Option<Arc<Pool>>) -> Self {
        Self::Plain(Frames { connection: Some(connection), framing, home })
    }

    /// Some servers compress unasked. The library undoes that only for the replies of a service.
    pub(super) async fn decompressed(self, headers: HeaderMap) -> Self {
        let Self::Plain(frames) = self else { return self };
        let frames = futures::stream::try_unfold(frames, async |mut frames| {
            Ok::<_, io::Error>(frames.next().await?.map(|bytes| (Frame::data(bytes), frames)))
        });
        let mut response = http::Response::new(StreamBody::new(frames));
        *response.headers_mut() = headers;
        let mut response = Some(response);
        let service = tower::service_fn(move |_| std::future::ready(response.take().ok_or(())));
        let Ok(response) = Decompression::new(service).call(http::Request::new(())).await else {
            return Self::default();
        };
        Self::Boxed(response.into_body().map_err(|error| TransportError::midway(&*error)).boxed_unsync())
    }

    /// Each piece is put through `change` as it comes.
    pub fn through(self, change: impl FnMut(Bytes) -> Result<Bytes, TransportError> + Send + 'static) -> Self {
        let frames = futures::stream::try_unfold((self, change), |(mut body, mut change)| async move {
            let changed = body.next().await?.map(&mut change).transpose()?;
            Ok(changed.map(|bytes| (Frame::data(bytes), (body, change))))
        });
        Self::Boxed(StreamBody::new(frames).boxed_unsync())
    }

    /// `None` at the end. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Option<Bytes>, TransportError> {
        match self {
            Self::Plain(frames) => frames.next().await.map_err(|error| TransportError::midway(&error)),
            Self::Boxed(body) => {
                while let Some(frame) = body.frame().await.transpose()? {
                    if let Ok(bytes) = frame.into_data() {
                        return Ok(Some(bytes));
                    }
                }
                Ok(None)
            }
        }
    }
}

impl Frames {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        while let Some(connection) = &mut self.connection {
            match self.framing.take_from(&mut connection.unread)? {
                BodyPart::Data(bytes) => return Ok(Some(bytes)),
                BodyPart::End => {
                    if let Some((idle, pool)) = self.connection.take().zip(self.home.take()) {
                        pool.put(idle);
                    }
                }
                BodyPart::Missing(expected) => {
                    if !poll_fn(|context| connection.poll_fill(context, expected)).await? {
                        self.framing = self.framing.at_close()?;
                    }
                }
            }
        }
        Ok(None)
    }
}
