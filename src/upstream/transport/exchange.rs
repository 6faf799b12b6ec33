//! Sends a request on a connection and reads the reply's head. If that fails, it finds out whether the backend can
//! have read the request, which decides whether sending it again is safe.

use std::{
    future::poll_fn,
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    io::AsyncWrite,
    time::{Instant, sleep, timeout},
};

use super::{closed_early, framing::Framing, head::Head, socket::Connection};

/// A close that crosses a request arrives within one round trip. Any later one is the backend's answer to it.
const CROSSING_TIME: Duration = Duration::from_secs(1);

pub struct Outbound<'a> {
    pub start: Vec<u8>,
    pub rest: &'a [Bytes],
}

pub enum Breakdown {
    /// The connection was dead, and the backend has not read the request.
    Unread,
    /// It closed at once, and in a way that does not tell.
    ClosedAtOnce,
    Failed(io::Error),
}

struct Exchange<'a> {
    connection: &'a mut Connection,
    request: &'a Outbound<'a>,
    written: usize,
    is_sent: &'a mut bool,
    cannot_write: bool,
    reply: Option<(Head, Framing)>,
    has_read: bool,
}

/// `patience` is for a connection that has been idle: how long the request may go unacknowledged.
pub async fn exchange(
    connection: &mut Connection,
    request: &Outbound<'_>,
    patience: Option<Duration>,
    is_sent: &mut bool,
) -> Result<(Head, Framing), Breakdown> {
    let mut exchange =
        Exchange { connection, request, written: 0, is_sent, cannot_write: false, reply: None, has_read: false };
    let Some(patience) = patience else { return exchange.run().await.map_err(Breakdown::Failed) };
    let error = match timeout(CROSSING_TIME, exchange.run()).await {
        Ok(Ok(reply)) => return Ok(reply),
        Ok(Err(error)) => error,
        Err(_) => return Box::pin(exchange.run_watched(patience)).await,
    };
    match error.kind() {
        _ if exchange.has_read => Err(Breakdown::Failed(error)),
        ErrorKind::UnexpectedEof if *exchange.is_sent && !Box::pin(is_reset_soon(exchange.connection)).await => {
            Err(Breakdown::ClosedAtOnce)
        }
        _ => Err(Breakdown::Unread),
    }
}

/// A system answers bytes for a closed socket with a reset, which follows the close by up to a round trip.
async fn is_reset_soon(connection: &Connection) -> bool {
    const STEP: Duration = Duration::from_millis(5);
    let deadline = Instant::now() + (connection.round_trip * 2 + STEP).min(CROSSING_TIME);
    while !matches!(connection.socket.tcp().take_error(), Ok(Some(_))) {
        if Instant::now() > deadline {
            return false;
        }
        sleep(STEP).await;
    }
    true
}

impl Exchange<'_> {
    async fn run(&mut self) -> io::Result<(Head, Framing)> {
        poll_fn(|context| self.poll(context)).await
    }

    /// Has the system give the connection up if the request is still unacknowledged after `patience`. It is asked
    /// only now, and only for that long, because it would also give up on a busy server that is slow to read.
    async fn run_watched(&mut self, patience: Duration) -> Result<(Head, Framing), Breakdown> {
        self.limit_unacknowledged(Some(patience));
        let watched = timeout(patience + 2 * CROSSING_TIME, self.run()).await;
        self.limit_unacknowledged(None);
        match watched {
            Ok(Err(error)) if error.kind() == ErrorKind::TimedOut && !self.has_read => Err(Breakdown::Unread),
            Ok(result) => result.map_err(Breakdown::Failed),
            Err(_) => self.run().await.map_err(Breakdown::Failed),
        }
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    fn limit_unacknowledged(&self, limit: Option<Duration>) {
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(self.connection.socket.tcp()).set_tcp_user_timeout(limit);
    }

    /// Reads while it writes, because a server may refuse a large request without reading it.
    fn poll(&mut self, context: &mut Context) -> Poll<io::Result<(Head, Framing)>> {
        if !*self.is_sent && !self.cannot_write {
            match self.poll_write(context) {
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::TimedOut => return Poll::Ready(Err(error)),
                Poll::Ready(written) => {
                    *self.is_sent = written.is_ok();
                    self.cannot_write = written.is_err();
                }
                Poll::Pending => {}
            }
        }
        while self.reply.is_none() {
            if !ready!(self.connection.poll_fill(context, 0))? {
                return Poll::Ready(Err(closed_early()));
            }
            self.has_read = true;
            self.reply = Head::take_from(&mut self.connection.unread)?;
        }
        let is_writing = !*self.is_sent && !self.cannot_write;
        match self.reply.take_if(|(head, _)| !(is_writing && head.status.is_success())) {
            Some((head, framing)) => {
                Poll::Ready(Ok((Head { keeps_alive: head.keeps_alive && *self.is_sent, ..head }, framing)))
            }
            None => Poll::Pending,
        }
    }

    fn poll_write(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        let Outbound { start, rest } = self.request;
        let mut socket = Pin::new(&mut self.connection.socket);
        while self.written < start.len() + rest.iter().map(Bytes::len).sum::<usize>() {
            let writing = if rest.is_empty() {
                socket.as_mut().poll_write(context, &start[self.written..])
            } else {
                let pieces = [&start[..]].into_iter().chain(rest.iter().map(|piece| &piece[..]));
                let mut unwritten = &mut pieces.map(IoSlice::new).collect::<Vec<_>>()[..];
                IoSlice::advance_slices(&mut unwritten, self.written);
                socket.as_mut().poll_write_vectored(context, unwritten)
            };
            match ready!(writing)? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                length => self.written += length,
            }
        }
        socket.poll_flush(context)
    }
}
