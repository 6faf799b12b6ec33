//! Passes a backend's stream on to the client.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, stream::BoxStream};

use crate::{
    openai::{DONE, data_event, error_body},
    telemetry::Trace,
    upstream::{Events, Item},
};

struct Relay {
    events: Box<Events>,
    trace: Arc<Trace>,
    output_began: bool,
    has_ended: bool,
}

pub fn relay(events: Box<Events>, trace: Arc<Trace>) -> BoxStream<'static, Bytes> {
    let relay = Relay { events, trace, output_began: false, has_ended: false };
    futures::stream::unfold(relay, async |mut relay| Some((relay.next().await?, relay))).boxed()
}

impl Relay {
    /// All the events that have arrived, in one write. It never waits for more.
    async fn next(&mut self) -> Option<Bytes> {
        if self.has_ended {
            return None;
        }
        let first = self.events.next().await;
        let (first, mut batch) = (self.write(first), BytesMut::new());
        while !self.has_ended
            && let Some(item) = self.events.buffered()
        {
            if batch.is_empty() {
                batch.extend_from_slice(&first);
            }
            batch.extend_from_slice(&self.write(item));
        }
        Some(if batch.is_empty() { first } else { batch.freeze() })
    }

    fn write(&mut self, item: Result<Item, crate::error::ApiError>) -> Bytes {
        match item {
            Ok(Item::Event { event, has_output }) => {
                if has_output && !std::mem::replace(&mut self.output_began, true) {
                    self.trace.output_began();
                }
                event.0
            }
            Ok(Item::End) => {
                self.has_ended = true;
                self.trace.succeeded();
                Bytes::from_static(DONE)
            }
            // No `[DONE]` follows, so that no client takes the answer for complete.
            Err(error) => {
                self.has_ended = true;
                self.trace.failed(&error);
                data_event(&error_body(&error))
            }
        }
    }
}
