//! Has the store merge and expire each table that grows. It runs apart from the writers, so a long merge holds up no row.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use pointsman_base::{
    background::{Chore, Round, on_own_thread},
    error::Fault,
};
use pointsman_config::Config;
use pointsman_context::storage::{Growing, Retention};

use crate::gateway::Gateway;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

struct Tending {
    gateway: Arc<Gateway>,
    table: Growing,
    /// It doubles for as long as rounds fail.
    pause: Duration,
}

pub fn start(gateway: &Arc<Gateway>) {
    for table in Growing::ALL {
        gateway.services.background.repeat(Tending { gateway: gateway.clone(), table, pause: Duration::ZERO });
    }
}

/// `None` if this gateway adds no rows to the table.
fn retention(table: Growing, config: &Config) -> Option<Retention> {
    match table {
        Growing::Ledger | Growing::Feedback | Growing::Grades => {
            config.ledger.is_on.then(|| Retention::of_any_size(config.ledger.keep))
        }
        Growing::Recordings => config.ledger.record.map(|record| Retention { keep: record.keep, size: record.size }),
        Growing::Responses => Some(Retention { keep: config.store.keep_responses, size: config.store.responses_size }),
    }
}

impl Chore for Tending {
    async fn work(&mut self) -> Result<(), Fault> {
        let table = self.table;
        let own = retention(table, &self.gateway.snapshot().config);
        let upkeep = self.gateway.services.store.upkeep.clone();
        on_own_thread(async move { upkeep.tend(table, own).await }).await
    }

    async fn rest(&mut self, last: Round) {
        let upkeep = &self.gateway.services.store.upkeep;
        if !last.has_failed {
            self.pause = Duration::ZERO;
            return upkeep.until_due(self.table).await;
        }
        // The first failure is tried again at once, because a full disk is freed by the next round.
        sleep(self.pause).await;
        self.pause = (self.pause * 2).clamp(PAUSE_AFTER_FAILURE, LONGEST_PAUSE_AFTER_FAILURE);
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("the table `{}` is not being merged or expired for now: {fault}", self.table.name());
    }
}
