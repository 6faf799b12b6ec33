//! What the client is told when a call fails without an error of the backend's own.

use http::StatusCode;

use pointsman_base::error::ApiError;

use super::{Attempt, Interruption, first_byte_limit};
use crate::{outcome::Outcome, transport::TransportError};

impl Attempt {
    pub fn interrupted(&mut self, cause: Interruption) -> ApiError {
        let name = self.backend().name.clone();
        let failure = match cause {
            Interruption::Timeout => return self.timed_out(),
            Interruption::Transport(failure) => failure,
        };
        self.context.trace.caused_by(failure.cause().into());
        self.cause = Some(failure.cause().into());
        match failure {
            TransportError::Connect(cause) => {
                let fix = match cause.to_lowercase().contains("certificate") {
                    true => {
                        "Its certificate is not trusted: add its authority to the system's root certificates".into()
                    }
                    false => format!("Start it, or correct `backends.{name}.url`"),
                };
                let message = format!("Cannot connect to the backend `{name}`. {fix}.");
                self.fail(Outcome::Unreachable, ApiError::bad_gateway("backend_unreachable", message))
            }
            TransportError::Stale(_) => self.cut_off(Outcome::Stale),
            TransportError::Midway(_) => self.cut_off(Outcome::Broken),
        }
    }

    fn timed_out(&mut self) -> ApiError {
        let name = &self.backend().name;
        let timeouts = self.backend().timeouts;
        let (key, limit) = if self.first_byte.is_none() {
            ("first_byte", first_byte_limit(self.backend(), self.purpose))
        } else {
            ("idle", timeouts.idle)
        };
        let limit = humantime::format_duration(limit);
        let message =
            format!("The backend `{name}` sent nothing for {limit}. The limit is `backends.{name}.timeouts.{key}`.");
        self.fail(Outcome::Timeout, ApiError::new(StatusCode::GATEWAY_TIMEOUT, "backend_timeout", message))
    }

    pub fn cut_off(&mut self, outcome: Outcome) -> ApiError {
        let message = format!("The backend `{}` stopped before its answer was complete.", self.backend().name);
        self.fail(outcome, ApiError::bad_gateway("backend_interrupted", message))
    }

    pub fn unusable(&mut self, what: &str) -> ApiError {
        let message = format!("The backend `{}` answered with {what}.", self.backend().name);
        self.fail(Outcome::Broken, ApiError::bad_gateway("backend_invalid_reply", message))
    }

    pub fn gave_up(&mut self, reason: &str) -> ApiError {
        let message =
            format!("The model of the backend `{}` gave up, with the reason `{reason}`.", self.backend().name);
        self.fail(Outcome::ServerError, ApiError::bad_gateway("backend_error", message))
    }
}
