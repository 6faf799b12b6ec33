//! The threads that run a local model, behind bounded queues.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rten::ThreadPool;
use tokio::{sync::oneshot, time::timeout_at};

use pointsman_base::error::Fault;
use pointsman_context::storage::Vector;

use super::{
    EncodeError,
    local::LocalModel,
    queues::{Priority, Queues, Urgency},
};

/// A few seconds of work. Past that, a quick refusal serves a client better than a wait.
const MAX_WAITING_PER_THREAD: usize = 512;
const MAX_THREADS: usize = 16;

type Task = Box<dyn FnOnce(&Arc<ThreadPool>) + Send>;

#[derive(Default)]
struct Waiting {
    queues: Queues<Task>,
    stopping: bool,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<Waiting>,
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

    pub async fn embed(&self, inputs: Vec<String>, urgency: Urgency) -> Result<Vec<Vector>, EncodeError> {
        let each = inputs.into_iter().map(|input| {
            let model = self.model.clone();
            move |threads: &Arc<ThreadPool>| model.embed(&input, threads)
        });
        self.run(each.collect(), urgency).await?.into_iter().collect()
    }

    /// Work whose caller has gone by the time of its turn is skipped.
    pub async fn run<T: Send + 'static>(
        &self,
        each: Vec<impl FnOnce(&Arc<ThreadPool>) -> T + Send + 'static>,
        urgency: Urgency,
    ) -> Result<Vec<T>, EncodeError> {
        let mut replies = Vec::with_capacity(each.len());
        {
            let queues = &mut self.shared.lock().queues;
            if urgency.priority != Priority::Bulk && queues.waiting(urgency.priority) + each.len() > self.capacity {
                return Err(EncodeError::Overloaded);
            }
            for work in each {
                let (reply, receiver) = oneshot::channel();
                queues.push(
                    urgency,
                    Box::new(move |threads| {
                        if !reply.is_closed() {
                            let _ = reply.send(work(threads));
                        }
                    }),
                );
                replies.push(receiver);
                self.shared.changed.notify_one();
            }
        }
        let mut results = Vec::with_capacity(replies.len());
        for reply in replies {
            let reply = match urgency.deadline {
                Some(deadline) => timeout_at(deadline, reply).await.map_err(|_| EncodeError::Overloaded)?,
                None => reply.await,
            };
            results.push(reply.map_err(|_| EncodeError::crashed())?);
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
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock()
    }

    fn next_job(&self) -> Option<Task> {
        let is_idle = |waiting: &mut Waiting| waiting.queues.is_empty() && !waiting.stopping;
        let mut waiting = self.lock();
        self.changed.wait_while(&mut waiting, is_idle);
        waiting.queues.pop()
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
    while let Some(job) = shared.next_job() {
        let _ = catch_unwind(AssertUnwindSafe(|| job(&threads)));
        give_way();
    }
}
