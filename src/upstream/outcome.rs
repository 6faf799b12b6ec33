//! What follows from a backend's answer: whether to try again, and whether it counts against the replica's health.

use pointsman_base::error::Retry;
use pointsman_wire::Blame;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Ok,
    /// The request is at fault, or its content was refused.
    Rejected,
    RateLimited,
    Unauthorized,
    /// The key is known, and may not do this.
    Forbidden,
    /// The account is on hold, or may not be used from here.
    Barred,
    /// A cloud's token was refused, and the call is made again with a new one.
    Expired,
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

impl Outcome {
    pub fn of(blame: Blame) -> Self {
        match blame {
            Blame::Request | Blame::Overflow => Self::Rejected,
            Blame::RateLimit => Self::RateLimited,
            Blame::WrongKey => Self::Unauthorized,
            Blame::Forbidden => Self::Forbidden,
            Blame::Account => Self::Barred,
            Blame::NoCredit => Self::NoCredit,
            Blame::NoModel => Self::NotFound,
            Blame::Timeout => Self::ServerTimeout,
            Blame::Outage => Self::Unavailable,
            Blame::Server => Self::ServerError,
            Blame::Redirect => Self::Redirected,
        }
    }

    /// Whether it shows that the key is of no use for now, whatever the request.
    pub fn condemns_key(self) -> bool {
        matches!(self, Self::Unauthorized | Self::Barred | Self::NoCredit)
    }

    /// Its label in metrics, whether another backend might do better, and what it says about this one.
    fn row(self) -> (&'static str, Retry, HealthSignal) {
        match self {
            Self::Ok => ("ok", Retry::No, HealthSignal::Working),
            Self::Rejected => ("rejected", Retry::No, HealthSignal::Working),
            Self::RateLimited => ("rate_limited", Retry::WithOtherKey, HealthSignal::Working),
            Self::Unauthorized => ("unauthorized", Retry::WithOtherKey, HealthSignal::Outage),
            Self::Forbidden => ("unauthorized", Retry::WithOtherKey, HealthSignal::Suspect),
            Self::Barred => ("unauthorized", Retry::WithOtherKey, HealthSignal::Suspect),
            Self::Expired => ("unauthorized", Retry::Elsewhere, HealthSignal::None),
            Self::NoCredit => ("no_credit", Retry::WithOtherKey, HealthSignal::Suspect),
            Self::NotFound => ("not_found", Retry::Elsewhere, HealthSignal::Suspect),
            Self::Redirected => ("server_error", Retry::Elsewhere, HealthSignal::Suspect),
            Self::ServerError => ("server_error", Retry::Soon, HealthSignal::Suspect),
            Self::Unavailable => ("server_error", Retry::Soon, HealthSignal::Outage),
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
