//! A backend's own errors, and how much of them the client and the log may see.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, StatusCode, header::RETRY_AFTER};
use tokio::time::timeout;

use pointsman_base::{
    error::ApiError,
    redaction::{without_secrets, without_users_text},
};
use pointsman_config::Credential;
use pointsman_sensitive::without_private_data;
use pointsman_wire::{Blame, Complaint, OVERFLOW, Protocol};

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
    let status = response.status.as_u16();
    let body = timeout(BODY_TIME, attempt.read_whole(response.body, MAX_ERROR_SIZE)).await;
    complaint_in(attempt, &body.ok().and_then(Result::ok).flatten().unwrap_or_default(), Some(status))
}

fn complaint_in(attempt: &Attempt, body: &[u8], status: Option<u16>) -> Complaint {
    Complaint::read(&without_secrets(String::from_utf8_lossy(body).into_owned(), &attempt.secrets()), status)
}

/// An error that came with status 200, as one does in the middle of a stream.
pub fn within_success(attempt: &mut Attempt, protocol: Protocol, body: &[u8]) -> ApiError {
    let complaint = complaint_in(attempt, body, None);
    refused(attempt, protocol, &HeaderMap::new(), &complaint)
}

pub fn refused(attempt: &mut Attempt, protocol: Protocol, headers: &HeaderMap, complaint: &Complaint) -> ApiError {
    attempt.is_refused = true;
    let status = StatusCode::from_u16(complaint.status).unwrap_or(StatusCode::BAD_GATEWAY);
    let is_clients_key = attempt.backend().takes_client_credentials();
    let outcome = match Outcome::of(complaint.blame) {
        // The client must hear that its own key is refused, to sign in again.
        Outcome::Unauthorized | Outcome::Forbidden if is_clients_key => Outcome::Rejected,
        outcome => outcome,
    };
    let is_limited = outcome == Outcome::RateLimited;
    let pause = retry_after(headers).or(complaint.pause).or(is_limited.then_some(Duration::from_secs(1)));
    if let Some(pause) = pause.filter(|_| (is_limited && !is_clients_key) || outcome == Outcome::Unavailable) {
        attempt.target.health.limit(pause);
    }
    if let Some(error) = misconfiguration(attempt, outcome, status, complaint) {
        return attempt.fail(outcome, error.without_retry());
    }
    let mut error = error_for(attempt, outcome, status, complaint.blame);
    let relayed = RELAYED_HEADERS.map(|name| Some((HeaderName::from_static(name), headers.get(name)?.clone())));
    error.headers.extend(relayed.into_iter().flatten());
    // Codex tries again after a 429 only if it is told when.
    if is_limited && !headers.contains_key(RETRY_AFTER) {
        let seconds = pause.unwrap_or_default().as_secs_f32().ceil().max(1.0) as u64;
        error.headers.push((RETRY_AFTER, seconds.into()));
    }
    attempt.cause = cause(attempt, complaint);
    error.relayed = complaint.relayed(protocol, &error.message);
    attempt.fail(outcome, error)
}

/// The backend's own words are not passed on: they often quote part of the key, and a 401 would blame the client's.
fn misconfiguration(
    attempt: &mut Attempt,
    outcome: Outcome,
    status: StatusCode,
    complaint: &Complaint,
) -> Option<ApiError> {
    let name = &attempt.target.backend.name;
    let replica = attempt.target.replica();
    if outcome == Outcome::Redirected {
        let message = format!(
            "The backend `{name}` answered {status}, and redirects are not followed. Correct `backends.{name}.url`."
        );
        return Some(ApiError::bad_gateway("backend_redirected", message));
    }
    let fix = match (&replica.credential, replica.pooled) {
        _ if !matches!(outcome, Outcome::Unauthorized | Outcome::Forbidden) => return None,
        (Credential::Cloud(cloud), _) => {
            // A cloud names the permission that is missing.
            attempt.cause = cause(attempt, complaint);
            attempt.context.trace.caused_by(attempt.cause.clone().unwrap_or_default());
            format!("Check that its identity in {} may call this model", cloud.name())
        }
        (_, Some(key)) => format!("Check `backends.{name}.api_keys[{}]`", key.position),
        _ => format!("Check `backends.{name}.api_key`"),
    };
    let message = format!("The backend `{name}` refused the gateway's credentials ({status}). {fix}.");
    Some(ApiError::bad_gateway("backend_auth_failed", message))
}

fn error_for(attempt: &Attempt, outcome: Outcome, status: StatusCode, blame: Blame) -> ApiError {
    let name = &attempt.backend().name;
    let hint = match outcome {
        Outcome::NotFound => format!(" Check `backends.{name}.model`, and its `url`, which usually ends in /v1."),
        Outcome::NoCredit => " Its account has no credit left.".into(),
        Outcome::Barred => " Its account is on hold, or may not be used from here.".into(),
        _ => String::new(),
    };
    let message = match attempt.status.is_some_and(|sent| sent.is_success()) {
        true => format!("The backend `{name}` reported an error.{hint}"),
        false => format!("The backend `{name}` answered {status}.{hint}"),
    };
    match blame {
        Blame::Overflow => ApiError::new(StatusCode::BAD_REQUEST, OVERFLOW, message),
        Blame::NoCredit => ApiError::new(status, "insufficient_quota", message),
        _ => ApiError::new(status, "backend_error", message),
    }
}

fn cause(attempt: &Attempt, complaint: &Complaint) -> Option<String> {
    let texts = match &attempt.prompt {
        Prompt::Request(request) => Some([request.leaving().text]),
        Prompt::Tokens(_) | Prompt::Relayed(_) => None,
    };
    // It may quote an attached document, whose words are not at hand.
    let start = &complaint.message[..complaint.message.floor_char_boundary(MAX_QUOTED_BYTES)];
    let cause = without_users_text(&without_private_data(start), texts.as_ref().map(|texts| &texts[..]));
    Some(cause).filter(|cause| !cause.is_empty())
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| text(name)?.parse::<f32>().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    match number("retry-after-ms").map(|milliseconds| milliseconds / 1000.0).or_else(|| number("retry-after")) {
        Some(seconds) => Duration::try_from_secs_f32(seconds).ok(),
        // By the server's clock, if it tells its time.
        None => date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok(),
    }
}
