//! Writes a reply for a client, in its own protocol.

use bytes::Bytes;

use pointsman_base::error::ApiError;

use super::{Completion, Delta, Event, Json, Request, protocol::for_client};

/// Each method for a stream adds events to `out`.
pub trait ReplyWriter: Send + Sync {
    fn whole(&mut self, reply: &Completion) -> Json;

    /// Takes note of a backend's whole reply, which goes to the client as it is.
    fn relay_whole(&mut self, _: &Bytes) {}

    fn delta(&mut self, delta: Delta, out: &mut Vec<u8>);

    /// An event of a backend that speaks the client's protocol.
    fn relay(&mut self, event: &Event, out: &mut Vec<u8>) {
        out.extend_from_slice(&event.0);
    }

    /// Ends a relayed stream. `last` is the backend's closing event, if it sent one.
    fn relay_end(&mut self, last: Option<&Event>, out: &mut Vec<u8>);

    /// What resets this protocol's clients' idle timers.
    fn keep_alive(&mut self, out: &mut Vec<u8>);

    /// Ends a stream so that no client takes it for complete.
    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>);

    /// The finished reply, if it is one that later requests can refer to.
    fn take_response(&mut self) -> Option<Json> {
        None
    }
}

impl Request {
    pub fn reply_writer(&self) -> Box<dyn ReplyWriter> {
        for_client!(self.api, it => Box::new(it::Writer::new(self)) as Box<dyn ReplyWriter>)
    }
}
