//! One account for each call to a backend or a tool, and what it is set against: a key, a route and a baseline.

mod account;
mod attribution;
mod baseline;
mod ledger_queue;
mod summary;

pub use account::{Account, Purpose, ToolAccount, milliseconds};
pub use attribution::CostAttribution;
pub use baseline::Baseline;
pub(crate) use baseline::Strayed;
pub use ledger_queue::{DailyCosts, LedgerCall, LedgerQueue, LedgerRow};
pub use summary::{RequestSummary, Served, Trial};
