//! The headers that say what became of a request.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use pointsman_context::{
    Record,
    telemetry::{REQUEST_ID, Trace},
};
use pointsman_wire::ClientApi;

const MAX_REQUEST_ID: usize = 128;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const ROUTE: HeaderName = HeaderName::from_static("x-pointsman-route");
const STAGE: HeaderName = HeaderName::from_static("x-pointsman-stage");
const CONFIDENCE: HeaderName = HeaderName::from_static("x-pointsman-confidence");
const BACKEND: HeaderName = HeaderName::from_static("x-pointsman-backend");
const PATH: HeaderName = HeaderName::from_static("x-pointsman-path");
const CACHE: HeaderName = HeaderName::from_static("x-pointsman-cache");
const DROPPED: HeaderName = HeaderName::from_static("x-pointsman-dropped");
const ANTHROPIC_REQUEST_ID: HeaderName = HeaderName::from_static("request-id");
const ON_ERROR: HeaderName = HeaderName::from_static("x-pointsman-on-error");

/// The client's own id is kept if it is safe to log, so that one id follows a request through every hop.
pub fn request_id(headers: &HeaderMap, is_harmless: impl Fn(&str) -> bool) -> HeaderValue {
    let is_plain = |id: &&HeaderValue| {
        (1..=MAX_REQUEST_ID).contains(&id.len())
            && id.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(byte))
            && id.to_str().is_ok_and(&is_harmless)
    };
    // Copied, because the original would keep the connection's whole read buffer alive.
    headers
        .get(REQUEST_ID)
        .filter(is_plain)
        .and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok())
        .unwrap_or_else(Trace::fresh_id)
}

pub fn describe(record: &Record, api: ClientApi, headers: &mut HeaderMap) {
    let escaped = |name: &str| HeaderValue::from_str(&Cow::from(utf8_percent_encode(name, ESCAPED))).ok();
    let mut set = |name: HeaderName, value: Option<HeaderValue>| value.map(|value| headers.insert(name, value));
    set(REQUEST_ID, Some(record.context.trace.id.clone()));
    set(ANTHROPIC_REQUEST_ID, (api == ClientApi::Messages).then(|| record.context.trace.id.clone()));
    set(DROPPED, record.context.trace.dropped().and_then(|names| escaped(&names)));
    if let Some(routed) = record.routed() {
        let digit = |place: u32| b'0' + ((routed.confidence * 1000.0).round() as u32 / place % 10) as u8;
        set(ROUTE, escaped(&routed.route));
        set(STAGE, Some(HeaderValue::from_static(routed.stage)));
        set(CONFIDENCE, HeaderValue::from_bytes(&[digit(1000), b'.', digit(100), digit(10), digit(1)]).ok());
    }
    set(ON_ERROR, record.context.trace.rescuer().and_then(|route| escaped(&route)));
    set(PATH, record.context.trace.grounding().map(|grounded| HeaderValue::from_static(grounded.path)));
    set(CACHE, record.context.trace.cache_outcome().map(HeaderValue::from_static));
    set(BACKEND, record.context.trace.backend().and_then(|backend| escaped(&backend)));
}
