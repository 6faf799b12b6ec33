//! The vectors of utterances, addressed by their content.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;

use pointsman_base::error::Fault;

use super::Key;

pub type Vector = Arc<[f32]>;

#[async_trait]
pub trait VectorTable: Send + Sync {
    async fn find(&self, encoder: &str, wanted: &HashSet<Key>) -> Result<HashMap<Key, Vector>, Fault>;

    /// The text of private inputs is left out, so that it does not outlast their own rows.
    async fn add(&self, encoder: &str, inputs: &[String], vectors: &[Vector], is_private: bool) -> Result<(), Fault>;

    /// Marks this gateway's rows as used, drops those that nobody has marked within `keep_unused`, and tidies up.
    async fn maintain(&self, in_use: &HashSet<Key>, keep_unused: Duration) -> Result<(), Fault>;
}
