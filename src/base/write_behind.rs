//! Rows on their way to the store. A request only adds to a queue, and never waits for the write.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    background::{Background, Chore, Round, on_own_thread},
    error::Fault,
};

/// How long the last write may take. Gateways that stop together take turns at a table, so some run out of this time.
const LAST_WRITE_PATIENCE: Duration = Duration::from_secs(3);
/// Nothing later would make up for the hand-over, so it is tried again for this long.
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_AT_STOP: Duration = Duration::from_millis(250);

/// Where a queue's rows go, and how often.
pub trait Sink: Send + Sync + 'static {
    type Row: Send + Sync + 'static;
    /// What the log calls the rows.
    const ROWS: &str;

    /// From the start of one write to the next, unless the queue is hurried.
    fn period(&self) -> Duration;

    /// After a failure, it is given the same batch again. At the stop it may be cancelled at any point.
    fn write(&self, batch: &Batch<Self::Row>) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Leaves rows for another process to write, in a way that waits for no other writer.
    fn hand_over(&self, batches: &[Batch<Self::Row>]) -> impl Future<Output = Result<(), Fault>> + Send;
}

/// The rows of one write.
pub struct Batch<T> {
    pub rows: Arc<Vec<T>>,
    /// Counts from 1.
    pub number: u64,
    /// An earlier write of it seemed to fail, but may have landed.
    pub was_tried: bool,
}

pub enum Capacity<T> {
    /// So many small rows can wait, beside the batch that is being written.
    Rows(usize),
    /// All its rows together, as the function measures them.
    Bytes(usize, fn(&T) -> usize),
}

/// A row stays in it until the store has that row.
pub struct Queue<T> {
    capacity: Capacity<T>,
    held: Mutex<Held<T>>,
    hurried: Notify,
}

struct Held<T> {
    waiting: Vec<T>,
    /// The latest batch, while it is being written or after the store has refused it.
    taken: Arc<Vec<T>>,
    /// Of both, if the capacity is in bytes.
    bytes: usize,
    batches: u64,
}

impl<T> Queue<T> {
    pub fn new(capacity: Capacity<T>) -> Arc<Self> {
        let held = Held { waiting: Vec::new(), taken: Arc::default(), bytes: 0, batches: 0 };
        Arc::new(Self { capacity, held: Mutex::new(held), hurried: Notify::new() })
    }

    /// False if there was no room, and the row is dropped.
    pub fn push(&self, row: T) -> bool {
        let bytes = self.bytes_of(&row);
        let mut held = self.held.lock();
        let is_full = match self.capacity {
            Capacity::Rows(most) => held.waiting.len() >= most,
            Capacity::Bytes(most, _) => held.bytes + bytes > most,
        };
        if is_full {
            return false;
        }
        held.bytes += bytes;
        held.waiting.push(row);
        true
    }

    /// Asks for a write before it is due.
    pub fn hurry(&self) {
        self.hurried.notify_one();
    }

    /// Shows each row that the store may not have yet, the oldest first.
    pub fn visit(&self, visit: impl FnMut(&T)) {
        let held = self.held.lock();
        held.taken.iter().chain(&held.waiting).for_each(visit);
    }

    fn bytes_of(&self, row: &T) -> usize {
        match self.capacity {
            Capacity::Rows(_) => 0,
            Capacity::Bytes(_, measure) => measure(row),
        }
    }

    fn row_count(&self) -> usize {
        let held = self.held.lock();
        held.taken.len() + held.waiting.len()
    }

    fn refused_batch(&self) -> Option<Batch<T>> {
        let held = self.held.lock();
        (!held.taken.is_empty()).then(|| Batch { rows: held.taken.clone(), number: held.batches, was_tried: true })
    }

    fn next_batch(&self) -> Option<Batch<T>> {
        let mut held = self.held.lock();
        if held.waiting.is_empty() {
            return None;
        }
        let room = Vec::with_capacity(held.waiting.len());
        held.taken = Arc::new(std::mem::replace(&mut held.waiting, room));
        held.batches += 1;
        Some(Batch { rows: held.taken.clone(), number: held.batches, was_tried: false })
    }

    fn release(&self, written: Batch<T>) {
        let bytes: usize = written.rows.iter().map(|row| self.bytes_of(row)).sum();
        let mut held = self.held.lock();
        held.taken = Arc::default();
        held.bytes -= bytes;
    }
}

/// Moves a queue's rows to their sink.
pub struct Writer<S: Sink> {
    pub queue: Arc<Queue<S::Row>>,
    pub sink: S,
    writing: tokio::sync::Mutex<()>,
    /// A write that went on beside the hand-over could store the same rows a second time.
    handing_over: CancellationToken,
}

impl<S: Sink> Writer<S> {
    /// It writes until `background` stops, and once more then.
    pub fn start(queue: Arc<Queue<S::Row>>, sink: S, background: &Background) -> Arc<Self> {
        let writer = Arc::new(Self { queue, sink, writing: Default::default(), handing_over: Default::default() });
        background.repeat(writer.clone());
        background.at_stop(Box::pin(writer.clone().write_last()));
        writer
    }

    /// Writes all that is queued. The write goes on if the caller gives up, and what the store refuses stays queued.
    pub async fn catch_up(self: &Arc<Self>) -> Result<(), Fault> {
        if self.queue.row_count() == 0 {
            return Ok(());
        }
        let writer = self.clone();
        on_own_thread(async move {
            let outcome = writer.handing_over.run_until_cancelled(writer.write()).await;
            outcome.unwrap_or_else(|| Err(Fault::new("the process is stopping")))
        })
        .await
    }

    async fn write(&self) -> Result<(), Fault> {
        let _writing = self.writing.lock().await;
        for take in [Queue::refused_batch, Queue::next_batch] {
            if let Some(batch) = take(&self.queue) {
                self.sink.write(&batch).await?;
                self.queue.release(batch);
            }
        }
        Ok(())
    }

    async fn write_last(self: Arc<Self>) {
        if keep_trying(LAST_WRITE_PATIENCE, || self.catch_up()).await.is_ok() {
            return;
        }
        self.handing_over.cancel();
        let _writing = self.writing.lock().await;
        let batches: Vec<_> = [self.queue.refused_batch(), self.queue.next_batch()].into_iter().flatten().collect();
        let rows: usize = batches.iter().map(|batch| batch.rows.len()).sum();
        if rows == 0 {
            return;
        }
        match keep_trying(HAND_OVER_PATIENCE, || self.sink.hand_over(&batches)).await {
            Ok(()) => tracing::info!(rows, "the last {} are left in the store's inbox", S::ROWS),
            Err(fault) => tracing::error!(rows, "the last {} are lost: {fault}", S::ROWS),
        }
    }
}

/// The error is the latest failure.
async fn keep_trying<F>(patience: Duration, attempt: impl Fn() -> F) -> Result<(), Fault>
where
    F: Future<Output = Result<(), Fault>>,
{
    let mut failure = Fault::new("the store did not answer in time");
    let trying = async {
        while let Err(fault) = attempt().await {
            failure = fault;
            sleep(PAUSE_AT_STOP).await;
        }
    };
    timeout(patience, trying).await.map_err(|_| failure)
}

impl<S: Sink> Chore for Arc<Writer<S>> {
    async fn work(&mut self) -> Result<(), Fault> {
        self.catch_up().await
    }

    async fn rest(&mut self, last: Round) {
        if last.has_failed {
            return sleep(self.sink.period()).await;
        }
        let until_due = self.sink.period().saturating_sub(last.took);
        let _ = timeout(until_due, self.queue.hurried.notified()).await;
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("{} wait in memory for now: {fault}", S::ROWS);
    }

    fn report_recovery(&self) {
        tracing::info!("{} are being written again", S::ROWS);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;

    const NEVER: Duration = Duration::from_secs(3600);

    #[derive(Default)]
    struct Table {
        is_down: AtomicBool,
        is_stalled: AtomicBool,
        written: Mutex<Vec<(u64, bool, Vec<usize>)>>,
        handed_over: Mutex<Vec<usize>>,
    }

    impl Sink for Table {
        type Row = usize;
        const ROWS: &str = "numbers";

        fn period(&self) -> Duration {
            NEVER
        }

        async fn write(&self, batch: &Batch<usize>) -> Result<(), Fault> {
            if self.is_down.load(Relaxed) {
                return Err(Fault::new("down"));
            }
            if self.is_stalled.load(Relaxed) {
                std::future::pending::<()>().await;
            }
            self.written.lock().push((batch.number, batch.was_tried, batch.rows.to_vec()));
            Ok(())
        }

        async fn hand_over(&self, batches: &[Batch<usize>]) -> Result<(), Fault> {
            self.handed_over.lock().extend(batches.iter().flat_map(|batch| batch.rows.iter()));
            Ok(())
        }
    }

    /// A row is its own size. The chore's first round is over, so only the test writes.
    async fn writer(background: &Background) -> Arc<Writer<Table>> {
        let writer = Writer::start(Queue::new(Capacity::Bytes(10, |row| *row)), Table::default(), background);
        tokio::task::yield_now().await;
        writer
    }

    #[tokio::test]
    async fn a_refused_batch_keeps_its_number_its_place_and_its_room() {
        let writer = writer(&Background::default()).await;
        writer.sink.is_down.store(true, Relaxed);
        assert!(writer.queue.push(6));
        assert!(writer.catch_up().await.is_err());
        assert!(!writer.queue.push(5));
        assert!(writer.queue.push(4));
        let mut seen = Vec::new();
        writer.queue.visit(|row| seen.push(*row));
        assert_eq!(seen, [6, 4]);

        writer.sink.is_down.store(false, Relaxed);
        writer.catch_up().await.unwrap();
        assert_eq!(*writer.sink.written.lock(), [(1, true, vec![6]), (2, false, vec![4])]);
        assert!(writer.queue.push(10));
    }

    #[tokio::test]
    async fn the_stop_writes_every_queue_with_the_rows_of_cancelled_tasks() {
        struct PushOnDrop(Arc<Queue<usize>>);
        impl Drop for PushOnDrop {
            fn drop(&mut self) {
                self.0.push(7);
            }
        }

        let background = Background::default();
        let first = writer(&background).await;
        let second = writer(&background).await;
        first.queue.push(3);
        let call = PushOnDrop(second.queue.clone());
        background.spawn(async move {
            let _call = call;
            std::future::pending().await
        });
        background.stop().await;
        assert_eq!(*first.sink.written.lock(), [(1, false, vec![3])]);
        assert_eq!(*second.sink.written.lock(), [(1, false, vec![7])]);
        assert!(first.sink.handed_over.lock().is_empty());
    }

    #[tokio::test]
    async fn the_stop_hands_over_the_batch_of_a_stalled_write_and_the_rows_behind_it() {
        let background = Background::default();
        let writer = writer(&background).await;
        writer.sink.is_down.store(true, Relaxed);
        writer.queue.push(6);
        assert!(writer.catch_up().await.is_err());
        writer.queue.push(4);
        writer.sink.is_down.store(false, Relaxed);
        writer.sink.is_stalled.store(true, Relaxed);
        background.stop().await;
        assert_eq!(*writer.sink.handed_over.lock(), [6, 4]);
    }
}
