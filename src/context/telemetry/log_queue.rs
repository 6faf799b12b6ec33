//! Log lines on their way to standard error. A thread of its own writes them, so a stalled reader stalls no request.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

/// Past this, new lines are dropped.
const MAX_WAITING_BYTES: usize = 8 << 20;
const KEPT_CAPACITY: usize = 256 << 10;

#[derive(Default)]
pub struct Queue {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    dropped: u64,
    is_writing: bool,
}

impl Queue {
    pub fn start() -> io::Result<Arc<Self>> {
        let queue = Arc::<Self>::default();
        let own = queue.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || own.keep_writing())?;
        Ok(queue)
    }

    pub fn push(&self, line: &[u8]) {
        let mut backlog = self.backlog.lock();
        if backlog.lines.len() >= MAX_WAITING_BYTES {
            backlog.dropped += 1;
            return;
        }
        let was_empty = backlog.lines.is_empty();
        backlog.lines.extend_from_slice(line);
        drop(backlog);
        if was_empty {
            self.changed.notify_all();
        }
    }

    /// Gives up on a reader that has stalled.
    pub fn await_written(&self) {
        let is_busy = |backlog: &mut Backlog| backlog.is_writing || !backlog.lines.is_empty();
        self.changed.wait_while_for(&mut self.backlog.lock(), is_busy, Duration::from_secs(2));
    }

    fn keep_writing(&self) {
        let mut lines = Vec::new();
        loop {
            let mut backlog = self.backlog.lock();
            self.changed.wait_while(&mut backlog, |backlog| backlog.lines.is_empty());
            std::mem::swap(&mut lines, &mut backlog.lines);
            let dropped = std::mem::take(&mut backlog.dropped);
            backlog.is_writing = true;
            drop(backlog);
            // With the log itself broken, there is nowhere to report that.
            let _ = io::stderr().write_all(&lines);
            if dropped > 0 {
                tracing::warn!(lines = dropped, "log lines were dropped, because the log was not read fast enough");
            }
            lines.clear();
            lines.shrink_to(KEPT_CAPACITY);
            self.backlog.lock().is_writing = false;
            self.changed.notify_all();
            // Lines gather meanwhile, so that a busy gateway does not wake this thread for each one.
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
