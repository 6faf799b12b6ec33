//! How a client is told of an error.

use bytes::Bytes;
use http::StatusCode;

use pointsman_base::error::ApiError;

use super::{ClientApi, Json, Protocol, object};

/// The code by which Codex knows to compact its history.
pub const OVERFLOW: &str = "context_length_exceeded";
/// The words by which Claude Code does.
const OVERFLOW_WORDS: &str = "prompt is too long";
/// The code by which the tool runners of Anthropic's SDKs know to send the whole history.
pub(super) const NO_THREADS: &str = "thread_unsupported_request";

impl ClientApi {
    /// A backend's own body is kept where the client can read it, because clients recover by matching its words.
    pub fn error_body(self, error: &ApiError) -> Bytes {
        let shape = if self == Self::Messages { Protocol::Messages } else { Protocol::Chat };
        let own = error.relayed.as_ref().and_then(|relayed| relayed.body.as_ref().filter(|it| it.0 == shape.name()));
        let says_overflow = |body: &Bytes| match self {
            Self::Messages => memchr::memmem::find(body, OVERFLOW_WORDS.as_bytes()).is_some(),
            _ => error.relayed.as_ref().is_some_and(|relayed| relayed.code.as_deref() == Some(OVERFLOW)),
        };
        if let Some((_, body)) = own.filter(|(_, body)| error.code != OVERFLOW || says_overflow(body)) {
            return body.clone();
        }
        let body = match self {
            Self::Messages => object! {"type": "error", "error": anthropic_error(error)},
            _ => object! {"error": openai_error(error)},
        };
        body.into_bytes()
    }
}

pub(super) fn message_of(error: &ApiError) -> String {
    let message = error.relayed.as_ref().map_or(&error.message, |relayed| &relayed.message);
    match error.code == OVERFLOW && !message.contains(OVERFLOW_WORDS) {
        true => format!("{OVERFLOW_WORDS}: {message}"),
        false => message.clone(),
    }
}

pub(super) fn openai_error(error: &ApiError) -> Json {
    let kind = match error.status {
        _ if error.code == "insufficient_quota" => error.code,
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_client_error() => "invalid_request_error",
        _ => "server_error",
    };
    let is_backends_limit = error.status == StatusCode::TOO_MANY_REQUESTS && error.code == "backend_error";
    let code = if is_backends_limit { "rate_limit_exceeded" } else { error.code };
    object! {"message": message_of(error), "type": kind, "param": Json::of(&error.param), "code": code}
}

fn anthropic_error(error: &ApiError) -> Json {
    let details = (error.code == NO_THREADS).then(|| object! {"error_code": NO_THREADS});
    object! {"type": anthropic_type(error.status), "message": message_of(error), "details": details}
}

fn anthropic_type(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        400..500 => "invalid_request_error",
        503 | 529 => "overloaded_error",
        504 => "timeout_error",
        _ => "api_error",
    }
}
