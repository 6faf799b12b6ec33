//! The ledger's rows on their way to the store. A request only ever adds to this, and never waits.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::HeaderValue;
use parking_lot::{Mutex, MutexGuard};
use prometheus::IntCounter;

use pointsman_base::{
    clock::DAY_MS,
    write_behind::{Capacity, Queue},
};
use pointsman_wire::Usage;

use super::RequestSummary;

/// About 40 MB, and some seconds of the most that a core can serve.
const MAX_WAITING: usize = 100_000;

/// A call to a backend, or a request that made none. It holds no text.
pub struct LedgerRow {
    pub time_ms: i64,
    pub request_id: HeaderValue,
    pub key: Option<Arc<str>>,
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

/// What each key has spent on each day. Days are counted from 1970, in UTC.
#[derive(Default)]
pub struct DailyCosts(HashMap<Arc<str>, BTreeMap<i64, f64>>);

impl DailyCosts {
    pub fn add(&mut self, key: &str, time_ms: i64, cost: f64) {
        let day = time_ms.div_euclid(DAY_MS);
        match self.0.get_mut(key) {
            Some(days) => *days.entry(day).or_default() += cost,
            None => drop(self.0.insert(key.into(), [(day, cost)].into())),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for (key, days) in other.0 {
            for (day, cost) in days {
                self.add(&key, day * DAY_MS, cost);
            }
        }
    }

    pub fn since(&self, key: &str, first_day: i64) -> f64 {
        self.0.get(key).map_or(0.0, |days| days.range(first_day..).map(|(_, cost)| cost).sum())
    }
}

pub struct LedgerQueue {
    is_on: AtomicBool,
    pub rows: Arc<Queue<LedgerRow>>,
    /// Of this process, whether or not the rows reach the store.
    spent: Mutex<DailyCosts>,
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
        if let Some((key, cost)) = row.key.as_ref().zip(row.call.as_ref().and_then(|call| call.cost)) {
            self.spent().add(key, row.time_ms, cost);
        }
        if !self.rows.push(row) {
            self.dropped.inc();
        }
    }

    pub fn spent(&self) -> MutexGuard<'_, DailyCosts> {
        self.spent.lock()
    }
}
