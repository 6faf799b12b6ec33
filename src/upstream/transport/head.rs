//! A reply's status and headers, and what they say about its body (RFC 9112, section 6.3).

use std::{io, mem::MaybeUninit};

use bytes::{Buf, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use httparse::{ParserConfig, Status};

use super::{framing::Framing, malformed};

const MAX_SIZE: usize = 64 << 10;
const MAX_FIELDS: usize = 100;
const REQUEST_ID_FIELDS: [&str; 5] =
    ["x-request-id", "request-id", "x-amzn-requestid", "mistral-correlation-id", "x-generation-id"];

pub struct Head {
    pub status: StatusCode,
    /// Its content type says that it is no stream of events.
    pub is_whole: bool,
    /// Its content type, unless that is JSON or a stream of events.
    pub other_type: Option<HeaderValue>,
    /// The id under which the provider knows the call.
    pub request_id: Option<String>,
    /// Empty for a success that is not compressed, of which nothing more is read.
    pub headers: HeaderMap,
    pub(super) keeps_alive: bool,
}

impl Head {
    /// Passes over interim replies. `None` if more must be read.
    pub(super) fn take_from(unread: &mut BytesMut) -> io::Result<Option<(Self, Framing)>> {
        while !unread.is_empty() {
            let mut space = [const { MaybeUninit::uninit() }; MAX_FIELDS];
            let mut reply = httparse::Response::new(&mut []);
            let length =
                match ParserConfig::default().parse_response_with_uninit_headers(&mut reply, unread, &mut space) {
                    Ok(Status::Complete(length)) => length,
                    Ok(Status::Partial) if unread.len() <= MAX_SIZE => return Ok(None),
                    Ok(Status::Partial) => return Err(malformed("more than 64 KiB of headers")),
                    Err(error) => return Err(malformed(&format!("a head that is not HTTP/1.1 ({error})"))),
                };
            let status = reply
                .code
                .and_then(|code| StatusCode::from_u16(code).ok())
                .ok_or_else(|| malformed("no valid status"))?;
            let last = (!status.is_informational()).then(|| Self::read(status, &reply)).transpose()?;
            unread.advance(length);
            if last.is_some() {
                return Ok(last);
            }
        }
        Ok(None)
    }

    fn read(status: StatusCode, reply: &httparse::Response) -> io::Result<(Self, Framing)> {
        let mut head = Self {
            status,
            is_whole: false,
            other_type: None,
            request_id: None,
            headers: HeaderMap::new(),
            keeps_alive: reply.version == Some(1),
        };
        let mut length = None;
        let mut is_chunked = None;
        let mut is_compressed = false;
        for field in &*reply.headers {
            let is = |name: &str| field.name.eq_ignore_ascii_case(name);
            let mut items = field.value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
            if is("content-length") {
                for item in items {
                    let number = decimal(item).filter(|number| length.is_none_or(|earlier| earlier == *number));
                    length = Some(number.ok_or_else(|| malformed("a content-length that is not one number"))?);
                }
            } else if is("transfer-encoding") {
                is_chunked = items.next_back().map(|last| last.eq_ignore_ascii_case(b"chunked"));
            } else if is("connection") {
                head.keeps_alive &= !items.any(|item| item.eq_ignore_ascii_case(b"close"));
            } else if is("content-type") {
                let is_json = field.value.starts_with(b"application/json");
                head.is_whole = is_json || field.value.starts_with(b"text/html");
                let is_usual = is_json || field.value.starts_with(b"text/event-stream");
                head.other_type = (!is_usual).then(|| HeaderValue::from_bytes(field.value).ok()).flatten();
            } else if REQUEST_ID_FIELDS.into_iter().any(is) {
                let is_plain = field.value.len() <= 128 && field.value.iter().all(u8::is_ascii_graphic);
                head.request_id = is_plain.then(|| String::from_utf8_lossy(field.value).into());
            } else {
                is_compressed |= is("content-encoding");
            }
        }
        if is_compressed || !status.is_success() {
            head.headers.extend(reply.headers.iter().filter_map(|field| {
                Some((HeaderName::try_from(field.name).ok()?, HeaderValue::from_bytes(field.value).ok()?))
            }));
        }
        let framing = match (is_chunked, length) {
            _ if matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) => Framing::Length(0),
            (Some(true), _) => Framing::ChunkSize,
            (None, Some(length)) => Framing::Length(length),
            _ => Framing::UntilClose,
        };
        // With both headers, it is not certain where the server thinks that the reply ends.
        head.keeps_alive &= framing != Framing::UntilClose && (is_chunked.is_none() || length.is_none());
        Ok((head, framing))
    }
}

fn decimal(text: &[u8]) -> Option<u64> {
    let add = |number: u64, digit: &u8| number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    text.iter().try_fold(0, add).filter(|_| !text.is_empty())
}
