//! Moves the waiting rows into the store, once a second.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::Mutex,
    time::{MissedTickBehavior, interval},
};

use crate::{
    error::Fault,
    store::{Batch, Store, last_write, on_own_thread},
    telemetry::Metrics,
};

/// With the write itself, this is what a kill can lose.
const WRITE_EVERY: Duration = Duration::from_secs(1);

pub struct Writer {
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    /// The batch that is being written, or that the store has refused so far.
    unwritten: Mutex<Option<Batch>>,
    batches: AtomicU64,
}

impl Writer {
    pub fn start(store: &Arc<Store>, metrics: &Arc<Metrics>) -> Arc<Self> {
        let (unwritten, batches) = Default::default();
        let writer = Arc::new(Self { store: store.clone(), metrics: metrics.clone(), unwritten, batches });
        tokio::spawn(writer.clone().keep_writing());
        writer
    }

    pub fn batches(&self) -> u64 {
        self.batches.load(Ordering::Relaxed)
    }

    /// Writes all that is waiting. The write goes on if the caller gives up.
    pub async fn catch_up(self: &Arc<Self>) -> Result<(), Fault> {
        let writer = self.clone();
        on_own_thread(async move { writer.write().await }).await
    }

    /// For a process that is about to end.
    pub async fn finish(self: &Arc<Self>) {
        if let Err(fault) = last_write(|| self.catch_up()).await {
            let refused = self.unwritten.try_lock().ok().and_then(|batch| Some(batch.as_ref()?.size()));
            let rows = self.metrics.ledger.take().len() + refused.unwrap_or(0);
            tracing::error!(rows, "the ledger's last rows are lost: {fault}");
        }
    }

    async fn keep_writing(self: Arc<Self>) {
        let mut ticks = interval(WRITE_EVERY);
        let mut is_failing = false;
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let written = self.catch_up().await;
            match (&written, is_failing) {
                (Err(fault), false) => tracing::warn!("the ledger's rows wait in memory for now: {fault}"),
                (Ok(()), true) => tracing::info!("the ledger is being written again"),
                _ => {}
            }
            is_failing = written.is_err();
        }
    }

    async fn write(&self) -> Result<(), Fault> {
        let table = &self.store.ledger;
        let mut unwritten = self.unwritten.lock().await;
        if let Some(refused) = &mut *unwritten {
            table.add(refused).await?;
        }
        *unwritten = None;
        let rows = self.metrics.ledger.take();
        if !rows.is_empty() {
            let batch = table.batch(&rows, self.batches.fetch_add(1, Ordering::Relaxed) + 1)?;
            drop(rows);
            table.add(unwritten.insert(batch)).await?;
            *unwritten = None;
        }
        Ok(())
    }
}
