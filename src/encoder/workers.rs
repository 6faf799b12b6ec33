//! The threads that run a local model, behind bounded queues.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rten::ThreadPool;
use tokio::{sync::oneshot, time::timeout_at};

use pointsman_base::error::Fault;
use pointsman_context::storage::Vector;

use super::{
    EncodeError,
    courtesy::{give_way, stand_back},
    local::LocalModel,
    queues::{Priority, Queues, Urgency},
};

/// A few seconds of work. Past that, a quick refusal serves a client better than a wait.
const MAX_WAITING_PER_THREAD: usize = 512;
const MAX_THREADS: usize = 16;
/// Some 60 tokens. A larger batch reads the weights no more cheaply, and keeps its first text waiting.
const MAX_BATCH_BYTES: usize = 256;

enum Job {
    Text(String, oneshot::Sender<Result<Vector, EncodeError>>),
    Arithmetic(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
struct Waiting {
    queues: Queues<Job>,
    /// How many threads have no job.
    idle: usize,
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
            let model = workers.model.clone();
            let thread = std::thread::Builder::new().name("encoder".into()).spawn(move || work(&shared, &model));
            thread.map_err(|error| Fault(format!("cannot start the encoder's threads: {error}")))?;
        }
        Ok(workers)
    }

    pub async fn embed(&self, inputs: Vec<String>, urgency: Urgency) -> Result<Vec<Vector>, EncodeError> {
        let each = inputs.into_iter().map(|input| {
            let (reply, receiver) = oneshot::channel();
            (Job::Text(input, reply), receiver)
        });
        let (jobs, receivers): (Vec<_>, Vec<_>) = each.unzip();
        self.queue(jobs, urgency)?;
        let mut vectors = Vec::with_capacity(receivers.len());
        for receiver in receivers {
            vectors.push(received(receiver, urgency).await??);
        }
        Ok(vectors)
    }

    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        urgency: Urgency,
    ) -> Result<T, EncodeError> {
        let (reply, receiver) = oneshot::channel();
        let job = Job::Arithmetic(Box::new(move || {
            if !reply.is_closed() {
                let _ = reply.send(work());
            }
        }));
        self.queue(vec![job], urgency)?;
        received(receiver, urgency).await
    }

    fn queue(&self, jobs: Vec<Job>, urgency: Urgency) -> Result<(), EncodeError> {
        let queues = &mut self.shared.lock().queues;
        if urgency.priority != Priority::Bulk && queues.waiting(urgency.priority) + jobs.len() > self.capacity {
            return Err(EncodeError::Overloaded);
        }
        for job in jobs {
            queues.push(urgency, job);
            self.shared.changed.notify_one();
        }
        Ok(())
    }
}

async fn received<T>(receiver: oneshot::Receiver<T>, urgency: Urgency) -> Result<T, EncodeError> {
    let reply = match urgency.deadline {
        Some(deadline) => timeout_at(deadline, receiver).await.map_err(|_| EncodeError::Overloaded)?,
        None => receiver.await,
    };
    reply.map_err(|_| EncodeError::crashed())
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

    /// No text waits for company, and none is taken from a thread that could begin it now.
    fn next_batch(&self) -> Option<Vec<Job>> {
        let has_no_work = |waiting: &mut Waiting| waiting.queues.is_empty() && !waiting.stopping;
        let mut waiting = self.lock();
        waiting.idle += 1;
        self.changed.wait_while(&mut waiting, has_no_work);
        waiting.idle -= 1;
        let mut room = if waiting.idle == 0 { MAX_BATCH_BYTES } else { 0 };
        waiting.queues.pop(|job| match job {
            Job::Text(input, _) if input.len() < room => {
                room -= input.len();
                true
            }
            _ => false,
        })
    }
}

fn work(shared: &Shared, model: &LocalModel) {
    stand_back();
    // Texts are short, so one thread for each does more than all threads on one.
    let threads = Arc::new(ThreadPool::with_num_threads(1));
    while let Some(batch) = shared.next_batch() {
        let _ = catch_unwind(AssertUnwindSafe(|| run(batch, model, &threads)));
        give_way();
    }
}

/// Work whose caller has gone is skipped.
fn run(batch: Vec<Job>, model: &LocalModel, threads: &Arc<ThreadPool>) {
    let mut texts = Vec::new();
    for job in batch {
        match job {
            Job::Text(input, reply) if !reply.is_closed() => texts.push((input, reply)),
            Job::Text(..) => {}
            Job::Arithmetic(work) => work(),
        }
    }
    if texts.is_empty() {
        return;
    }
    let inputs: Vec<&str> = texts.iter().map(|(input, _)| input.as_str()).collect();
    let vectors = model.embed(&inputs, threads);
    for ((_, reply), vector) in texts.into_iter().zip(vectors) {
        let _ = reply.send(vector);
    }
}
