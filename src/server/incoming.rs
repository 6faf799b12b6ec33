//! Reads a request's body, within limits of size, memory and time.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderMap, StatusCode, header};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout, timeout_at};

use pointsman_base::error::ApiError;
use pointsman_config::ServerSettings;

use super::capacity::{Counter, Lease};

const LINGER: Duration = Duration::from_secs(5);
const MIN_BYTES_A_SECOND: u64 = 16 << 10;
/// A quarter of the memory for bodies is kept for those up to this size, so that large ones cannot crowd them out.
const ORDINARY_SIZE: usize = 256 << 10;
/// Once this much of a body has come, there is room for all of it, so that it is not moved as it grows.
const EARNEST_SIZE: usize = 4 << 10;

/// Counted for as long as any part of it is in use.
struct Held {
    bytes: Bytes,
    _share: Lease,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn read(
    headers: &HeaderMap,
    body: Incoming,
    config: &ServerSettings,
    buffered: &Counter,
) -> Result<Bytes, ApiError> {
    read_at_most(config.max_body, headers, body, config, buffered).await
}

pub async fn read_at_most(
    limit: usize,
    headers: &HeaderMap,
    mut body: Incoming,
    config: &ServerSettings,
    buffered: &Counter,
) -> Result<Bytes, ApiError> {
    let result = collect(limit, headers, &mut body, config, buffered).await;
    if result.as_ref().is_err_and(|error| error.status != StatusCode::REQUEST_TIMEOUT) {
        discard(headers, body);
    }
    result
}

/// For the stored history that a request refers to, which takes memory as a body does.
pub fn room_for(size: usize, config: &ServerSettings, buffered: &Counter) -> Result<Lease, ApiError> {
    if size > memory_for(size, config) {
        let message = "The history that the request refers to is larger than `server.limits.buffered_bodies` allows.";
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
    }
    buffered.take(size, memory_for(size, config)).ok_or_else(full)
}

/// The most that all bodies may take, for one of this size to be let in.
fn memory_for(size: usize, config: &ServerSettings) -> usize {
    let memory = config.limits.buffered_bodies;
    if size > ORDINARY_SIZE { memory / 4 * 3 } else { memory }
}

fn full() -> ApiError {
    ApiError::overloaded("request bodies in memory")
}

/// Most clients read no reply until they have sent everything, and would see only a reset.
pub fn discard(headers: &HeaderMap, mut body: Incoming) {
    if !headers.contains_key(header::EXPECT) && !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

/// The same, but before the reply, for a connection that may be closed right after it.
pub async fn drain(request: super::HttpRequest) {
    let (head, mut body) = request.into_parts();
    if !head.headers.contains_key(header::EXPECT) {
        let _ = timeout(LINGER, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
}

async fn collect(
    limit: usize,
    headers: &HeaderMap,
    body: &mut Incoming,
    config: &ServerSettings,
    buffered: &Counter,
) -> Result<Bytes, ApiError> {
    if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "compressed_body",
            "Send the body without compression.",
        ));
    }
    let too_large = || {
        let setting = if limit == config.max_body { ", which `server.max_body` sets" } else { "" };
        let message = format!("The request is larger than the limit of {limit} bytes{setting}.");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
    };
    let room = |size| memory_for(size, config);
    let declared =
        usize::try_from(body.size_hint().lower()).ok().filter(|declared| *declared <= limit).ok_or_else(too_large)?;
    // A small body is counted as it comes, so that merely announcing many of them takes no room.
    let mut share =
        buffered.take(if declared > ORDINARY_SIZE { declared } else { 0 }, room(declared)).ok_or_else(full)?;
    let mut collected = Vec::new();
    let started = Instant::now();
    loop {
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let earned = Duration::from_secs(collected.len() as u64 / MIN_BYTES_A_SECOND);
                let deadline =
                    (started + earned).min(Instant::now() + config.limits.slow_client) + config.limits.slow_client;
                let slow = |_| {
                    ApiError::new(
                        StatusCode::REQUEST_TIMEOUT,
                        "body_timeout",
                        "The request's body is arriving too slowly.",
                    )
                };
                timeout_at(deadline, body.frame()).await.map_err(slow)?
            }
        };
        let Some(frame) = frame else { return Ok(Bytes::from_owner(Held { bytes: collected.into(), _share: share })) };
        let frame = frame.map_err(|_| {
            ApiError::new(StatusCode::BAD_REQUEST, "incomplete_body", "The request's body was cut short.")
        })?;
        let Ok(bytes) = frame.into_data() else { continue };
        let size = collected.len() + bytes.len();
        if size > limit {
            return Err(too_large());
        }
        if !share.grow_to(size, room(size)) {
            return Err(full());
        }
        if collected.is_empty() && body.is_end_stream() {
            return Ok(Bytes::from_owner(Held { bytes, _share: share }));
        }
        if declared > ORDINARY_SIZE || size > EARNEST_SIZE {
            collected.reserve_exact(declared.saturating_sub(collected.len()));
        }
        collected.extend_from_slice(&bytes);
    }
}
