//! Prunes and merges the ledger and the scores. It runs apart from the writer, so that a long merge holds up no row.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use pointsman_base::{
    background::{Chore, Round, on_own_thread, uneven},
    error::Fault,
};
use pointsman_context::storage::{Retention, Store};

use crate::gateway::Gateway;

const TIDY_EVERY: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

pub struct LedgerUpkeep {
    gateway: Arc<Gateway>,
    pruned_at: Option<Instant>,
    /// The `keep` that this gateway has claimed in the store.
    claimed: Option<Duration>,
    /// How many batches had been written at the last round.
    batches: u64,
}

impl LedgerUpkeep {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self { gateway, pruned_at: None, claimed: None, batches: 0 }
    }
}

impl Chore for LedgerUpkeep {
    async fn work(&mut self) -> Result<(), Fault> {
        let is_on = self.gateway.snapshot().config.ledger.is_on;
        let keep = self.gateway.snapshot().config.ledger.keep;
        let is_overdue = self.pruned_at.is_none_or(|time| time.elapsed() >= pruning_period(keep));
        let prunes = is_on && (self.claimed != Some(keep) || is_overdue);
        if prunes {
            self.pruned_at = Some(Instant::now());
        }
        let batches = self.gateway.services.metrics.ledger.rows.batches();
        let has_written = std::mem::replace(&mut self.batches, batches) != batches;
        // Each look at a remote store is a paid request.
        if prunes || has_written {
            on_own_thread(tidy(self.gateway.services.store.clone(), prunes.then_some(keep))).await?;
            self.claimed = is_on.then_some(keep);
        }
        Ok(())
    }

    async fn rest(&mut self, _: Round) {
        let keep = self.gateway.snapshot().config.ledger.keep;
        sleep(uneven(pruning_period(keep).min(TIDY_EVERY))).await;
    }
}

fn pruning_period(keep: Duration) -> Duration {
    (keep / 4).clamp(Duration::from_secs(1), PRUNE_EVERY)
}

/// With `keep`, it also removes the rows that no gateway keeps any longer.
async fn tidy(store: Arc<Store>, keep: Option<Duration>) -> Result<(), Fault> {
    if let Some(keep) = keep {
        let keep = store.upkeep.agree_on("ledger", Retention::of_any_size(keep)).await?.keep;
        store.ledger.prune(keep).await?;
        store.feedback.prune(keep).await?;
        store.grades.prune(keep).await?;
        store.grades.tidy().await?;
    }
    store.ledger.tidy().await?;
    store.feedback.tidy().await
}
