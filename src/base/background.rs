//! Work that no client waits for. One call stops all of it, and then writes what is still queued.

use std::{sync::Arc, time::Duration};

use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::error::Fault;

/// Work that is done again and again, until the process stops.
pub trait Chore: Send + 'static {
    fn work(&mut self) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Returns when the next round is due.
    fn rest(&mut self, last: Round) -> impl Future<Output = ()> + Send;

    /// A failure is reported once, however many rounds in a row it lasts.
    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("{fault}");
    }

    fn report_recovery(&self) {}
}

/// How one round of a chore went.
#[derive(Clone, Copy)]
pub struct Round {
    pub took: Duration,
    pub has_failed: bool,
}

/// Clones share their tasks.
#[derive(Clone, Default)]
pub struct Background {
    tasks: TaskTracker,
    stopping: CancellationToken,
    last_writes: Arc<Mutex<Vec<BoxFuture<'static, ()>>>>,
}

impl Background {
    /// The task is cancelled if it outlasts the stop.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// The first round begins at once.
    pub fn repeat(&self, mut chore: impl Chore) {
        self.spawn(async move {
            let mut was_failing = false;
            loop {
                let started = Instant::now();
                let outcome = chore.work().await;
                match &outcome {
                    Err(fault) if !was_failing => chore.report_failure(fault),
                    Ok(()) if was_failing => chore.report_recovery(),
                    _ => {}
                }
                was_failing = outcome.is_err();
                chore.rest(Round { took: started.elapsed(), has_failed: was_failing }).await;
            }
        });
    }

    pub(crate) fn at_stop(&self, last_write: BoxFuture<'static, ()>) {
        self.last_writes.lock().push(last_write);
    }

    /// The tasks end first, because a call to a backend queues its ledger row as it is cancelled.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let last_writes = std::mem::take(&mut *self.last_writes.lock());
        join_all(last_writes).await;
    }
}

/// Waits for an item, and returns all that are waiting. With no sender left, it waits for ever.
pub async fn next_batch<T>(waiting: &mut mpsc::Receiver<T>) -> Vec<T> {
    let mut batch = Vec::new();
    if waiting.recv_many(&mut batch, waiting.max_capacity()).await == 0 {
        std::future::pending::<()>().await;
    }
    batch
}

/// Between one and two times `pause`, so that replicas do not keep doing the same work at the same moment.
pub fn uneven(pause: Duration) -> Duration {
    pause.mul_f64(1.0 + fastrand::f64())
}

/// The store computes for tens of milliseconds at a time, which on an async thread would hold up its requests. The
/// work goes on if the caller gives up.
pub async fn on_own_thread<T: Send + 'static>(
    work: impl Future<Output = Result<T, Fault>> + Send + 'static,
) -> Result<T, Fault> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work)).await.map_err(|error| Fault(error.to_string()))?
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails in its second and third round.
    struct Flaky {
        rounds: usize,
        events: Arc<Mutex<Vec<String>>>,
    }

    impl Chore for Flaky {
        async fn work(&mut self) -> Result<(), Fault> {
            self.rounds += 1;
            if matches!(self.rounds, 2 | 3) { Err(Fault(format!("round {}", self.rounds))) } else { Ok(()) }
        }

        async fn rest(&mut self, last: Round) {
            self.events.lock().push(format!("failed: {}", last.has_failed));
            tokio::time::sleep(Duration::from_secs(10)).await;
        }

        fn report_failure(&self, fault: &Fault) {
            self.events.lock().push(fault.0.clone());
        }

        fn report_recovery(&self) {
            self.events.lock().push("recovered".into());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_chore_reports_each_spell_of_failure_once_and_ends_at_the_stop() {
        let background = Background::default();
        let events = Arc::<Mutex<Vec<String>>>::default();
        background.repeat(Flaky { rounds: 0, events: events.clone() });
        tokio::time::sleep(Duration::from_secs(35)).await;
        background.stop().await;
        tokio::time::sleep(Duration::from_secs(35)).await;
        let expected = ["failed: false", "round 2", "failed: true", "failed: true", "recovered", "failed: false"];
        assert_eq!(*events.lock(), expected);
    }
}
