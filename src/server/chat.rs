//! `POST /v1/chat/completions` and `POST /v1/route`.

use std::time::Instant;

use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Request, Response, incoming, respond};
use crate::{
    answer::Answer,
    error::ApiError,
    gateway::Gateway,
    openai::ChatRequest,
    routing::{Caller, Query, rounded},
    telemetry::{Record, Routed, Trace},
};

const MAX_LOGGED_TEXT: usize = 2000;
const MAX_REQUEST_ID: usize = 128;

pub async fn complete(gateway: &Gateway, request: Request) -> Response {
    let mut record = Record::start(Trace::new(request_id(request.headers()), gateway.services.metrics.clone()));
    let mut response = match decide_and_answer(gateway, request, &mut record).await {
        Ok(answer) => respond::answer(answer),
        Err(error) => {
            record.trace.failed(&error);
            respond::error(&error)
        }
    };
    describe(&record, response.headers_mut());
    response.body_mut().record = Some(record);
    response
}

async fn decide_and_answer(gateway: &Gateway, request: Request, record: &mut Record) -> Result<Answer, ApiError> {
    let (snapshot, (head, body)) = (gateway.snapshot(), request.into_parts());
    let config = snapshot.config.clone();
    let request = ChatRequest::parse(&incoming::read(&head.headers, body, config.server.max_body).await?)?;
    if config.server.log_text {
        let text = request.latest_user_text();
        record.text = Some(text[..text.floor_char_boundary(MAX_LOGGED_TEXT)].into());
    }
    let started = Instant::now();
    let caller = Caller { headers: head.headers, key: None };
    let decision = snapshot.router.decide(Query { request: &request, caller: &caller }).await?;
    let answerer = snapshot.answerer.clone();
    // A slow backend must not keep an old scorer in memory.
    drop(snapshot);
    record.decided(Routed {
        route: decision.label(&config),
        stage: decision.stage.name(),
        confidence: rounded(decision.confidence),
        reason: decision.reason.clone(),
        cached: decision.cached,
        took: started.elapsed(),
    });
    answerer.answer(decision, request, caller, &record.trace).await
}

pub async fn explain(gateway: &Gateway, request: Request) -> Result<Response, ApiError> {
    let (snapshot, (head, body)) = (gateway.snapshot(), request.into_parts());
    let request = ChatRequest::parse(&incoming::read(&head.headers, body, snapshot.config.server.max_body).await?)?;
    Ok(respond::json(
        &snapshot.preview(Query { request: &request, caller: &Caller { headers: head.headers, key: None } }).await?,
    ))
}

/// The client's own id is kept if it is safe to log, so that one id follows a request through every hop.
fn request_id(headers: &HeaderMap) -> HeaderValue {
    let is_plain = |id: &&HeaderValue| {
        (1..=MAX_REQUEST_ID).contains(&id.len())
            && id.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(byte))
    };
    // Copied, because the original would keep the connection's whole read buffer alive.
    headers
        .get("x-request-id")
        .filter(is_plain)
        .and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok())
        .unwrap_or_else(Trace::fresh_id)
}

fn describe(record: &Record, headers: &mut HeaderMap) {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    headers.insert("x-request-id", record.trace.id.clone());
    let mut set = |name: &'static str, value: &str| {
        if let Ok(value) = HeaderValue::from_str(&std::borrow::Cow::from(utf8_percent_encode(value, ESCAPED))) {
            headers.insert(name, value);
        }
    };
    if let Some(routed) = record.routed() {
        set("x-pointsman-route", &routed.route);
        set("x-pointsman-stage", routed.stage);
        set("x-pointsman-confidence", &format!("{:.3}", routed.confidence));
    }
    if let Some(route) = record.trace.rescuer() {
        set("x-pointsman-on-error", &route);
    }
    if let Some(backend) = record.trace.backend() {
        set("x-pointsman-backend", &backend);
    }
}
