//! Metrics, logs, and one record for each request.

mod json_lines;
mod log_queue;
mod logs;
mod metrics;
mod progress;
mod recent;
mod record;
mod spans;

pub use logs::{Verbosity, start_logging};
pub use metrics::Metrics;
pub use progress::progress;
pub use recent::Recent;
pub use record::{Grounded, REQUEST_ID, Record, Routed, Trace};
pub use spans::{Span, start_tracing};
