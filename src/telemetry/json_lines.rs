//! Log events as JSON lines. Every request writes one, so this goes straight to bytes, as the library's does not.

use std::{fmt::Debug, io::Write, time::SystemTime};

use serde::Serialize;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{Layer, layer::Context};

pub struct JsonLines<F>(pub F);

impl<S: Subscriber, F: Fn(Vec<u8>) + 'static> Layer<S> for JsonLines<F> {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = Line(Vec::with_capacity(512));
        let (time, level) = (humantime::format_rfc3339_micros(SystemTime::now()), event.metadata().level().as_str());
        let _ = write!(line.0, "{{\"timestamp\":\"{time}\",\"level\":\"{level}\"");
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        self.0(line.0);
    }
}

struct Line(Vec<u8>);

impl Line {
    /// Fields are named in the source, so their names need no escaping.
    fn add(&mut self, field: &Field, value: impl Serialize) {
        for part in [",\"", field.name(), "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
        let _ = serde_json::to_writer(&mut self.0, &value);
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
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
