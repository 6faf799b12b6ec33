//! What went wrong, whose fault it is, and whether a retry can help.

use std::fmt::Display;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};

/// A fault that the operator must fix. The text names the cause and the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        Self(error.message)
    }
}

/// Why one request failed, as its client will hear it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub code: &'static str,
    /// The gateway's own words. Safe to log: never a secret, or text from a user or a backend.
    pub message: String,
    pub param: Option<&'static str>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// A backend's own error, which the client gets in place of `message`.
    pub relayed: Option<Box<Relayed>>,
    pub retry: Retry,
}

/// What a backend said, without the gateway's secrets. It may quote the user, so it is never logged.
#[derive(Debug, Clone)]
pub struct Relayed {
    pub message: String,
    pub code: Option<String>,
    /// The body itself, with the name of the protocol whose shape it has.
    pub body: Option<(&'static str, Bytes)>,
}

/// Whether another backend might do better.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Retry {
    No,
    Elsewhere,
    /// So might this one, with another of its keys.
    WithOtherKey,
    /// So might this one, after a pause.
    Soon,
    /// The backend may still be working on the request.
    MayBeBilled,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
            param: None,
            headers: Vec::new(),
            relayed: None,
            retry: Retry::No,
        }
    }

    pub fn invalid(param: &'static str, message: impl Into<String>) -> Self {
        Self { param: Some(param), ..Self::new(StatusCode::BAD_REQUEST, "invalid_request", message) }
    }

    pub fn bad_gateway(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, code, message)
    }

    pub fn unavailable(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, message).with_header("retry-after", "1")
    }

    pub fn retried(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    pub fn overloaded(what: &str) -> Self {
        Self::unavailable("overloaded", format!("The gateway has too many {what}. Try again shortly."))
    }

    /// Stops OpenAI's clients from repeating the request, as they otherwise do on any 5xx.
    pub fn without_retry(self) -> Self {
        self.with_header("x-should-retry", "false")
    }

    pub fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.retain(|(existing, _)| existing != name);
        self.headers.push((HeaderName::from_static(name), HeaderValue::from_static(value)));
        self
    }
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}

/// A count with its noun: "1 route", "2 routes".
pub fn counted(count: usize, noun: impl Display) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
