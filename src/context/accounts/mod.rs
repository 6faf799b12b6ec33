//! One account for each call to a backend or a tool, and what it is set against: its payers, a route and a baseline.

mod account;
mod attribution;
mod baseline;
mod calendar;
mod ledger_queue;
mod payers;
mod spent;
mod summary;

pub use account::{Account, Purpose, ToolAccount, milliseconds};
pub use attribution::CostAttribution;
pub use baseline::Baseline;
pub(crate) use baseline::Strayed;
pub use calendar::Calendar;
pub use ledger_queue::{LedgerCall, LedgerQueue, LedgerRow};
pub use payers::{Mark, Payer, Whom};
pub use spent::{MAX_USERS, Spent};
pub use summary::{RequestSummary, Served, Trial};
