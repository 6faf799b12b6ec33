//! Writes the ledger behind the requests' backs, and reads it for budgets, feedback and reports.

mod budgets;
mod feedback;
mod holds;
mod report;
mod writer;

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use crate::{
    error::Fault,
    gateway::Gateway,
    store::{Retention, Store, on_own_thread},
};
pub use budgets::{Admission, Budgets};
use feedback::FeedbackQueue;
pub use holds::{Demand, Hold, Likely};
pub use report::{Report, Selection, times_between, without_noise};
pub use writer::Writer;

const TIDY_EVERY: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
/// How long a reader waits for this gateway's latest rows to be written.
const CATCH_UP: Duration = Duration::from_secs(5);

pub struct Ledger {
    gateway: Arc<Gateway>,
    pub writer: Arc<Writer>,
    pub budgets: Arc<Budgets>,
    pub feedback: FeedbackQueue,
    /// One reader at a time, because each may read every row.
    reporting: Arc<tokio::sync::Mutex<()>>,
}

impl Ledger {
    pub fn start(gateway: &Arc<Gateway>) -> Self {
        let writer = Writer::start(&gateway.services.store, &gateway.services.metrics);
        tokio::spawn(keep_tidy(gateway.clone(), writer.clone()));
        let budgets = Budgets::start(gateway);
        let feedback = FeedbackQueue::start(gateway, &writer);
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

/// Apart from the writer, so that a long merge holds up no row.
async fn keep_tidy(gateway: Arc<Gateway>, writer: Arc<Writer>) {
    let mut pruned_at = None::<Instant>;
    let mut tidied_after = 0;
    let mut claimed = None;
    loop {
        let (is_on, keep) = {
            let ledger = &gateway.snapshot().config.ledger;
            (ledger.is_on, ledger.keep)
        };
        let period = (keep / 4).clamp(Duration::from_secs(1), PRUNE_EVERY);
        let is_due = is_on && (claimed != Some(keep) || pruned_at.is_none_or(|time| time.elapsed() >= period));
        let store = gateway.services.store.clone();
        let has_written = writer.batches() != tidied_after;
        pruned_at = if is_due { Some(Instant::now()) } else { pruned_at };
        tidied_after = writer.batches();
        let tidying = async move {
            if is_due {
                let keep = store.agree_on("ledger", Retention::of_any_size(keep)).await?.keep;
                store.ledger.prune(keep).await?;
                store.feedback.prune(keep).await?;
                store.grades.prune(keep).await?;
                store.grades.tidy().await?;
            }
            store.ledger.tidy().await?;
            store.feedback.tidy().await
        };
        // Each look at a remote store is a paid request.
        if is_due || has_written {
            match on_own_thread(tidying).await {
                Ok(()) => claimed = is_on.then_some(keep),
                Err(fault) => tracing::warn!("{fault}"),
            }
        }
        // Uneven, so that replicas do not keep merging the same files at once.
        sleep(period.min(TIDY_EVERY).mul_f64(1.0 + fastrand::f64())).await;
    }
}
