//! Reads a request's body, within limits.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode, header};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::error::ApiError;

const BODY_TIME: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(5);

pub async fn read(headers: &HeaderMap, mut body: Incoming, limit: usize) -> Result<Bytes, ApiError> {
    let result = match tokio::time::timeout(BODY_TIME, collect(headers, &mut body, limit)).await {
        Ok(result) => result,
        Err(_) => {
            return Err(ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                "body_timeout",
                "The request's body took too long to arrive.",
            ));
        }
    };
    if result.is_err() && !headers.contains_key(header::EXPECT) {
        // Most clients read no reply until they have sent everything, and would see only a reset.
        tokio::spawn(tokio::time::timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    result
}

async fn collect(headers: &HeaderMap, body: &mut Incoming, limit: usize) -> Result<Bytes, ApiError> {
    if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "compressed_body",
            "Send the body without compression.",
        ));
    }
    let too_large = || {
        let message = format!("The request is larger than the limit of {limit} bytes, which `server.max_body` sets.");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
    };
    let declared =
        usize::try_from(body.size_hint().lower()).ok().filter(|declared| *declared <= limit).ok_or_else(too_large)?;
    let mut collected = BytesMut::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| {
            ApiError::new(StatusCode::BAD_REQUEST, "incomplete_body", "The request's body was cut short.")
        })?;
        let Ok(bytes) = frame.into_data() else { continue };
        if collected.len() + bytes.len() > limit {
            return Err(too_large());
        }
        if collected.is_empty() {
            if body.is_end_stream() {
                return Ok(bytes);
            }
            collected.reserve(declared);
        }
        collected.extend_from_slice(&bytes);
    }
    Ok(collected.freeze())
}
