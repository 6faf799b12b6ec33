//! `ledger.record`: keeps requests so that they can be decided again. No request waits for the masking or the write.

mod draft;
mod reenactment;

use std::{sync::Arc, time::Duration};

use tokio::sync::{Mutex, OnceCell, OwnedSemaphorePermit, Semaphore};

use pointsman_base::{
    error::Fault,
    write_behind::{Batch, Capacity, Queue, Sink, Writer},
};
use pointsman_context::storage::Recording;

use crate::gateway::Gateway;
pub use draft::Draft;
use draft::Unmasked;
pub use reenactment::{Destination, UNSURE_BELOW, earlier_turns, reenact, request_of};

/// Of the requests that are being answered, or that wait to be written.
const MAX_WAITING_BYTES: usize = 64 << 20;

pub struct Recorder {
    writer: Arc<Writer<RecordingSink>>,
    /// A draft takes its room before it is queued, so this bounds the queue too.
    room: Arc<Semaphore>,
}

/// It is masked at its first write, and only once however often the store refuses it.
struct Queued {
    unmasked: Mutex<Option<Unmasked>>,
    /// Holds `None` if the masked body is no longer a request.
    masked: OnceCell<Option<Recording>>,
    room: OwnedSemaphorePermit,
}

struct RecordingSink {
    gateway: Arc<Gateway>,
}

impl Recorder {
    pub fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        let background = &gateway.services.background;
        let queue = Queue::new(Capacity::Bytes(MAX_WAITING_BYTES, |queued: &Queued| queued.room.num_permits()));
        let writer = Writer::start(queue, RecordingSink { gateway: gateway.clone() }, background);
        Arc::new(Self { writer, room: Arc::new(Semaphore::new(MAX_WAITING_BYTES)) })
    }

    /// Writes all that is waiting. What the store refuses goes on waiting.
    pub async fn catch_up(&self) -> Result<(), Fault> {
        self.writer.catch_up().await
    }

    fn take_room(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.room.clone().try_acquire_many_owned(u32::try_from(bytes).ok()?).ok()
    }

    fn queue(&self, unmasked: Unmasked, room: OwnedSemaphorePermit) {
        self.writer.queue.push(Queued { unmasked: Mutex::new(Some(unmasked)), masked: OnceCell::new(), room });
        if self.room.available_permits() < MAX_WAITING_BYTES / 4 * 3 {
            self.writer.queue.hurry();
        }
    }
}

impl Sink for RecordingSink {
    type Row = Queued;
    const ROWS: &str = "recordings";

    fn period(&self) -> Duration {
        self.gateway.services.store.upkeep.write_period()
    }

    async fn write(&self, batch: &Batch<Queued>) -> Result<(), Fault> {
        let rows = self.masked_rows(batch).await;
        self.gateway.services.store.recordings.add(&rows, batch.was_tried).await?;
        self.count("kept", rows.len());
        Ok(())
    }

    async fn hand_over(&self, batches: &[Batch<Queued>]) -> Result<(), Fault> {
        for batch in batches {
            self.gateway.services.store.recordings.hand_over(&self.masked_rows(batch).await).await?;
        }
        Ok(())
    }
}

impl RecordingSink {
    async fn masked_rows<'a>(&self, batch: &'a Batch<Queued>) -> Vec<&'a Recording> {
        let mut rows = Vec::new();
        for queued in batch.rows.iter() {
            rows.extend(queued.masked.get_or_init(|| self.mask(queued)).await);
        }
        rows
    }

    /// The request is let go only at the end, because a write can be cancelled.
    async fn mask(&self, queued: &Queued) -> Option<Recording> {
        let mut unmasked = queued.unmasked.lock().await;
        let row = unmasked.as_ref()?.masked(&self.gateway).await;
        *unmasked = None;
        if row.is_none() {
            self.count("dropped", 1);
        }
        row
    }

    fn count(&self, outcome: &str, requests: usize) {
        self.gateway.services.metrics.recorded.with_label_values(&[outcome]).inc_by(requests as u64);
    }
}
