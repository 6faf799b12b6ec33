//! Moves the ledger's queued rows into the store, once a second.

use std::{sync::Arc, time::Duration};

use pointsman_base::{
    background::Background,
    error::Fault,
    write_behind::{Batch, Pace, Sink, Writer},
};
use pointsman_context::{
    accounts::LedgerRow,
    storage::{LedgerTable, Store},
    telemetry::Metrics,
};

/// With the write itself, this is what a kill can lose.
const WRITE_EVERY: Duration = Duration::from_secs(1);

pub type LedgerWriter = Writer<LedgerSink>;

pub struct LedgerSink(Arc<dyn LedgerTable>);

pub fn write_ledger(store: &Store, metrics: &Metrics, background: &Background) -> Arc<LedgerWriter> {
    Writer::start(metrics.ledger.rows.clone(), LedgerSink(store.ledger.clone()), background)
}

impl Sink for LedgerSink {
    type Row = LedgerRow;
    const ROWS: &str = "ledger rows";
    const PACE: Pace = Pace { every: WRITE_EVERY, shortest_pause: Duration::ZERO, pause_after_failure: WRITE_EVERY };

    async fn write(&self, batch: &Batch<LedgerRow>) -> Result<(), Fault> {
        self.0.add(batch).await
    }
}
