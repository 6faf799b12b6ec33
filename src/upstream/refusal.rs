//! A backend's own errors, and how much of them the client and the log may see.

use std::time::Duration;

use http::{HeaderMap, HeaderName, StatusCode};
use tokio::time::timeout;

use pointsman_base::{
    error::ApiError,
    redaction::{without_secrets, without_users_text},
};
use pointsman_sensitive::without_private_data;
use pointsman_wire::{Complaint, OVERFLOW, Protocol};

use super::{
    attempt::{Attempt, Prompt},
    outcome::Outcome,
    transport::Response,
};

const MAX_ERROR_SIZE: usize = 1 << 20;
/// Far more than the log takes of an error.
const MAX_QUOTED_BYTES: usize = 4096;
/// The status has said enough, so a failover does not wait long for the rest.
const BODY_TIME: Duration = Duration::from_secs(2);
const RELAYED_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];

pub async fn read(attempt: &mut Attempt, response: Response) -> Complaint {
    let body = timeout(BODY_TIME, attempt.read_whole(response.body, MAX_ERROR_SIZE)).await;
    complaint_in(attempt, &body.ok().and_then(Result::ok).flatten().unwrap_or_default())
}

fn complaint_in(attempt: &Attempt, body: &[u8]) -> Complaint {
    Complaint::read(&without_secrets(String::from_utf8_lossy(body).into_owned(), &attempt.backend().secrets()))
}

/// An error that came with status 200, as one does in the middle of a stream.
pub fn within_success(attempt: &mut Attempt, protocol: Protocol, body: &[u8]) -> ApiError {
    let complaint = complaint_in(attempt, body);
    let status = complaint.status.filter(|status| (400..500).contains(status)).and_then(|it| it.try_into().ok());
    match status.or(complaint.is_overflow().then_some(StatusCode::BAD_REQUEST)) {
        Some(status) => refused(attempt, protocol, status, &HeaderMap::new(), complaint),
        None => {
            let message = format!("The backend `{}` reported an error.", attempt.backend().name);
            attempt.cause = Some(cause(attempt, &complaint)).filter(|cause| !cause.is_empty());
            let relayed = complaint.relayed(protocol, &message);
            attempt.fail(Outcome::ServerError, ApiError { relayed, ..ApiError::bad_gateway("backend_error", message) })
        }
    }
}

pub fn refused(
    attempt: &mut Attempt,
    protocol: Protocol,
    status: StatusCode,
    headers: &HeaderMap,
    complaint: Complaint,
) -> ApiError {
    let name = attempt.backend().name.clone();
    let outcome = Outcome::of(status.as_u16(), &complaint);
    // Also in the form of a date, or absent, a 429 asks for some pause.
    let pause = retry_after(headers).or((outcome == Outcome::RateLimited).then_some(Duration::from_secs(1)));
    if let Some(pause) = pause.filter(|_| matches!(outcome, Outcome::RateLimited | Outcome::Unavailable)) {
        attempt.target.health.limit(pause);
    }
    let hint = match outcome {
        // The body often quotes part of the key, and a 401 would blame the client's own.
        Outcome::Unauthorized | Outcome::Forbidden => {
            let message = format!(
                "The backend `{name}` refused the gateway's credentials ({status}). Check `backends.{name}.api_key`."
            );
            return attempt.fail(outcome, ApiError::bad_gateway("backend_auth_failed", message).without_retry());
        }
        Outcome::Redirected => {
            let message = format!(
                "The backend `{name}` answered {status}, and redirects are not followed. Correct `backends.{name}.url`."
            );
            return attempt.fail(outcome, ApiError::bad_gateway("backend_redirected", message).without_retry());
        }
        Outcome::NotFound => format!(" Check `backends.{name}.model`, and its `url`, which usually ends in /v1."),
        Outcome::NoCredit => " Its account has no credit left.".into(),
        _ => String::new(),
    };
    let message = format!("The backend `{name}` answered {status}.{hint}");
    let mut error = match outcome {
        Outcome::Rejected if complaint.is_overflow() => ApiError::new(StatusCode::BAD_REQUEST, OVERFLOW, message),
        Outcome::NoCredit => ApiError::new(status, "insufficient_quota", message),
        _ => ApiError::new(status, "backend_error", message),
    };
    let relayed = RELAYED_HEADERS.map(|name| Some((HeaderName::from_static(name), headers.get(name)?.clone())));
    error.headers.extend(relayed.into_iter().flatten());
    // Codex tries again after a 429 only if it is told when.
    if outcome == Outcome::RateLimited && !headers.contains_key("retry-after") {
        let seconds = pause.unwrap_or_default().as_secs_f32().ceil().max(1.0) as u64;
        error.headers.push((http::header::RETRY_AFTER, seconds.into()));
    }
    attempt.cause = Some(cause(attempt, &complaint)).filter(|cause| !cause.is_empty());
    error.relayed = complaint.relayed(protocol, &error.message);
    attempt.fail(outcome, error)
}

fn cause(attempt: &Attempt, complaint: &Complaint) -> String {
    let texts = match &attempt.prompt {
        Prompt::Request(request) => Some([request.leaving().text]),
        Prompt::Tokens(_) => None,
    };
    // It may quote an attached document, whose words are not at hand.
    let start = &complaint.message[..complaint.message.floor_char_boundary(MAX_QUOTED_BYTES)];
    without_users_text(&without_private_data(start), texts.as_ref().map(|texts| &texts[..]))
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<f32>().ok();
    let seconds = number("retry-after-ms").map(|milliseconds| milliseconds / 1000.0).or_else(|| number("retry-after"));
    Duration::try_from_secs_f32(seconds?).ok()
}
