//! Moves the ledger's queued rows into the store.

use std::{sync::Arc, time::Duration};

use pointsman_base::{
    background::Background,
    error::Fault,
    write_behind::{Batch, Sink, Writer},
};
use pointsman_context::{
    accounts::LedgerRow,
    storage::{LedgerTable, Store},
    telemetry::Metrics,
};

pub type LedgerWriter = Writer<LedgerSink>;

pub struct LedgerSink {
    table: Arc<dyn LedgerTable>,
    period: Duration,
}

pub fn write_ledger(store: &Store, metrics: &Metrics, background: &Background) -> Arc<LedgerWriter> {
    let sink = LedgerSink { table: store.ledger.clone(), period: store.upkeep.write_period() };
    Writer::start(metrics.ledger.rows.clone(), sink, background)
}

impl Sink for LedgerSink {
    type Row = LedgerRow;
    const ROWS: &str = "ledger rows";

    fn period(&self) -> Duration {
        self.period
    }

    async fn write(&self, batch: &Batch<LedgerRow>) -> Result<(), Fault> {
        self.table.add(batch).await
    }

    async fn hand_over(&self, batches: &[Batch<LedgerRow>]) -> Result<(), Fault> {
        self.table.hand_over(batches).await
    }
}
