//! `pointsman_key_cost_total`, with a bound on its series.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use prometheus::{Counter, CounterVec};

/// The most keys that one metric has a series for. The ledger has them all.
pub const MAX_KEY_SERIES: usize = 10_000;
const OTHERS: &str = "(others)";

pub struct KeyCosts {
    family: CounterVec,
    series: Mutex<HashMap<Arc<str>, Counter>>,
}

impl KeyCosts {
    pub fn new(family: CounterVec) -> Self {
        Self { family, series: Mutex::default() }
    }

    pub fn add(&self, key: &Arc<str>, cost: f64) {
        let mut series = self.series.lock();
        if series.len() < MAX_KEY_SERIES {
            series.entry(key.clone()).or_insert_with(|| self.family.with_label_values(&[&**key])).inc_by(cost);
        } else if let Some(counter) = series.get(key) {
            counter.inc_by(cost);
        } else {
            self.family.with_label_values(&[OTHERS]).inc_by(cost);
        }
    }
}
