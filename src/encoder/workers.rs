//! The threads that run a local model, behind a bounded queue.

use std::{
    cell::Cell,
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use rten::ThreadPool;
use tokio::sync::oneshot;

use super::{EncodeError, Vector, local::LocalModel};
use crate::error::Fault;

/// A few seconds of work. Past that, a quick refusal serves a client better than a wait.
const MAX_WAITING_PER_THREAD: usize = 512;
const MAX_THREADS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Live,
    Bulk,
}

type Job = Box<dyn FnOnce(&Arc<ThreadPool>) + Send>;

#[derive(Default)]
struct Queues {
    live: VecDeque<Job>,
    bulk: VecDeque<Job>,
    stopping: bool,
}

#[derive(Default)]
struct Shared {
    queues: Mutex<Queues>,
    changed: Condvar,
}

pub struct Workers {
    pub model: Arc<LocalModel>,
    shared: Arc<Shared>,
    capacity: usize,
}

impl Workers {
    pub fn start(model: LocalModel) -> Result<Self, Fault> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let workers =
            Self { model: Arc::new(model), shared: Arc::default(), capacity: threads * MAX_WAITING_PER_THREAD };
        for _ in 0..threads {
            let shared = workers.shared.clone();
            let thread = std::thread::Builder::new().name("encoder".into()).spawn(move || work(&shared));
            thread.map_err(|error| Fault(format!("cannot start the encoder's threads: {error}")))?;
        }
        Ok(workers)
    }

    pub async fn embed(&self, inputs: Vec<String>, priority: Priority) -> Result<Vec<Vector>, EncodeError> {
        let each = inputs.into_iter().map(|input| {
            let model = self.model.clone();
            move |threads: &Arc<ThreadPool>| model.embed(&input, threads)
        });
        self.run(each.collect(), priority).await?.into_iter().collect()
    }

    /// Work whose caller has gone by the time of its turn is skipped.
    pub async fn run<T: Send + 'static>(
        &self,
        each: Vec<impl FnOnce(&Arc<ThreadPool>) -> T + Send + 'static>,
        priority: Priority,
    ) -> Result<Vec<T>, EncodeError> {
        let mut replies = Vec::with_capacity(each.len());
        {
            let mut queues = self.shared.lock();
            if priority == Priority::Live && queues.live.len() + each.len() > self.capacity {
                return Err(EncodeError::Overloaded);
            }
            let queue = if priority == Priority::Live { &mut queues.live } else { &mut queues.bulk };
            for work in each {
                let (reply, receiver) = oneshot::channel();
                queue.push_back(Box::new(move |threads| {
                    if !reply.is_closed() {
                        let _ = reply.send(work(threads));
                    }
                }));
                replies.push(receiver);
                self.shared.changed.notify_one();
            }
        }
        let mut results = Vec::with_capacity(replies.len());
        for reply in replies {
            results.push(reply.await.map_err(|_| EncodeError::crashed())?);
        }
        Ok(results)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.lock().stopping = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_job(&self, bulk_first: bool) -> Option<Job> {
        let is_idle = |queues: &mut Queues| queues.live.is_empty() && queues.bulk.is_empty() && !queues.stopping;
        let mut queues = self.changed.wait_while(self.lock(), is_idle).unwrap_or_else(PoisonError::into_inner);
        let bulk = if bulk_first { queues.bulk.pop_front() } else { None };
        bulk.or_else(|| queues.live.pop_front()).or_else(|| queues.bulk.pop_front())
    }
}

/// Called between the steps of a job. A low priority alone is not enough: Linux lets a thread that has the core keep it
/// until the next tick, up to 4 ms, while a request that needs no encoder waits.
pub fn give_way() {
    /// Whatever keeps the core this long is no request, and giving way to it at every step would starve the encoder.
    const LONG_AWAY: Duration = Duration::from_millis(3);
    thread_local!(static NOT_BEFORE: Cell<Instant> = Cell::new(Instant::now()));
    let left = Instant::now();
    if left >= NOT_BEFORE.get() {
        std::thread::yield_now();
        let away = left.elapsed();
        if away > LONG_AWAY {
            NOT_BEFORE.set(left + away * 4);
        }
    }
}

fn work(shared: &Shared) {
    // Requests that need no encoder get the core first. On Linux this affects only this thread and those it starts.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
    // Texts are short, so one thread for each does more than all threads on one.
    let threads = Arc::new(ThreadPool::with_num_threads(1));
    // Bulk work gets one turn in eight, so that a reload finishes even under overload.
    for turn in (0..8).cycle() {
        let Some(job) = shared.next_job(turn == 0) else { return };
        let _ = catch_unwind(AssertUnwindSafe(|| job(&threads)));
        give_way();
    }
}
