//! What later requests of the Responses API can refer to.

use std::time::Duration;

use async_trait::async_trait;

use pointsman_base::error::Fault;

use super::Retention;

/// How the ids of some rows begin.
const FROM_REQUEST: &str = "request:";
const AFTER: &str = "after:";
const SEALED: &str = "sealed:";

/// A response, or one of its output items.
#[derive(Clone)]
pub struct StoredReply {
    pub id: String,
    pub response_id: String,
    /// The name of the client's key, or nothing.
    pub owner: String,
    /// JSON. An item has none.
    pub input: String,
    pub json: String,
}

impl StoredReply {
    pub fn size(&self) -> usize {
        self.input.len() + self.json.len()
    }

    /// The id of an empty row that leads from a request to its response.
    pub fn link_from(request_id: &str) -> String {
        format!("{FROM_REQUEST}{request_id}")
    }

    /// The id of an empty row that leads from a response or an item to a response that went on from it.
    pub fn link_after(id: &str) -> String {
        format!("{AFTER}{}", Self::sealed_id(id))
    }

    /// What stands for an id in the store when that id is the key to its row.
    pub fn sealed_id(id: &str) -> String {
        format!("{SEALED}{}", blake3::hash(id.as_bytes()).to_hex())
    }

    /// The request, if this is a row of `link_from`.
    pub fn linked_request(&self) -> Option<&str> {
        self.id.strip_prefix(FROM_REQUEST)
    }

    /// The sealed id of what its response went on from, if this is a row of `link_after`.
    pub fn linked_past(&self) -> Option<&str> {
        self.id.strip_prefix(AFTER)
    }

    pub fn is_sealed(&self) -> bool {
        self.id.starts_with(SEALED)
    }
}

#[async_trait]
pub trait ResponseTable: Send + Sync {
    async fn add(&self, rows: &[&StoredReply]) -> Result<(), Fault>;

    /// Those of `ids` that are the owner's and younger than `keep`. Some servers repeat ids, so the latest
    /// comes last.
    async fn find(&self, owner: &str, ids: &[&str], keep: Duration) -> Result<Vec<StoredReply>, Fault>;

    async fn delete(&self, owner: &str, id: &str) -> Result<(), Fault>;

    /// Removes what is too old, and then the oldest until the rest is small enough, also from the files.
    async fn prune(&self, own: Retention) -> Result<(), Fault>;
}
