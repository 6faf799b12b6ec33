//! The log of admins' changes. It is both the home of the keys in the store, and the record of who did what.

use async_trait::async_trait;
use bytes::Bytes;

use pointsman_base::error::Fault;

/// Its entries are numbered from 1 without gaps, and never change. So all gateways see the changes in one order.
#[async_trait]
pub trait ChangeLog: Send + Sync {
    /// `None` if it has not been written yet.
    async fn read(&self, number: u64) -> Result<Option<Bytes>, Fault>;

    /// Returns once the entry is on disk. False if another process has taken the number.
    async fn append(&self, number: u64, entry: &[u8]) -> Result<bool, Fault>;

    /// The highest number in use, if that is above `known`, and else `known`.
    async fn last(&self, known: u64) -> Result<u64, Fault>;

    /// The latest summary that can be read, with the last entry that it covers.
    async fn summary(&self) -> Result<Option<(u64, Bytes)>, Fault>;

    /// A summary only spares a start the entries up to `number`. It replaces earlier ones.
    async fn summarise(&self, number: u64, summary: Vec<u8>) -> Result<(), Fault>;
}
