//! An HTTP/1.1 client for one address, with no TLS and no proxy. The request's own task writes and reads the
//! socket, where a general client would pass each message through channels to a task of the connection's.

mod framing;
mod head;
mod pool;

use std::{io, pin::pin, sync::Arc, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use futures::future::{Either, select};
use http::{HeaderName, HeaderValue, Uri, header};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use framing::{Framing, Piece};
pub use head::Head;
use pool::{Connection, Pool};

/// A body up to this size is copied behind the head. That is quicker than a gathering write.
const MAX_COPIED: usize = 16 << 10;

pub struct Client {
    pool: Arc<Pool>,
    request_line: String,
}

pub enum Error {
    Connect(Box<dyn std::error::Error + Send + Sync>),
    Exchange(io::Error),
}

impl Client {
    pub fn new(uri: Uri, connect_timeout: Duration) -> Self {
        let request_line = format!("POST {} HTTP/1.1\r\n", uri.path_and_query().map_or("/", |target| target.as_str()));
        Self { pool: Pool::new(uri, connect_timeout), request_line }
    }

    /// The request, ready to send. It is built first, so that `fields` is not held while waiting.
    pub fn request<'a>(&self, fields: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>, body: Bytes) -> Request {
        let (copied, rest) = if body.len() <= MAX_COPIED { (&body[..], Bytes::new()) } else { (&[][..], body.clone()) };
        let mut start = Vec::with_capacity(512 + copied.len());
        start.extend_from_slice(self.request_line.as_bytes());
        let mut add = |name: &str, value: &[u8]| {
            [name.as_bytes(), b": ", value, b"\r\n"].iter().for_each(|part| start.extend_from_slice(part));
        };
        for (name, value) in
            fields.filter(|(name, _)| !matches!(**name, header::CONTENT_LENGTH | header::TRANSFER_ENCODING))
        {
            add(name.as_str(), value.as_bytes());
        }
        add("content-length", itoa::Buffer::new().format(body.len()).as_bytes());
        start.extend_from_slice(b"\r\n");
        start.extend_from_slice(copied);
        Request { start, rest }
    }

    pub async fn send(&self, request: Request) -> Result<(Head, Body), Error> {
        let mut connection = match self.pool.take() {
            Some(connection) => connection,
            None => Box::pin(self.pool.connect()).await.map_err(Error::Connect)?,
        };
        let (head, framing) = exchange(&mut connection, request).await.map_err(Error::Exchange)?;
        let home = head.keeps_alive.then(|| self.pool.clone());
        Ok((head, Body { connection: Some(connection), framing, home }))
    }
}

pub struct Request {
    start: Vec<u8>,
    rest: Bytes,
}

/// Reads while it writes, because a server may refuse a large request without reading it.
async fn exchange(connection: &mut Connection, request: Request) -> io::Result<(Head, Framing)> {
    let ((mut reader, mut writer), unread) = (connection.socket.split(), &mut connection.unread);
    let writing = pin!(async move {
        match request.rest.is_empty() {
            true => writer.write_all(&request.start).await,
            false => writer.write_all_buf(&mut Buf::chain(&request.start[..], request.rest)).await,
        }
    });
    let reading = pin!(async {
        loop {
            if let Some(reply) = Head::take_from(unread)? {
                return Ok::<_, io::Error>(reply);
            }
            if !fill(&mut reader, unread, 0).await? {
                return Err(closed_early());
            }
        }
    });
    let ((mut head, framing), is_written) = match select(writing, reading).await {
        Either::Left((written, reading)) => (reading.await?, written.is_ok()),
        Either::Right((Ok(reply), writing)) if reply.0.status.is_success() => (reply, writing.await.is_ok()),
        Either::Right((reply, _)) => (reply?, false),
    };
    head.keeps_alive &= is_written;
    Ok((head, framing))
}

/// False once the other side has closed. `expected` is how many bytes are known to be on their way.
async fn fill(socket: &mut (impl AsyncRead + Unpin), unread: &mut BytesMut, expected: u64) -> io::Result<bool> {
    unread.reserve(expected.clamp(4 << 10, 256 << 10) as usize);
    Ok(socket.read_buf(unread).await? > 0)
}

fn closed_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed before the reply was complete")
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the reply has {what}"))
}

/// Dropping it before its end closes the connection, which is how the backend learns that the client has left.
#[derive(Default)]
pub struct Body {
    connection: Option<Box<Connection>>,
    framing: Framing,
    /// Where the connection goes afterwards, if it can be used again.
    home: Option<Arc<Pool>>,
}

impl Body {
    /// `None` at the end. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        while let Some(connection) = &mut self.connection {
            match self.framing.take_from(&mut connection.unread)? {
                Piece::Data(bytes) => return Ok(Some(bytes)),
                Piece::End => {
                    self.connection.take().zip(self.home.take()).into_iter().for_each(|(idle, pool)| pool.put(idle))
                }
                Piece::Missing(expected) => {
                    if !fill(&mut connection.socket, &mut connection.unread, expected).await? {
                        self.framing = self.framing.at_close()?;
                    }
                }
            }
        }
        Ok(None)
    }
}
