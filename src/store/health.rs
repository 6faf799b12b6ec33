//! What has lately kept this process from writing to the store.

use std::{collections::HashMap, fmt::Display, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use pointsman_context::storage::Trouble;

/// A full disk frees itself in a moment, which no scrape would catch.
const FULL_DISK_IS_SHOWN: Duration = Duration::from_secs(300);
const FAILURE_IS_SHOWN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Health {
    /// For each table whose latest write failed, when that was.
    failed_at: Mutex<HashMap<&'static str, Instant>>,
    /// When a write last found the disk full.
    pub full_at: watch::Sender<Option<Instant>>,
}

impl Health {
    pub fn note_write<T>(&self, table: &'static str, outcome: &lancedb::Result<T>) {
        match outcome {
            Ok(_) => self.failed_at.lock().remove(table),
            Err(_) => self.failed_at.lock().insert(table, Instant::now()),
        };
        self.note_if_full(outcome);
    }

    pub fn note_if_full<T>(&self, outcome: &lancedb::Result<T>) {
        if outcome.as_ref().is_err_and(|error| is_disk_full(error)) {
            self.full_at.send_replace(Some(Instant::now()));
        }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        if self.full_at.borrow().is_some_and(|time| time.elapsed() < FULL_DISK_IS_SHOWN) {
            return Some(Trouble::DiskFull);
        }
        let is_failing = self.failed_at.lock().values().any(|time| time.elapsed() < FAILURE_IS_SHOWN);
        is_failing.then_some(Trouble::Unwritable)
    }
}

/// By its words, because Lance keeps nothing else of many errors.
pub fn is_disk_full(error: &dyn Display) -> bool {
    let text = error.to_string().to_lowercase();
    text.contains("no space left on device") || text.contains("quota exceeded (os error")
}
