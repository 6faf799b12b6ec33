//! Clients' and graders' scores for answers. The latest for an answer counts.

use std::collections::HashMap;

use async_trait::async_trait;

use pointsman_base::error::Fault;

/// A key's name, and the id of one of its requests.
pub type RequestName = (Option<String>, String);

#[derive(Clone)]
pub struct Feedback {
    pub time_ms: i64,
    pub request_id: String,
    pub key: Option<String>,
    pub route: Option<String>,
    pub backend: Option<String>,
    /// Set if `choose` picked the backend.
    pub features: Option<Vec<u8>>,
    pub score: f32,
}

#[async_trait]
pub trait ScoreTable: Send + Sync {
    async fn add(&self, rows: &[&Feedback]) -> Result<(), Fault>;

    /// The table's version, and for each route and backend the latest `most` rows that `choose` can learn from.
    /// `None` if the version is still `known`.
    async fn lessons_after(&self, known: u64, most: usize) -> Result<Option<(u64, Vec<Feedback>)>, Fault>;

    /// Each latest score, under its row's `key` or `backend`, as `whose` says, and its request's id.
    async fn scores(&self, whose: &str) -> Result<HashMap<RequestName, f32>, Fault>;
}
