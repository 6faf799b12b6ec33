//! The log on standard error: text on a terminal, JSON lines anywhere else.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    time::Duration,
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::json_lines::JsonLines;
use crate::error::Fault;

/// Past this many waiting lines, new ones are dropped: a stalled log reader must not stall requests.
const MAX_WAITING_LINES: usize = 16_384;

#[derive(Clone, Copy, PartialEq)]
pub enum Verbosity {
    Server,
    Command,
}

enum Item {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

#[derive(Clone)]
struct Queue {
    items: SyncSender<Item>,
    dropped: Arc<AtomicU64>,
}

/// Writes out the waiting lines when dropped.
pub struct Logging(Queue);

pub fn start_logging(verbosity: Verbosity) -> Result<Logging, Fault> {
    let level = match std::env::var("POINTSMAN_LOG").as_deref() {
        Err(_) | Ok("") if verbosity == Verbosity::Server => LevelFilter::INFO,
        Err(_) | Ok("") => LevelFilter::WARN,
        Ok(level) => {
            level.parse().map_err(|_| Fault::new("POINTSMAN_LOG must be off, error, warn, info, debug or trace"))?
        }
    };
    let terminal = io::stderr().is_terminal();
    let json = match std::env::var("POINTSMAN_LOG_FORMAT").as_deref() {
        Err(_) | Ok("") => verbosity == Verbosity::Server && !terminal,
        Ok("json") => true,
        Ok("text") => false,
        Ok(_) => return Err(Fault::new("POINTSMAN_LOG_FORMAT must be json or text")),
    };
    let (items, waiting) = sync_channel(MAX_WAITING_LINES);
    let queue = Queue { items, dropped: Arc::default() };
    let (dropped, writer) = (queue.dropped.clone(), queue.clone());
    let thread = std::thread::Builder::new().name("log".into()).spawn(move || write_lines(&waiting, &dropped));
    thread.map_err(|error| Fault(format!("cannot start the log's thread: {error}")))?;
    // The gateway's events alone: libraries log URLs and text.
    let own = tracing_subscriber::registry().with(Targets::new().with_target("pointsman", level));
    let text = |writer: Queue| fmt::layer().with_target(false).with_ansi(terminal).with_writer(move || writer.clone());
    let started = match (json, verbosity) {
        (true, _) => own.with(JsonLines(move |line| writer.push(line))).try_init(),
        (false, Verbosity::Server) => own.with(text(writer)).try_init(),
        (false, Verbosity::Command) => own.with(text(writer).without_time()).try_init(),
    };
    started.map_err(|error| Fault(format!("cannot start the log: {error}")))?;
    // Only the place: a panic's message may quote the text that caused it.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a task crashed")
    }));
    Ok(Logging(queue))
}

fn write_lines(waiting: &Receiver<Item>, dropped: &AtomicU64) {
    let mut out = io::BufWriter::with_capacity(64 << 10, io::stderr());
    while let Ok(first) = waiting.recv() {
        // With the log itself broken, there is nowhere to report that.
        for item in std::iter::once(first).chain(waiting.try_iter().take(MAX_WAITING_LINES)) {
            match item {
                Item::Line(line) => drop(out.write_all(&line)),
                Item::Flush(done) => drop((out.flush(), done.send(()))),
            }
        }
        let _ = out.flush();
        match dropped.swap(0, Ordering::Relaxed) {
            0 => {}
            lines => tracing::warn!(lines, "log lines were dropped, because the log was not read fast enough"),
        }
        // Lines gather meanwhile, so that a busy gateway does not wake this thread for each one.
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Queue {
    fn push(&self, line: Vec<u8>) {
        if self.items.try_send(Item::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line.into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        let (done, flushed) = sync_channel(1);
        if self.0.items.try_send(Item::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(Duration::from_secs(2));
        }
    }
}
