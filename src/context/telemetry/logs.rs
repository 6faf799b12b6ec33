//! The log on standard error: text on a terminal, JSON lines anywhere else.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use pointsman_base::error::Fault;

use super::{json_lines::JsonLines, log_queue::Queue};

#[derive(Clone, Copy, PartialEq)]
pub enum Verbosity {
    Server,
    Command,
}

/// Writes out the waiting lines when dropped.
pub struct Logging(Arc<Queue>);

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
    let queue = Queue::start().map_err(|error| Fault(format!("cannot start the log's thread: {error}")))?;
    // The gateway's events alone: libraries log URLs and text.
    let own = tracing_subscriber::registry().with(Targets::new().with_target("pointsman", level));
    let text = || fmt::layer().with_target(false).with_ansi(terminal).with_writer(queue.clone());
    let started = match (json, verbosity) {
        (true, _) => own.with(JsonLines(queue.clone())).try_init(),
        (false, Verbosity::Server) => own.with(text()).try_init(),
        (false, Verbosity::Command) => own.with(text().without_time()).try_init(),
    };
    started.map_err(|error| Fault(format!("cannot start the log: {error}")))?;
    // Only the place: a panic's message may quote the text that caused it.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a task crashed")
    }));
    Ok(Logging(queue))
}

impl Drop for Logging {
    fn drop(&mut self) {
        self.0.await_written();
    }
}
