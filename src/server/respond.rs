//! Responses. This is the one place where an error becomes HTTP.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::Serialize;

use super::Response;
use crate::{
    answer::Answer,
    error::ApiError,
    openai::{error_body, to_json},
};

pub fn text(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    typed(content_type, Answer::Whole(body.into()))
}

pub fn json(value: &impl Serialize) -> Response {
    answer(Answer::Whole(to_json(value)))
}

pub fn answer(answer: Answer) -> Response {
    if let Answer::Whole(_) = answer {
        return typed("application/json", answer);
    }
    let mut response = typed("text/event-stream; charset=utf-8", answer);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Otherwise an nginx in front would hold the deltas back.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Answer::Whole(Bytes::new()).into());
    *response.status_mut() = status;
    response
}

pub fn error(error: &ApiError) -> Response {
    let mut response = answer(Answer::Whole(error_body(error)));
    *response.status_mut() = error.status;
    response.headers_mut().extend(error.headers.iter().cloned());
    response
}

fn typed(content_type: &'static str, content: Answer) -> Response {
    let mut response = Response::new(content.into());
    *response.headers_mut() = HeaderMap::with_capacity(10);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
