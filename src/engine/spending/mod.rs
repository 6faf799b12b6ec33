//! What is spent: the ledger and its reports, budgets and rate limits, and clients' feedback.

mod budgets;
mod feedback;
mod holds;
mod others;
mod rate;
mod report;
mod standing;
mod swept;
mod writer;

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use pointsman_base::{background::on_own_thread, error::Fault};
use pointsman_context::storage::Store;

use crate::gateway::Gateway;
pub use budgets::{Admission, Budgets};
use feedback::FeedbackQueue;
pub use holds::{Demand, Hold, Likely};
pub use rate::{Limiter, Reservation};
pub use report::{Report, Selection, times_between, without_noise};
pub use standing::Standing;
use writer::LedgerWriter;
pub use writer::write_ledger;

/// How long a reader waits for this gateway's latest rows to be written.
const CATCH_UP: Duration = Duration::from_secs(5);

pub struct Ledger {
    gateway: Arc<Gateway>,
    writer: Arc<LedgerWriter>,
    pub budgets: Arc<Budgets>,
    pub feedback: FeedbackQueue,
    /// One reader at a time, because each may read every row.
    reporting: Arc<tokio::sync::Mutex<()>>,
}

impl Ledger {
    pub fn start(gateway: &Arc<Gateway>) -> Self {
        let services = &gateway.services;
        let writer = write_ledger(&services.store, &services.metrics, &services.background);
        let budgets = Budgets::start(gateway);
        let feedback = FeedbackQueue::start(gateway);
        Self { gateway: gateway.clone(), writer, budgets, feedback, reporting: Default::default() }
    }

    pub async fn report(&self, selection: Selection) -> Result<Report, Fault> {
        let config = self.gateway.snapshot().config.clone();
        self.read(|store| async move { Report::of(&store, &config, selection).await }).await
    }

    /// Runs `work` off the async threads, once this gateway's own rows are in the store.
    pub async fn read<T: Send + 'static, F>(&self, work: impl FnOnce(Arc<Store>) -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>> + Send + 'static,
    {
        let alone = self.reporting.clone().lock_owned().await;
        let _ = timeout(CATCH_UP, self.writer.catch_up()).await;
        let work = Box::pin(work(self.gateway.services.store.clone()));
        on_own_thread(async move {
            let _alone = alone;
            work.await
        })
        .await
    }
}
