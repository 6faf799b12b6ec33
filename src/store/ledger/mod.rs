//! The `ledger` table: a row for each call to a backend, and one for each request that made none.

mod listing;
mod lookup;
mod rows;
mod sums;
mod tail;
mod trials;

use std::time::Duration;

use lancedb::Connection;

use super::{failed, journal::Journal};
use crate::error::Fault;
pub use listing::{Listing, RequestRow};
pub use rows::Batch;
pub use sums::{Dimension, Group, Sums};
pub use tail::Tail;

pub(super) const TABLE: &str = "ledger";

pub struct LedgerTable {
    journal: Journal,
    /// Marks this process's rows.
    writer: u64,
    spans: listing::Spans,
}

impl LedgerTable {
    pub(super) fn new(database: &Connection) -> Self {
        Self {
            journal: Journal::new(database, TABLE, rows::schema()),
            writer: fastrand::u64(1..1 << 63),
            spans: Default::default(),
        }
    }

    /// After a failure, the same batch can be added again. It is stored once, even if that write did land.
    pub async fn add(&self, batch: &mut Batch) -> Result<(), Fault> {
        let adding = async {
            if std::mem::replace(&mut batch.was_tried, true)
                && let Some(latest) = self.journal.latest().await?
                && latest.count_rows(Some(format!("writer = {} AND batch = {}", self.writer, batch.number))).await? > 0
            {
                return Ok(());
            }
            self.journal.append(batch.rows.clone()).await
        };
        Box::pin(adding).await.map_err(failed("write to"))
    }

    pub async fn tidy(&self) -> Result<(), Fault> {
        Box::pin(self.journal.tidy()).await.map_err(failed("tidy"))
    }

    pub async fn prune(&self, keep: Duration) -> Result<(), Fault> {
        Box::pin(self.journal.prune(keep)).await.map_err(failed("tidy"))
    }
}
