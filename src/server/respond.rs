//! Responses. This is the one place where an error becomes HTTP.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::Serialize;

use pointsman_base::error::ApiError;
use pointsman_upstream::retry_after;
use pointsman_wire::{ClientApi, Json};

use super::{Response, body::ResponseContent};

/// Told to wait any longer, Anthropic's clients give up.
const LONGEST_ANTHROPIC_WAIT: u64 = 60;

pub fn text(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    typed(content_type, ResponseContent::Whole(body.into()))
}

pub fn csv(table: String) -> Response {
    text("text/csv; charset=utf-8", table)
}

pub fn json(value: &impl Serialize) -> Response {
    written(Json::of(value))
}

pub fn written(json: Json) -> Response {
    content(ResponseContent::Whole(json.into_bytes()))
}

pub fn content(content: ResponseContent) -> Response {
    let content_type = match &content {
        ResponseContent::Whole(_) => return typed("application/json", content),
        ResponseContent::Text(_) => return typed("text/plain; charset=utf-8", content),
        ResponseContent::Stream(_) => HeaderValue::from_static("text/event-stream; charset=utf-8"),
        ResponseContent::Sound(content_type, _) => content_type.clone(),
    };
    let mut response = Response::new(content.into());
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Otherwise an nginx in front would hold the deltas back.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(ResponseContent::Whole(Bytes::new()).into());
    *response.status_mut() = status;
    response
}

pub fn error(api: ClientApi, error: &ApiError) -> Response {
    let mut response = content(ResponseContent::Whole(api.error_body(error)));
    *response.status_mut() = error.status;
    let headers = response.headers_mut();
    headers.extend(error.headers.iter().cloned());
    if api == ClientApi::Messages && retry_after(headers).is_some_and(|wait| wait.as_secs() >= LONGEST_ANTHROPIC_WAIT) {
        headers.remove("retry-after-ms");
        headers.insert(header::RETRY_AFTER, LONGEST_ANTHROPIC_WAIT.into());
    }
    response
}

fn typed(content_type: &'static str, content: ResponseContent) -> Response {
    let mut response = Response::new(content.into());
    *response.headers_mut() = HeaderMap::with_capacity(10);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
