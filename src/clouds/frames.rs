//! Turns the binary frames of Bedrock's streams into the server-sent events that Anthropic itself would send.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::{Bytes, BytesMut};
use serde_json::{Value, json};

use pointsman_base::error::Fault;
use pointsman_wire::write_event;

use super::Error;

/// AWS's own limit, with room for a frame's headers.
const MAX_FRAME_SIZE: usize = 25 << 20;

#[derive(Default)]
pub struct Unframer {
    decoder: MessageFrameDecoder,
    unread: BytesMut,
}

impl Unframer {
    /// The events that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Bytes, Fault> {
        self.unread.extend_from_slice(bytes);
        self.events().map_err(|error| Fault(format!("the reply is not a stream of AWS's frames: {error}")))
    }

    fn events(&mut self) -> Result<Bytes, Error> {
        let mut events = Vec::new();
        while let DecodedFrame::Complete(frame) = self.decoder.decode_frame(&mut self.unread)? {
            let header = |name: &str| {
                let found = frame.headers().iter().find(|header| header.name().as_str() == name)?;
                Some(found.value().as_string().ok()?.as_str())
            };
            let payload: Value = serde_json::from_slice(frame.payload()).unwrap_or_default();
            let event = match header(":exception-type").or(header(":error-code")) {
                Some(kind) => {
                    let message = payload["message"].as_str().or(header(":error-message")).unwrap_or(kind);
                    json!({"type": "error", "error": {"type": kind, "message": message}})
                }
                None if header(":event-type") == Some("chunk") => event_in(&payload)?,
                None => continue,
            };
            let name = event["type"].as_str().filter(|name| !name.contains(char::is_control));
            write_event(name, event.to_string().as_bytes(), &mut events);
        }
        if self.unread.len() > MAX_FRAME_SIZE {
            return Err("a frame is too long".into());
        }
        Ok(events.into())
    }
}

fn event_in(payload: &Value) -> Result<Value, Error> {
    let encoded = payload["bytes"].as_str().ok_or("a chunk has no bytes")?;
    Ok(serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)?)
}
