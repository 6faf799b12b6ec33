//! Clients' requests with private data masked, and where each went.

use std::ops::Range;

use async_trait::async_trait;

use pointsman_base::error::Fault;
use pointsman_wire::Usage;

#[derive(Clone, Default)]
pub struct Recording {
    pub time_ms: i64,
    pub expires_ms: i64,
    pub request_id: String,
    pub key: Option<String>,
    pub team: Option<String>,
    pub user: Option<String>,
    pub api: String,
    /// Of the masked text.
    pub conversation: Option<i64>,
    pub lot: u16,
    pub is_diverted: bool,
    pub has_history: bool,
    /// With ` + ` between the routes of a message that held several requests.
    pub route: String,
    pub stage: String,
    pub confidence: f64,
    pub reason: String,
    /// The one that was planned, whichever answered. `cost` is `usage` at its price.
    pub backend: Option<String>,
    pub usage: Usage,
    pub cost: Option<f64>,
    /// The latest user message, cut short.
    pub text: String,
    /// These three are JSON, and empty if only the gist was read.
    pub headers: String,
    pub body: String,
    /// Each backend's answer, for a request that was split or shadowed.
    pub answers: Option<String>,
    /// As `Encodings` writes them. None is of a text that was masked.
    pub vectors: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Gist,
    Whole,
}

/// Spans of time, the newest first, each with no more than can be held in memory.
pub struct Pages {
    pub times: Vec<Range<i64>>,
    pub rows: usize,
}

#[async_trait]
pub trait RecordingTable: Send + Sync {
    /// With `was_tried`, those rows are left out that an earlier write did store, although it seemed to fail.
    async fn add(&self, rows: &[&Recording], was_tried: bool) -> Result<(), Fault>;

    /// Leaves the rows for another process to add, unless the table turns out to have them.
    async fn hand_over(&self, rows: &[&Recording]) -> Result<(), Fault>;

    /// For the latest `most` rows among `times`. No version of the table has to last while they are all read.
    async fn pages(&self, times: &Range<i64>, most: usize) -> Result<Pages, Fault>;

    /// The newest first.
    async fn page(&self, times: &Range<i64>, extent: Extent) -> Result<Vec<Recording>, Fault>;

    async fn with_ids(&self, ids: &[String], extent: Extent) -> Result<Vec<Recording>, Fault>;
}
