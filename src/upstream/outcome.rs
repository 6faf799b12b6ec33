//! The one table of what a backend's answer means: whose fault it is, whether to try elsewhere, and whether it
//! counts against the replica's health.

use pointsman_base::error::Retry;
use pointsman_wire::Complaint;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Ok,
    /// The request is at fault, or its content was refused.
    Rejected,
    RateLimited,
    Unauthorized,
    /// The key is known, and may not do this.
    Forbidden,
    NoCredit,
    NotFound,
    Redirected,
    ServerError,
    /// The server says that it is not working, whatever the request.
    Unavailable,
    Unreachable,
    /// The server gave up waiting, for the request or for its own provider.
    ServerTimeout,
    Timeout,
    Broken,
    /// A connection that had been idle closed as the request went out on it.
    Stale,
    Cancelled,
    /// The client left before the request had gone out.
    Unsent,
}

/// What an outcome says about the replica.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HealthSignal {
    Working,
    None,
    /// One client's requests could cause it, so it counts only if a probe of the gateway's own fails too.
    Suspect,
    Outage,
}

/// How OpenAI, Anthropic, DeepSeek, xAI and OpenRouter say that the money is gone, whatever the status.
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit balance",
    "insufficient balance",
    "billing_hard_limit",
    "spending limit",
    "key limit exceeded",
];
/// Gemini and xAI answer 400 to a wrong key.
const WRONG_KEY: &[&str] = &["api_key_invalid", "api key not valid", "incorrect api key", "api key expired"];
/// Mistral, Groq, DeepSeek, OpenRouter and Together answer 400 to a model that they do not have.
const NO_MODEL: &[&str] = &[
    "invalid_model",
    "model_decommissioned",
    "model_not_found",
    "model not exist",
    "not a valid model id",
    "model_not_available",
];
/// A 403 for what the message says, as from OpenRouter's moderation or xAI's safety check.
const CONTENT_REFUSED: &[&str] = &[
    "flagged",
    "moderation",
    "guardrail",
    "content polic",
    "content_polic",
    "content_filter",
    "usage guidelines",
    "safety",
    "request blocked",
];

impl Outcome {
    pub fn of(status: u16, complaint: &Complaint) -> Self {
        match status {
            _ if complaint.is_overflow() && status != 429 => Self::Rejected,
            400 | 403 | 429 if complaint.mentions(NO_CREDIT) => Self::NoCredit,
            400 if complaint.mentions(WRONG_KEY) => Self::Unauthorized,
            400 if complaint.mentions(NO_MODEL) => Self::NotFound,
            403 if complaint.mentions(CONTENT_REFUSED) => Self::Rejected,
            // Groq's answer to a request above the key's tokens a minute.
            413 if complaint.mentions(&["rate_limit_exceeded"]) => Self::RateLimited,
            401 | 407 => Self::Unauthorized,
            402 => Self::NoCredit,
            403 => Self::Forbidden,
            404 | 405 | 410 => Self::NotFound,
            408 => Self::ServerTimeout,
            // 498 is Groq's "out of capacity", and 529 Anthropic's "overloaded".
            429 | 498 => Self::RateLimited,
            400..500 => Self::Rejected,
            502..=504 | 529 => Self::Unavailable,
            500.. => Self::ServerError,
            _ => Self::Redirected,
        }
    }

    /// Its label in metrics, whether another backend might do better, and what it says about this one.
    fn row(self) -> (&'static str, Retry, HealthSignal) {
        match self {
            Self::Ok => ("ok", Retry::No, HealthSignal::Working),
            Self::Rejected => ("rejected", Retry::No, HealthSignal::Working),
            Self::RateLimited => ("rate_limited", Retry::Elsewhere, HealthSignal::Working),
            Self::Unauthorized => ("unauthorized", Retry::Elsewhere, HealthSignal::Outage),
            Self::Forbidden => ("unauthorized", Retry::Elsewhere, HealthSignal::Suspect),
            Self::NoCredit => ("no_credit", Retry::Elsewhere, HealthSignal::Suspect),
            Self::NotFound => ("not_found", Retry::Elsewhere, HealthSignal::Suspect),
            Self::Redirected | Self::ServerError => ("server_error", Retry::Elsewhere, HealthSignal::Suspect),
            Self::Unavailable => ("server_error", Retry::Elsewhere, HealthSignal::Outage),
            Self::Unreachable => ("unreachable", Retry::Elsewhere, HealthSignal::Outage),
            Self::ServerTimeout => ("timeout", Retry::Elsewhere, HealthSignal::Suspect),
            Self::Timeout => ("timeout", Retry::MayBeBilled, HealthSignal::Suspect),
            Self::Broken => ("broken", Retry::Elsewhere, HealthSignal::Suspect),
            Self::Stale => ("broken", Retry::Elsewhere, HealthSignal::None),
            Self::Cancelled => ("cancelled", Retry::No, HealthSignal::None),
            Self::Unsent => ("unsent", Retry::No, HealthSignal::None),
        }
    }

    pub fn label(self) -> &'static str {
        self.row().0
    }

    pub fn retry(self) -> Retry {
        self.row().1
    }

    pub fn sign(self) -> HealthSignal {
        self.row().2
    }
}
