//! Prunes and merges the recordings. It runs with recording off too, for the rows from before.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep};

use pointsman_base::{
    background::{Chore, Round, on_own_thread, uneven},
    error::Fault,
};
use pointsman_context::storage::Retention;

use crate::gateway::Gateway;

const TIDY_EVERY: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_secs(600);
/// Old versions go only once their readers have had time to leave, so tidying goes on for a while after a change.
const ROUNDS_AFTER_CHANGE: u8 = 3;

pub struct RecordingUpkeep {
    gateway: Arc<Gateway>,
    /// Since the last round.
    written_bytes: Arc<AtomicUsize>,
    bytes_since_pruning: usize,
    pruned_at: Option<Instant>,
    rounds_left: u8,
}

impl RecordingUpkeep {
    pub fn new(gateway: Arc<Gateway>, written_bytes: Arc<AtomicUsize>) -> Self {
        Self { gateway, written_bytes, bytes_since_pruning: 0, pruned_at: None, rounds_left: 0 }
    }

    /// `None` with recording off.
    fn retention(&self) -> Option<Retention> {
        let settings = self.gateway.snapshot().config.ledger.record?;
        Some(Retention { keep: settings.keep, size: settings.size })
    }

    fn pruning_period(&self) -> Duration {
        self.retention().map_or(PRUNE_EVERY, |own| (own.keep / 4).clamp(Duration::from_secs(1), PRUNE_EVERY))
    }
}

impl Chore for RecordingUpkeep {
    async fn work(&mut self) -> Result<(), Fault> {
        let retention = self.retention();
        let written = self.written_bytes.swap(0, Ordering::Relaxed);
        self.bytes_since_pruning += written;
        let prunes = self.pruned_at.is_none_or(|time| time.elapsed() >= self.pruning_period())
            || retention.is_some_and(|own| self.bytes_since_pruning > own.size / 8);
        if prunes {
            self.pruned_at = Some(Instant::now());
            self.bytes_since_pruning = 0;
        }
        self.rounds_left = if prunes || written > 0 { ROUNDS_AFTER_CHANGE } else { self.rounds_left.saturating_sub(1) };
        if self.rounds_left == 0 {
            return Ok(());
        }
        let store = self.gateway.services.store.clone();
        on_own_thread(async move {
            if prunes {
                store.upkeep.prune_recordings(retention).await?;
            }
            store.recordings.tidy().await
        })
        .await
    }

    async fn rest(&mut self, _: Round) {
        sleep(uneven(self.pruning_period().min(TIDY_EVERY))).await;
    }
}
