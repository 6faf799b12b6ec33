//! Documents' chunks, which are searched by vector and by full text.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;

use pointsman_base::error::Fault;

use super::{Key, Vector};

pub const CHUNK_TABLE_PREFIX: &str = "chunks_";

pub struct ChunkRow<'a> {
    pub key: Key,
    pub source: &'a str,
    pub heading: &'a str,
    pub text: &'a str,
    pub vector: Vector,
}

pub fn chunk_table_name(base: &str, encoder: &str) -> String {
    format!("{CHUNK_TABLE_PREFIX}{}", &Key::new(encoder, base).stored()[..16])
}

/// One knowledge base's chunks, as one encoder has embedded them.
#[async_trait]
pub trait ChunkTable: Send + Sync {
    async fn keys(&self) -> Result<HashSet<Key>, Fault>;

    /// All of the rows are stored, or none.
    async fn add(&self, rows: &[ChunkRow<'_>]) -> Result<(), Fault>;

    /// Brings the indexes up to date. It writes nothing if they are.
    async fn index(&self) -> Result<(), Fault>;

    /// Joins small files and removes old versions.
    async fn tidy(&self) -> Result<(), Fault>;

    /// The nearest rows with their cosines, best first.
    async fn near(&self, vector: &[f32], limit: usize) -> Result<Vec<(Key, f32)>, Fault>;

    /// The rows that best match these words, by BM25, best first.
    async fn matching(&self, words: &str, limit: usize) -> Result<Vec<(Key, f32)>, Fault>;

    /// Marks these rows as unused, and removes those that no gateway has used for `grace`.
    async fn expire(&self, unused: &[Key], grace: Duration) -> Result<(), Fault>;
}

/// All the tables of chunks.
#[async_trait]
pub trait ChunkTables: Send + Sync {
    /// Removes a table whose rows or indexes cannot be read. Only before the table is first opened.
    async fn check(&self, table: &str) -> Result<(), Fault>;

    /// `None` if nothing has been stored yet.
    async fn open(&self, table: &str) -> Result<Option<Arc<dyn ChunkTable>>, Fault>;

    async fn create(&self, table: &str, dimensions: usize) -> Result<Arc<dyn ChunkTable>, Fault>;

    /// Removes the tables that no gateway has used for `grace`.
    async fn expire_others(&self, in_use: &[String], grace: Duration) -> Result<(), Fault>;
}
