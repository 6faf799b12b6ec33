//! Server-sent events, framed on bytes so that a read may end anywhere.

use std::borrow::Cow;

use bytes::{Buf, Bytes, BytesMut};

use super::Json;

/// Adds one event to `out`.
pub fn write_event(name: Option<&str>, json: &[u8], out: &mut Vec<u8>) {
    if let Some(name) = name {
        for part in ["event: ", name, "\n"] {
            out.extend_from_slice(part.as_bytes());
        }
    }
    // A backend's JSON may be pretty-printed, and each line needs its own field name.
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', json).chain([json.len()]) {
        if end > start {
            for part in [b"data: ", &json[start..end], b"\n"] {
                out.extend_from_slice(part);
            }
        }
        start = end + 1;
    }
    out.push(b'\n');
}

/// One event or comment: its lines as they were sent, each ended by LF, then an empty line.
#[derive(Debug, Clone, PartialEq)]
pub struct Event(pub Bytes);

impl Event {
    /// `None` if its data is not JSON.
    pub fn json(&self) -> Option<Json> {
        Json::parse(&match self.data()? {
            Cow::Borrowed(data) => self.0.slice_ref(data),
            Cow::Owned(data) => data.into(),
        })
    }

    pub fn data(&self) -> Option<Cow<'_, [u8]>> {
        let mut rest = &self.0[..];
        let mut data: Option<Cow<[u8]>> = None;
        while let Some(end) = memchr::memchr(b'\n', rest) {
            if let Some(value) = rest[..end].strip_prefix(b"data:") {
                let value = value.strip_prefix(b" ").unwrap_or(value);
                match &mut data {
                    None => data = Some(Cow::Borrowed(value)),
                    Some(data) => data.to_mut().extend(b"\n".iter().chain(value)),
                }
            }
            rest = &rest[end + 1..];
        }
        data
    }
}

#[derive(Debug, Default)]
pub struct Framer {
    unread: Bytes,
    event: BytesMut,
    after_cr: bool,
    past_first_event: bool,
}

impl Framer {
    /// Call once `next_event` has returned `None`.
    pub fn push(&mut self, bytes: Bytes) {
        self.unread = bytes;
    }

    pub fn next_event(&mut self) -> Option<Event> {
        while !self.unread.is_empty() {
            if std::mem::take(&mut self.after_cr) && self.unread[0] == b'\n' {
                self.unread.advance(1);
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', &self.unread) else {
                self.event.extend_from_slice(&std::mem::take(&mut self.unread));
                break;
            };
            self.after_cr = self.unread[end] == b'\r';
            self.event.extend_from_slice(&self.unread[..end]);
            self.unread.advance(end + 1);
            if self.event.ends_with(b"\n") {
                return Some(self.take_event());
            }
            if !self.event.is_empty() {
                self.event.extend_from_slice(b"\n");
            }
        }
        None
    }

    /// The last event of a stream that ended without an empty line. It may be cut short.
    pub fn finish(&mut self) -> Option<Event> {
        if *self.event.last()? != b'\n' {
            self.event.extend_from_slice(b"\n");
        }
        Some(self.take_event())
    }

    /// The size of the event that is still incomplete.
    pub fn pending(&self) -> usize {
        self.event.len()
    }

    fn take_event(&mut self) -> Event {
        if !std::mem::replace(&mut self.past_first_event, true) && self.event.starts_with(b"\xEF\xBB\xBF") {
            self.event.advance(3);
        }
        self.event.extend_from_slice(b"\n");
        Event(self.event.split().freeze())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data_of(reads: &[&[u8]]) -> Vec<Option<String>> {
        let mut framer = Framer::default();
        let mut events = Vec::new();
        for read in reads {
            framer.push(Bytes::copy_from_slice(read));
            events.extend(std::iter::from_fn(|| framer.next_event()));
        }
        events.extend(framer.finish());
        events.iter().map(|event| event.data().map(|data| String::from_utf8(data.into()).unwrap())).collect()
    }

    #[test]
    fn every_pair_of_cuts_gives_the_same_events() {
        let stream = "\u{feff}data: {\"a\":\"é日🙂\"}\n\n: ping\r\n\r\ndata:{}\r\rdata: [1,\r\ndata: 2]\r\n\r\n\n\nevent: x\ndata: 3\n\ndata: [DONE]".as_bytes();
        let expected = [Some("{\"a\":\"é日🙂\"}"), None, Some("{}"), Some("[1,\n2]"), Some("3"), Some("[DONE]")];
        let expected = expected.map(|data| data.map(String::from));
        for first in 0..=stream.len() {
            for second in first..=stream.len() {
                let reads = [&stream[..first], &stream[first..second], &stream[second..]];
                assert_eq!(data_of(&reads), expected, "cut at {first} and {second}");
            }
        }
    }

    #[test]
    fn pretty_json_stays_one_event() {
        let mut event = Vec::new();
        write_event(None, b"{\r\n\"a\": 1\n\n}\n", &mut event);
        assert_eq!(data_of(&[&event]), [Some("{\n\"a\": 1\n}".into())]);
    }
}
