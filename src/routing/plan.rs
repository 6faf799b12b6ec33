//! The parts of a message that holds several requests, and the judge's plan for them.

use pointsman_config::RouteId;

/// One of several requests in a message.
#[derive(Clone)]
pub struct Intent {
    pub route: RouteId,
    pub text: String,
    /// The route's tools that a plan recommends.
    pub tools: Vec<String>,
}

pub struct Plan {
    pub goal: String,
    pub action: bool,
    pub calculation: bool,
    pub steps: Vec<Intent>,
    pub fallback: Option<RouteId>,
}
