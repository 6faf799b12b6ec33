//! Ends the HTTP/2 stream of a client that has stopped reading.
//!
//! On HTTP/1.1 the system notices that. An HTTP/2 client's system goes on acknowledging, and only its window stays
//! shut, so the reply's body is never asked for more. The connection's other streams may be other people's, and stay.

use std::{cell::Cell, pin::pin, time::Duration};

use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

tokio::task_local! {
    static WAITING_SINCE: Cell<Option<Instant>>;
}

/// A body says whether it has just given bytes, and now waits to be asked again.
pub fn note_waiting_for_client(is_waiting: bool) {
    let _ = WAITING_SINCE.try_with(|since| since.set(is_waiting.then(Instant::now)));
}

/// Runs each stream as a task, which is dropped once it has waited for its client for `limit`.
#[derive(Clone)]
pub struct WatchedStreams {
    pub limit: Duration,
    pub tasks: TaskTracker,
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for WatchedStreams {
    fn execute(&self, stream: F) {
        let limit = self.limit;
        self.tasks.spawn(WAITING_SINCE.scope(Cell::new(None), async move {
            let mut stream = pin!(stream);
            let is_stalled = || WAITING_SINCE.with(Cell::get).is_some_and(|since| since.elapsed() > limit);
            while timeout(limit / 8, &mut stream).await.is_err() && !is_stalled() {}
        }));
    }
}
