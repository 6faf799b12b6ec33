//! The threads that run a local model, behind a bounded queue.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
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

struct Job {
    input: String,
    reply: oneshot::Sender<Result<Vector, EncodeError>>,
}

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
    shared: Arc<Shared>,
    capacity: usize,
}

impl Workers {
    pub fn start(model: LocalModel) -> Result<Self, Fault> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let workers = Self { shared: Arc::default(), capacity: threads * MAX_WAITING_PER_THREAD };
        let model = Arc::new(model);
        for _ in 0..threads {
            let (shared, model) = (workers.shared.clone(), model.clone());
            let thread = std::thread::Builder::new().name("encoder".into()).spawn(move || work(&shared, &model));
            thread.map_err(|error| Fault(format!("cannot start the encoder's threads: {error}")))?;
        }
        Ok(workers)
    }

    pub async fn embed(&self, inputs: Vec<String>, priority: Priority) -> Result<Vec<Vector>, EncodeError> {
        let mut vectors = Vec::with_capacity(inputs.len());
        for reply in self.submit(inputs, priority)? {
            vectors.push(reply.await.map_err(|_| EncodeError::Failed("the encoder crashed on this text".into()))??);
        }
        Ok(vectors)
    }

    fn submit(
        &self,
        inputs: Vec<String>,
        priority: Priority,
    ) -> Result<Vec<oneshot::Receiver<Result<Vector, EncodeError>>>, EncodeError> {
        let mut queues = self.shared.lock();
        if priority == Priority::Live && queues.live.len() + inputs.len() > self.capacity {
            return Err(EncodeError::Overloaded);
        }
        let queue = if priority == Priority::Live { &mut queues.live } else { &mut queues.bulk };
        let replies = inputs.into_iter().map(|input| {
            let (reply, receiver) = oneshot::channel();
            queue.push_back(Job { input, reply });
            self.shared.changed.notify_one();
            receiver
        });
        Ok(replies.collect())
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

fn work(shared: &Shared, model: &LocalModel) {
    // Texts are short, so one thread for each does more than all threads on one.
    let threads = Arc::new(ThreadPool::with_num_threads(1));
    // Bulk work gets one turn in eight, so that a reload finishes even under overload.
    for turn in (0..8).cycle() {
        let Some(job) = shared.next_job(turn == 0) else { return };
        if !job.reply.is_closed()
            && let Ok(vector) = catch_unwind(AssertUnwindSafe(|| model.embed(&job.input, &threads)))
        {
            let _ = job.reply.send(vector);
        }
    }
}
