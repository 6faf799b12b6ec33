//! A backend's own errors, and how much of them the client may see.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, StatusCode};
use serde_json::Value;

use super::attempt::{Attempt, Outcome};
use crate::{
    error::{ApiError, Retry, hidden},
    openai::error_body,
};

const MAX_ERROR_SIZE: usize = 1 << 20;
const RELAYED_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];

pub async fn read(attempt: &mut Attempt, response: super::transport::Response) -> ApiError {
    let (name, status, headers) = (attempt.backend.name.clone(), response.status, response.headers.unwrap_or_default());
    attempt.end(match status.as_u16() {
        401 | 403 => Outcome::Unauthorized,
        429 => Outcome::RateLimited,
        400..500 => Outcome::Rejected,
        502..=504 => Outcome::Unavailable,
        _ => Outcome::ServerError,
    });
    let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<f32>().ok();
    let seconds = number("retry-after-ms").map(|milliseconds| milliseconds / 1000.0).or_else(|| number("retry-after"));
    // Also in the form of a date, or absent, a 429 asks for some pause.
    let seconds = seconds
        .or((status == StatusCode::TOO_MANY_REQUESTS).then_some(1.0))
        .filter(|_| matches!(status.as_u16(), 429 | 503));
    if let Some(pause) = seconds.and_then(|seconds| Duration::try_from_secs_f32(seconds).ok()) {
        attempt.endpoint.health.limit(pause);
    }
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        // The body often quotes part of the key, and a 401 would blame the client's own.
        let message = format!(
            "The backend `{name}` refused the gateway's credentials ({status}). Check `backends.{name}.api_key`."
        );
        return ApiError::bad_gateway("backend_auth_failed", message).without_retry().retried(Retry::Elsewhere);
    }
    if !status.is_client_error() && !status.is_server_error() {
        let message = format!(
            "The backend `{name}` answered {status}, and redirects are not followed. Correct `backends.{name}.url`."
        );
        return ApiError::bad_gateway("backend_redirected", message).without_retry().retried(Retry::Elsewhere);
    }
    let hint = match status {
        StatusCode::NOT_FOUND => format!(" Check `backends.{name}.model`, and its `url`, which usually ends in /v1."),
        _ => String::new(),
    };
    let mut error = ApiError::new(status, "backend_error", format!("The backend `{name}` answered {status}.{hint}"));
    let relayed = RELAYED_HEADERS.map(|name| Some((HeaderName::from_static(name), headers.get(name)?.clone())));
    error.headers.extend(relayed.into_iter().flatten());
    let body = attempt.read_whole(response.body, MAX_ERROR_SIZE).await.unwrap_or_default();
    error.relayed = relayable(attempt, &error, &body);
    error.retried(if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        Retry::Elsewhere
    } else {
        Retry::No
    })
}

/// An error that came with status 200, as one does in the middle of a stream.
pub fn within_success(attempt: &mut Attempt, body: &[u8]) -> ApiError {
    attempt.end(Outcome::ServerError);
    let mut error =
        ApiError::bad_gateway("backend_error", format!("The backend `{}` reported an error.", attempt.backend.name));
    error.relayed = relayable(attempt, &error, body);
    error.retried(Retry::Elsewhere)
}

/// The body itself if it has OpenAI's error shape, or else its gist in that shape.
fn relayable(attempt: &Attempt, error: &ApiError, body: &[u8]) -> Option<Bytes> {
    const MAX_GIST_CHARS: usize = 500;
    let text = hidden(String::from_utf8_lossy(body).into_owned(), &attempt.backend.secrets);
    let json: Value = serde_json::from_str(&text).unwrap_or_default();
    if json["error"]["message"].is_string() {
        return Some(text.into());
    }
    let gist = ["error", "message", "detail"].iter().find_map(|key| json[key].as_str()).unwrap_or(text.trim());
    if gist.is_empty() || gist.starts_with('<') {
        return None;
    }
    let message = format!("{} It said: {}", error.message, gist.chars().take(MAX_GIST_CHARS).collect::<String>());
    Some(error_body(&ApiError::new(error.status, error.code, message)))
}
