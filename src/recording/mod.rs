//! `ledger.record`: keeps requests so that they can be decided again. No request waits for the masking or the write.

mod draft;
mod reenactment;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use crate::{
    error::Fault,
    gateway::Gateway,
    store::{Recording, on_own_thread},
};
pub use draft::Draft;
use draft::Unmasked;
pub use reenactment::{Destination, UNSURE_BELOW, reenact};

/// Of the requests that are being answered, or that wait to be written.
const MAX_WAITING_BYTES: usize = 64 << 20;
const WRITE_EVERY: Duration = Duration::from_millis(500);
const TIDY_EVERY: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_secs(600);

pub struct Recorder {
    gateway: Arc<Gateway>,
    waiting: Mutex<Vec<Unmasked>>,
    room: Arc<Semaphore>,
    filling: Notify,
    /// Held during a write.
    writing: tokio::sync::Mutex<Writing>,
}

#[derive(Default)]
struct Writing {
    /// Masked rows that the store has yet to take. They keep their room, which bounds them.
    rows: Vec<Recording>,
    room: Vec<OwnedSemaphorePermit>,
    /// Written since the last pruning.
    bytes: usize,
}

impl Recorder {
    pub fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        let waiting = Mutex::default();
        let writing = Default::default();
        let room = Semaphore::new(MAX_WAITING_BYTES).into();
        let recorder = Arc::new(Self { gateway: gateway.clone(), waiting, room, filling: Notify::new(), writing });
        tokio::spawn(recorder.clone().keep_writing());
        tokio::spawn(recorder.clone().keep_tidy());
        recorder
    }

    /// Writes all that is waiting. What the store refuses goes on waiting.
    pub async fn catch_up(self: &Arc<Self>) -> Result<(), Fault> {
        let recorder = self.clone();
        on_own_thread(async move { recorder.write().await }).await
    }

    async fn write(&self) -> Result<(), Fault> {
        let mut writing = self.writing.lock().await;
        let table = &self.gateway.services.store.recordings;
        if let Some(refused) = writing.rows.first() {
            if !table.has(refused).await? {
                table.add(&writing.rows).await?;
            }
            self.note_written(&mut writing);
        }
        let waiting = std::mem::take(&mut *self.waiting.lock());
        for unmasked in waiting {
            match unmasked.masked(&self.gateway).await {
                (Some(row), room) => {
                    writing.rows.push(row);
                    writing.room.push(room);
                }
                (None, _) => self.count("dropped", 1),
            }
        }
        if !writing.rows.is_empty() {
            table.add(&writing.rows).await?;
            self.note_written(&mut writing);
        }
        Ok(())
    }

    fn note_written(&self, writing: &mut Writing) {
        self.count("kept", std::mem::take(&mut writing.rows).len());
        writing.bytes += writing.room.drain(..).map(|room| room.num_permits()).sum::<usize>();
    }

    fn queue(&self, unmasked: Unmasked) {
        self.waiting.lock().push(unmasked);
        if self.room.available_permits() < MAX_WAITING_BYTES / 4 * 3 {
            self.filling.notify_one();
        }
    }

    fn count(&self, outcome: &str, requests: usize) {
        if requests > 0 {
            self.gateway.services.metrics.recorded.with_label_values(&[outcome]).inc_by(requests as u64);
        }
    }

    async fn keep_writing(self: Arc<Self>) {
        let mut is_failing = false;
        loop {
            let _ = timeout(WRITE_EVERY, self.filling.notified()).await;
            if is_failing || !self.waiting.lock().is_empty() {
                let outcome = self.catch_up().await;
                if let (Err(fault), false) = (&outcome, is_failing) {
                    tracing::warn!("recordings wait in memory for now: {fault}");
                }
                is_failing = outcome.is_err();
            }
        }
    }

    /// It runs with recording off too, for the rows from before.
    async fn keep_tidy(self: Arc<Self>) {
        let mut pruned_at = None::<Instant>;
        let mut tidied_after = 0;
        let mut owed = 0u8;
        loop {
            let settings = self.gateway.snapshot().config.ledger.record;
            let store = self.gateway.services.store.clone();
            let period = settings.map_or(PRUNE_EVERY, |it| (it.keep / 4).clamp(Duration::from_secs(1), PRUNE_EVERY));
            let mut writing = self.writing.lock().await;
            let written = &mut writing.bytes;
            let is_due = pruned_at.is_none_or(|time| time.elapsed() >= period)
                || settings.is_some_and(|settings| *written > settings.size / 8);
            // Old versions go only once their readers have had time to leave, so tidying goes on for a while.
            owed = if is_due || *written != tidied_after { 3 } else { owed.saturating_sub(1) };
            if is_due {
                pruned_at = Some(Instant::now());
                *written = 0;
            }
            tidied_after = *written;
            drop(writing);
            let tidying = async move {
                if is_due {
                    store.prune_recordings(settings).await?;
                }
                store.recordings.tidy().await
            };
            if owed > 0 {
                on_own_thread(tidying).await.unwrap_or_else(|fault| tracing::warn!("{fault}"));
            }
            // Uneven, so that replicas do not keep merging the same files at once.
            sleep(period.min(TIDY_EVERY).mul_f64(1.0 + fastrand::f64())).await;
        }
    }
}
