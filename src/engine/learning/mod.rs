//! Takes examples from people, the judge and the teacher, stores them, and asks for one refit for many writes.

mod book;
mod effect;
mod screening;
pub mod teacher;
pub mod tuning;
mod verdicts;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, timeout},
};

use pointsman_base::{
    background::{Chore, Round},
    error::{ApiError, Fault},
    write_together::SharedWrites,
};
use pointsman_context::storage::Learned;

use crate::gateway::Gateway;
use book::save;
pub use book::{Listed, MAX_TEXT_BYTES, checked, export, listed, remove, save_all, store_failed};
pub use effect::{Corrected, Forecast, broken_tests, named_tests};
pub use verdicts::lesson_in;

const MAX_WAITING: usize = 1024;
/// How often the store is asked for what other processes have written.
const POLL: Duration = Duration::from_millis(500);
/// Each look at a remote store is a paid request, so a gateway with no traffic looks only this often.
const IDLE_POLL: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(10);

pub struct Learner {
    corrections: SharedWrites<Learned, Result<(), ApiError>>,
    verdicts: mpsc::Sender<Learned>,
    written: Arc<Notify>,
    has_traffic: Arc<AtomicBool>,
}

impl Learner {
    pub fn start(gateway: &Arc<Gateway>) -> Self {
        let (verdicts, heard) = mpsc::channel(MAX_WAITING);
        let written = Arc::new(Notify::new());
        let has_traffic = Arc::<AtomicBool>::default();
        let background = &gateway.services.background;
        let saving = (gateway.clone(), written.clone());
        let save = move |examples| save_corrections(saving.0.clone(), saving.1.clone(), examples);
        let corrections = SharedWrites::start(background, MAX_WAITING, save);
        background.repeat(verdicts::Studying::new(gateway.clone(), heard));
        background.repeat(teacher::Writing::new(gateway.clone()));
        background.repeat(Following {
            gateway: gateway.clone(),
            written: written.clone(),
            has_traffic: has_traffic.clone(),
            version: None,
        });
        Self { corrections, verdicts, written, has_traffic }
    }

    pub fn note_traffic(&self) {
        // Read first, so that cores do not fight over the flag.
        if !self.has_traffic.load(Ordering::Relaxed) {
            self.has_traffic.store(true, Ordering::Relaxed);
        }
    }

    /// Returns once the example is on disk. Routing follows a moment later.
    pub async fn correct(&self, example: Learned) -> Result<(), ApiError> {
        self.corrections.write(example).await.ok_or_else(|| ApiError::overloaded("examples waiting to be saved"))?
    }

    pub async fn forget(&self, gateway: &Gateway, id: &str) -> Result<bool, ApiError> {
        remove(&gateway.services.store, id).await.map_err(store_failed).inspect(|_| self.written.notify_one())
    }

    /// No request waits for this. If too many are waiting, the example is dropped.
    pub fn offer(&self, example: Learned) {
        let _ = self.verdicts.try_send(example);
    }
}

/// A failure goes to the correction's author.
async fn save_corrections(
    gateway: Arc<Gateway>,
    written: Arc<Notify>,
    examples: Vec<Learned>,
) -> Vec<Result<(), ApiError>> {
    let outcomes = save(&gateway.services.store, &examples).await;
    for outcome in &outcomes {
        let label = if outcome.is_ok() { "stored" } else { "error" };
        gateway.services.metrics.learned.with_label_values(&["person", label]).inc();
    }
    written.notify_one();
    outcomes
}

/// Refits to the store's examples. Whatever is written during one refit goes into the next.
struct Following {
    gateway: Arc<Gateway>,
    written: Arc<Notify>,
    has_traffic: Arc<AtomicBool>,
    /// Of the table, at the last round that succeeded.
    version: Option<u64>,
}

impl Chore for Following {
    async fn work(&mut self) -> Result<(), Fault> {
        let followed = self.version.take();
        let version = self.gateway.services.store.examples.version().await?;
        if followed != Some(version) {
            self.gateway.relearn().await?;
        }
        self.version = Some(version);
        Ok(())
    }

    async fn rest(&mut self, last: Round) {
        let pause = if last.has_failed { RETRY } else { POLL };
        let since = Instant::now();
        while timeout(pause, self.written.notified()).await.is_err() && since.elapsed() < IDLE_POLL {
            if !self.gateway.services.store.upkeep.is_remote() || self.has_traffic.swap(false, Ordering::Relaxed) {
                break;
            }
        }
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("learned examples cannot be followed now: {fault}");
    }
}
