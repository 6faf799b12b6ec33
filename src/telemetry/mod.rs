//! Metrics, logs, and one record for each request.

mod account;
mod json_lines;
mod line_limit;
mod log_queue;
mod logs;
mod metrics;
mod progress;
mod recent;
mod record;
mod spans;
mod trace;

pub use account::{Account, Purpose, ToolAccount, milliseconds};
pub use logs::{Verbosity, start_logging};
pub use metrics::Metrics;
pub use progress::progress;
pub use recent::{Entry, Recent};
pub use record::{Record, Routed};
pub use spans::{Span, start_tracing};
pub use trace::{Grounded, REQUEST_ID, Trace};
