//! Metrics, logs and spans. Nothing here decides what becomes of a request.

mod facts;
mod json_lines;
mod key_costs;
mod line_limit;
mod log_queue;
mod logs;
mod metrics;
mod progress;
mod recent;
mod spans;
mod trace;

pub(crate) use facts::Facts;
pub use facts::Grounded;
pub use key_costs::MAX_KEY_SERIES;
pub use logs::{Verbosity, start_logging};
pub use metrics::Metrics;
pub(crate) use metrics::NONE;
pub use progress::progress;
pub use recent::{Entry, Recent};
pub use spans::{Span, start_tracing};
pub use trace::{REQUEST_ID, Trace};
