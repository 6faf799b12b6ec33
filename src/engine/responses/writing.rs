//! Moves kept responses into the store, and prunes them there.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use pointsman_base::{
    background::{Chore, Round},
    error::Fault,
    write_behind::{Batch, Capacity, Pace, Queue, Sink, Writer},
};
use pointsman_context::storage::{Retention, StoredReply};

use crate::gateway::Gateway;

const MAX_UNWRITTEN_BYTES: usize = 64 << 20;
pub const WRITE_PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
const PRUNE_EVERY: Duration = Duration::from_secs(600);

pub struct ResponseSink {
    gateway: Arc<Gateway>,
    /// Responses for which the queue had no room, since the last write.
    lost: AtomicUsize,
    bytes_since_pruning: AtomicUsize,
    written: Notify,
}

pub fn start(gateway: &Arc<Gateway>) -> Arc<Writer<ResponseSink>> {
    let background = &gateway.services.background;
    let size = |rows: &Vec<StoredReply>| rows.iter().map(StoredReply::size).sum();
    let queue = Queue::new(Capacity::Bytes(MAX_UNWRITTEN_BYTES, size));
    let sink = ResponseSink {
        gateway: gateway.clone(),
        lost: AtomicUsize::new(0),
        bytes_since_pruning: AtomicUsize::new(0),
        written: Notify::new(),
    };
    let writer = Writer::start(queue, sink, background);
    background.repeat(Pruning { writer: writer.clone(), pruned_at: None });
    writer
}

impl ResponseSink {
    pub fn note_lost(&self) {
        self.lost.fetch_add(1, Ordering::Relaxed);
    }

    fn retention(&self) -> Retention {
        let settings = &self.gateway.snapshot().config.store;
        Retention { keep: settings.keep_responses, size: settings.responses_size }
    }
}

impl Sink for ResponseSink {
    /// All the rows of one response.
    type Row = Vec<StoredReply>;
    const ROWS: &str = "responses";
    /// Each new response hurries the queue.
    const PACE: Pace = Pace { every: PRUNE_EVERY, shortest_pause: WRITE_PAUSE, pause_after_failure: RETRY };

    async fn write(&self, batch: &Batch<Self::Row>) -> Result<(), Fault> {
        let lost = self.lost.swap(0, Ordering::Relaxed);
        if lost > 0 {
            tracing::warn!(lost, "responses were not kept, because the store is not keeping up");
        }
        let rows: Vec<&StoredReply> = batch.rows.iter().flatten().collect();
        self.gateway.services.store.responses.add(&rows).await?;
        self.bytes_since_pruning.fetch_add(rows.iter().map(|row| row.size()).sum(), Ordering::Relaxed);
        self.written.notify_one();
        Ok(())
    }
}

struct Pruning {
    writer: Arc<Writer<ResponseSink>>,
    pruned_at: Option<Instant>,
}

impl Chore for Pruning {
    async fn work(&mut self) -> Result<(), Fault> {
        let sink = &self.writer.sink;
        let own = sink.retention();
        let has_grown = sink.bytes_since_pruning.load(Ordering::Relaxed) > own.size / 8;
        if !has_grown && self.pruned_at.is_some_and(|time| time.elapsed() < PRUNE_EVERY.min(own.keep)) {
            return Ok(());
        }
        // A write merges files too, and one of the two merges would fail.
        let _paused = self.writer.pause().await;
        self.pruned_at = Some(Instant::now());
        sink.bytes_since_pruning.store(0, Ordering::Relaxed);
        sink.gateway.services.store.responses.prune(own).await
    }

    async fn rest(&mut self, _: Round) {
        let sink = &self.writer.sink;
        let period = sink.retention().keep.clamp(WRITE_PAUSE, PRUNE_EVERY);
        let _ = timeout(period, sink.written.notified()).await;
    }
}
