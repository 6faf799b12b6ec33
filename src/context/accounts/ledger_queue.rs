//! The ledger's rows on their way to the store. A request only ever adds to this, and never waits.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::HeaderValue;
use parking_lot::{Mutex, MutexGuard};
use prometheus::IntCounter;

use pointsman_base::write_behind::{Capacity, Queue};
use pointsman_wire::Usage;

use super::{Calendar, RequestSummary, Spent, Whom};

/// About 40 MB, and some seconds of the most that a core can serve.
const MAX_WAITING: usize = 100_000;

/// A call to a backend, or a request that made none. It holds no text.
pub struct LedgerRow {
    pub time_ms: i64,
    pub request_id: HeaderValue,
    pub whom: Whom,
    pub model: Option<Arc<str>>,
    pub route: Option<Arc<str>>,
    pub stage: Option<&'static str>,
    /// Filled in one row of each request: that of the answer, if there is one.
    pub summary: RequestSummary,
    pub call: Option<LedgerCall>,
    /// `None` if there is no baseline, or the call has no price to set against it.
    pub baseline_cost: Option<f64>,
    /// What `choose` saw of the request, so that feedback can teach it.
    pub features: Option<Arc<[u8]>>,
}

pub struct LedgerCall {
    pub backend: Arc<str>,
    pub purpose: &'static str,
    pub outcome: &'static str,
    pub usage: Usage,
    pub units: Option<f64>,
    pub is_estimated: bool,
    pub cost: Option<f64>,
    pub first_byte: Option<Duration>,
    pub took: Duration,
}

pub struct LedgerQueue {
    is_on: AtomicBool,
    pub rows: Arc<Queue<LedgerRow>>,
    /// This process's costs, whether or not the rows reach the store. The budgets add those of the others.
    spent: Mutex<Spent>,
    dropped: IntCounter,
}

impl LedgerQueue {
    pub(crate) fn new(dropped: IntCounter) -> Self {
        Self {
            is_on: AtomicBool::new(false),
            rows: Queue::new(Capacity::Rows(MAX_WAITING)),
            spent: Mutex::default(),
            dropped,
        }
    }

    pub fn switch(&self, is_on: bool) {
        self.is_on.store(is_on, Ordering::Relaxed);
    }

    pub(crate) fn push(&self, row: LedgerRow) {
        if !self.is_on.load(Ordering::Relaxed) {
            return;
        }
        if let Some(cost) = row.whom.key.as_ref().and(row.call.as_ref()).and_then(|call| call.cost) {
            let calendar = Calendar::at(row.time_ms);
            let mut spent = self.spent();
            for payer in row.whom.payers() {
                spent.add(payer, row.time_ms, cost, calendar);
            }
        }
        if !self.rows.push(row) {
            self.dropped.inc();
        }
    }

    pub fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock()
    }
}
