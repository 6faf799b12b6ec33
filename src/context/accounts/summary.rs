//! What the ledger says of a request as a whole, on the row of its answer.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct RequestSummary {
    /// `None` for a shadow's copy, which no client gets.
    pub served: Option<Served>,
    /// A `Trial`, as JSON.
    pub trial: Option<String>,
}

pub struct Served {
    pub status: u16,
    pub api: &'static str,
    pub confidence: f64,
    pub reason: String,
    pub took: Duration,
    /// JSON, unless the row's own call is the whole story.
    pub details: Option<String>,
}

/// How one side did on a request that was split or shadowed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    /// The backend that the client's request was meant for.
    pub planned: Arc<str>,
    pub split: bool,
    pub shadow: Option<Arc<str>>,
    /// This is how the shadow did.
    pub copy: bool,
    /// Also if a fallback answered in its place.
    pub failed: bool,
    /// These two are set only for a whole answer.
    pub ms: Option<f64>,
    pub cost: Option<f64>,
}
