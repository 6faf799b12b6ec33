//! The `ledger` table: a row for each call to a backend, and one for each request that made none.

mod listing;
mod lookup;
mod rows;
mod sums;
mod tail;
mod trials;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use arrow::compute::concat_batches;
use async_trait::async_trait;

use pointsman_base::{error::Fault, write_behind::Batch};
use pointsman_context::{
    accounts::{Calendar, LedgerRow, Spent},
    storage::{
        Dimension, Feedback, Group, LedgerTable, Listing, Position, RequestName, RequestRow, Tail, TrialVisitor,
    },
};

use super::{
    failed,
    journal::{ByAge, Ground, Holds, Journal, PerFile, Span},
    retry::retry_if_pruned,
};

pub(super) const TABLE: &str = "ledger";

pub struct Ledger {
    pub journal: Journal,
    /// Marks this process's rows.
    writer: u64,
    spans: PerFile<Span>,
    ids: PerFile<lookup::Ids>,
}

impl Ledger {
    pub(super) fn new(ground: &Arc<Ground>) -> Self {
        Self {
            journal: Journal::new(ground, TABLE, rows::schema(), Holds::Figures).with_handover(&["writer", "batch"]),
            writer: fastrand::u64(1..1 << 63),
            spans: PerFile::default(),
            ids: PerFile::default(),
        }
    }

    pub(super) fn expiry(&self) -> ByAge<'_> {
        ByAge { journal: &self.journal, spans: &self.spans }
    }
}

#[async_trait]
impl LedgerTable for Ledger {
    async fn add(&self, batch: &Batch<LedgerRow>) -> Result<(), Fault> {
        let adding = async {
            if batch.was_tried
                && let Some(latest) = self.journal.latest().await?
                && latest.count_rows(Some(format!("writer = {} AND batch = {}", self.writer, batch.number))).await? > 0
            {
                return Ok(());
            }
            self.journal.append(rows::to_record_batch(&batch.rows, self.writer, batch.number)?).await
        };
        adding.await.map_err(failed("write to"))
    }

    async fn hand_over(&self, batches: &[Batch<LedgerRow>]) -> Result<(), Fault> {
        let leaving = async {
            let parts = batches.iter().map(|batch| rows::to_record_batch(&batch.rows, self.writer, batch.number));
            // In one note, because budgets would miss a batch that reached the table after a later one.
            let rows = concat_batches(&rows::schema(), &parts.collect::<Result<Vec<_>, _>>()?)?;
            self.journal.hand_over(&rows).await
        };
        leaving.await.map_err(failed("write to"))
    }

    async fn list(&self, listing: &Listing) -> Result<(Vec<RequestRow>, Option<Position>), Fault> {
        retry_if_pruned(|_| self.read_page(listing)).await.map_err(failed("read"))
    }

    async fn requests(&self, wanted: &HashSet<RequestName>) -> Result<HashMap<RequestName, Feedback>, Fault> {
        retry_if_pruned(|_| self.read_requests(wanted)).await.map_err(failed("read"))
    }

    async fn sums(&self, by: &[Dimension], times: Range<i64>, user: Option<&str>) -> Result<Vec<Group>, Fault> {
        self.read_sums(by, times, user).await
    }

    async fn new_costs(&self, tail: &mut Tail, calendar: Calendar) -> Result<Spent, Fault> {
        self.read_new_costs(tail, calendar).await
    }

    async fn trials(&self, times: &Range<i64>, visit: TrialVisitor<'_>) -> Result<(), Fault> {
        self.read_trials(times, visit).await
    }
}
