//! Metrics, logs, and one record for each request.

mod account;
mod baseline;
mod bill;
mod encodings;
mod ending;
mod facts;
mod hops;
mod json_lines;
mod ledger_queue;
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
pub use baseline::Baseline;
pub use bill::Bill;
pub use encodings::Encodings;
pub use ending::{Ending, Served, Trial};
pub use facts::Grounded;
pub use hops::Hops;
pub use ledger_queue::{DailyCosts, LedgerCall, LedgerQueue, LedgerRow};
pub use logs::{Verbosity, start_logging};
pub use metrics::Metrics;
pub use progress::progress;
pub use recent::{Entry, Recent};
pub use record::{Record, Routed};
pub use spans::{Span, start_tracing};
pub use trace::{REQUEST_ID, Trace};
