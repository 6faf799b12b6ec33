//! Turns a reply into bytes of the client's protocol, and keeps a silent stream alive.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::BoxStream};
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use pointsman_base::error::ApiError;
use pointsman_context::{RequestContext, telemetry::Trace};
use pointsman_engine::responses::ResponseSaver;
use pointsman_upstream::{Piece, Reply};
use pointsman_wire::{Delta, ReplyWriter};

use super::{body::ResponseContent, cut_short};

/// A keep-alive goes out after this much silence, so that nothing on the way takes a working stream for dead.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A stream's headers wait for its first output, so that a failure can still have its own status. They wait this
/// long once a backend has begun a stream, and else for a little less than proxies wait for them.
const HEADERS_WAIT_FOR_OUTPUT: Duration = Duration::from_secs(10);
const HEADERS_WAIT_AT_MOST: Duration = Duration::from_secs(45);
const MAX_BATCH_BYTES: usize = 32 << 10;

/// How one client is answered.
pub struct Delivery {
    pub writer: Box<dyn ReplyWriter>,
    /// Set if the client's protocol can refer to the response later.
    pub saver: Option<ResponseSaver>,
    pub streams: bool,
    pub context: Arc<RequestContext>,
}

impl Delivery {
    /// `aborted` ends a stream that has outlasted the gateway's stop.
    pub async fn deliver(
        mut self,
        acting: BoxFuture<'static, Result<Reply, ApiError>>,
        aborted: &CancellationToken,
    ) -> Result<ResponseContent, ApiError> {
        let reply = match self.streams {
            true => Reply::within(acting, headers_are_due(&self.context.trace)).await?,
            false => acting.await?,
        };
        let body = match reply {
            Reply::Relayed(body) if !self.streams => {
                self.writer.relay_whole(&body);
                body
            }
            Reply::Complete(completion) if !self.streams => self.writer.whole(&completion).into_bytes(),
            reply => {
                return Ok(ResponseContent::Stream(Box::pin(EventStream {
                    pieces: Some(reply.into_pieces()),
                    delivery: self,
                    ending: None,
                    has_output: false,
                    last_write: Instant::now(),
                    heartbeat: Box::pin(sleep(HEARTBEAT)),
                    aborted: Box::pin(aborted.clone().cancelled_owned()),
                })));
            }
        };
        if let Some(saving) = self.save() {
            saving.await?;
        }
        self.context.trace.succeeded();
        Ok(ResponseContent::Whole(body))
    }

    /// `None` unless the finished response is to be stored.
    fn save(&mut self) -> Option<Saving> {
        Some(self.saver.take()?(self.writer.take_response()?))
    }
}

type Saving = BoxFuture<'static, Result<(), ApiError>>;

async fn headers_are_due(trace: &Trace) {
    sleep(HEADERS_WAIT_FOR_OUTPUT).await;
    while !trace.has_stream() && trace.started.elapsed() < HEADERS_WAIT_AT_MOST {
        sleep(HEARTBEAT).await;
    }
}

struct EventStream {
    /// `None` once the stream has ended.
    pieces: Option<BoxStream<'static, Result<Piece, ApiError>>>,
    /// The last events, which are held back until the response is in the store.
    ending: Option<(Vec<u8>, Saving)>,
    delivery: Delivery,
    has_output: bool,
    last_write: Instant,
    heartbeat: Pin<Box<Sleep>>,
    aborted: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Stream for EventStream {
    type Item = Bytes;

    /// All that has arrived, in one write. It never waits for more.
    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<Option<Bytes>> {
        let this = &mut *self;
        let mut out = Vec::new();
        if this.pieces.is_some() && this.aborted.poll_unpin(task).is_ready() {
            this.write(Err(cut_short()), &mut out);
        }
        while let Some(pieces) = this.pieces.as_mut().filter(|_| out.len() < MAX_BATCH_BYTES) {
            match pieces.poll_next_unpin(task) {
                Poll::Ready(Some(piece)) => this.write(piece, &mut out),
                Poll::Ready(None) => this.pieces = None,
                Poll::Pending => break,
            }
        }
        if this.poll_ending(task, &mut out).is_pending() && out.is_empty() {
            return Poll::Pending;
        }
        while out.is_empty() && this.pieces.is_some() {
            std::task::ready!(this.heartbeat.poll_unpin(task));
            // The timer is moved only when it fires, and not for every chunk.
            let due = this.last_write + HEARTBEAT;
            this.heartbeat.as_mut().reset(due);
            if due <= Instant::now() {
                this.delivery.writer.keep_alive(&mut out);
            }
        }
        this.last_write = Instant::now();
        Poll::Ready((!out.is_empty()).then(|| out.into()))
    }
}

impl EventStream {
    fn poll_ending(&mut self, task: &mut Context, out: &mut Vec<u8>) -> Poll<()> {
        let Some((events, saving)) = &mut self.ending else { return Poll::Ready(()) };
        match std::task::ready!(saving.poll_unpin(task)) {
            Ok(()) => {
                out.append(events);
                self.delivery.context.trace.succeeded();
            }
            Err(error) => self.write(Err(error), out),
        }
        self.ending = None;
        Poll::Ready(())
    }

    fn write(&mut self, piece: Result<Piece, ApiError>, out: &mut Vec<u8>) {
        let is_output = matches!(
            piece,
            Ok(Piece::Event { has_output: true, .. }
                | Piece::Delta(Delta::Text(_) | Delta::Reasoning(_) | Delta::Call(_)))
        );
        if is_output && !std::mem::replace(&mut self.has_output, true) {
            self.delivery.context.trace.output_began();
        }
        let writer = &mut self.delivery.writer;
        let written_before = out.len();
        let has_succeeded = piece.as_ref().is_ok_and(Piece::is_end);
        match piece {
            Ok(Piece::Event { event, .. }) => writer.relay(&event, out),
            Ok(Piece::End(last)) => writer.relay_end(last.as_ref(), out),
            Ok(Piece::Delta(delta)) => writer.delta(delta, out),
            Ok(Piece::KeepAlive) => writer.keep_alive(out),
            Ok(Piece::OutputBegan) => {}
            Err(error) => {
                writer.fail(&error, out);
                self.delivery.context.trace.failed(&error);
                self.pieces = None;
            }
        }
        if has_succeeded {
            match self.delivery.save() {
                Some(saving) => self.ending = Some((out.split_off(written_before), saving)),
                None => self.delivery.context.trace.succeeded(),
            }
            self.pieces = None;
        }
    }
}
