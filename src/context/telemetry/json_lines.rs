//! Log events as JSON lines. Every request writes one, so this goes straight to bytes, as the library's does not.

use std::{
    cell::Cell,
    fmt::Debug,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::Serialize;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{Layer, layer::Context};

use super::log_queue::Queue;

/// Fields whose text is JSON already.
const LISTS: [&str; 2] = ["attempts", "tool_calls"];

pub struct JsonLines(pub Arc<Queue>);

thread_local! {
    /// The thread's last line, whose memory and date the next one uses.
    static LAST: Cell<LogLine> = Cell::default();
}

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = LAST.try_with(Cell::take).unwrap_or_default();
        line.begin(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), event.metadata().level().as_str());
        event.record(&mut line);
        line.bytes.extend_from_slice(b"}\n");
        self.0.push(&line.bytes);
        let _ = LAST.try_with(|last| last.set(line));
    }
}

#[derive(Default)]
struct LogLine {
    bytes: Vec<u8>,
    second: Option<u64>,
}

impl LogLine {
    fn begin(&mut self, time: Duration, level: &str) {
        if self.second.replace(time.as_secs()) != Some(time.as_secs()) {
            let date = humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + time);
            self.bytes = format!("{{\"timestamp\":\"{date}").into();
        }
        self.bytes.truncate(r#"{"timestamp":"2000-01-01T00:00:00."#.len());
        self.bytes
            .extend([100_000, 10_000, 1000, 100, 10, 1].map(|place| b'0' + (time.subsec_micros() / place % 10) as u8));
        for part in ["Z\",\"level\":\"", level, "\""] {
            self.bytes.extend_from_slice(part.as_bytes());
        }
    }

    /// Fields are named in the source, so their names need no escaping.
    fn add(&mut self, field: &Field, value: impl Serialize) {
        for part in [",\"", field.name(), "\":"] {
            self.bytes.extend_from_slice(part.as_bytes());
        }
        let _ = serde_json::to_writer(&mut self.bytes, &value);
    }
}

impl Visit for LogLine {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if !LISTS.contains(&field.name()) {
            return self.add(field, value);
        }
        for part in [",\"", field.name(), "\":", value] {
            self.bytes.extend_from_slice(part.as_bytes());
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_has_its_own_time() {
        let mut line = LogLine::default();
        for (micros, time) in [(59_999_999, "00:59.999999"), (60_000_010, "01:00.000010"), (60_123_456, "01:00.123456")]
        {
            line.begin(Duration::from_micros(micros), "INFO");
            assert_eq!(
                str::from_utf8(&line.bytes).unwrap(),
                format!(r#"{{"timestamp":"1970-01-01T00:{time}Z","level":"INFO""#)
            );
        }
    }
}
