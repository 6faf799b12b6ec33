//! Takes examples from people and from the judge, stores them, and asks for one refit for many writes.

mod book;
mod effect;
mod verdicts;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{Instant, timeout},
};

use crate::{error::ApiError, gateway::Gateway, store::Learned};
pub use book::{Listed, checked, export, listed, save, store_failed};
pub use effect::{Corrected, Forecast};
pub use verdicts::lesson_in;

const MAX_WAITING: usize = 1024;
/// How often the store is asked for what other processes have written.
const POLL: Duration = Duration::from_millis(500);
/// Each look at a remote store is a paid request, so a gateway with no traffic looks only this often.
const IDLE_POLL: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(10);

type Correction = (Learned, oneshot::Sender<Result<(), ApiError>>);

pub struct Learner {
    corrections: mpsc::Sender<Correction>,
    verdicts: mpsc::Sender<Learned>,
    written: Arc<Notify>,
    has_traffic: Arc<AtomicBool>,
}

impl Learner {
    pub fn start(gateway: &Arc<Gateway>) -> Self {
        let (corrections, waiting) = mpsc::channel(MAX_WAITING);
        let (verdicts, heard) = mpsc::channel(MAX_WAITING);
        let written = Arc::new(Notify::new());
        let has_traffic = Arc::<AtomicBool>::default();
        tokio::spawn(write(gateway.clone(), waiting, written.clone()));
        tokio::spawn(verdicts::study(gateway.clone(), heard));
        tokio::spawn(follow(gateway.clone(), written.clone(), has_traffic.clone()));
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
        let full = || ApiError::overloaded("examples waiting to be saved");
        let (saved, outcome) = oneshot::channel();
        self.corrections.try_send((example, saved)).map_err(|_| full())?;
        outcome.await.map_err(|_| full())?
    }

    pub async fn forget(&self, gateway: &Gateway, id: &str) -> Result<bool, ApiError> {
        gateway.services.store.examples.delete(id).await.map_err(store_failed).inspect(|_| self.written.notify_one())
    }

    /// No request waits for this. If too many are waiting, the example is dropped.
    pub fn offer(&self, example: Learned) {
        let _ = self.verdicts.try_send(example);
    }
}

/// All the corrections that are waiting share one write.
async fn write(gateway: Arc<Gateway>, mut waiting: mpsc::Receiver<Correction>, written: Arc<Notify>) {
    let mut batch = Vec::new();
    while waiting.recv_many(&mut batch, MAX_WAITING).await > 0 {
        let (examples, clients): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
        for (client, outcome) in clients.into_iter().zip(save(&gateway.services.store, &examples).await) {
            gateway
                .services
                .metrics
                .learned
                .with_label_values(&["person", if outcome.is_ok() { "stored" } else { "error" }])
                .inc();
            let _ = client.send(outcome);
        }
        written.notify_one();
    }
}

/// Whatever is written during one refit goes into the next.
async fn follow(gateway: Arc<Gateway>, written: Arc<Notify>, has_traffic: Arc<AtomicBool>) {
    let mut followed = None;
    loop {
        let following = async {
            let version = gateway.services.store.examples.version().await?;
            if followed != Some(version) { gateway.relearn().await.map(|()| version) } else { Ok(version) }
        };
        followed = following
            .await
            .inspect_err(|fault| tracing::warn!("learned examples cannot be followed now: {fault}"))
            .ok();
        let pause = if followed.is_some() { POLL } else { RETRY };
        let since = Instant::now();
        let can_wait = || gateway.services.store.is_remote() && !has_traffic.swap(false, Ordering::Relaxed);
        while timeout(pause, written.notified()).await.is_err() && since.elapsed() < IDLE_POLL && can_wait() {}
    }
}
