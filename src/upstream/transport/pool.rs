//! The open connections to one replica that are not in use.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::socket::Connection;

const SWEEP: Duration = Duration::from_secs(4);

pub struct Pool {
    idle_time: Duration,
    /// Each with the time at which it was put back, oldest first.
    idle: Mutex<Vec<(Instant, Box<Connection>)>>,
}

impl Pool {
    pub fn new(idle_time: Duration) -> Arc<Self> {
        let pool = Arc::new(Self { idle_time, idle: Mutex::default() });
        let swept = Arc::downgrade(&pool);
        tokio::spawn(async move {
            while swept.upgrade().map(|pool| pool.close_older_than(idle_time)).is_some() {
                tokio::time::sleep(SWEEP).await;
            }
        });
        pool
    }

    /// The latest first, so that the ones left from a burst grow stale.
    pub fn take(&self) -> Option<Box<Connection>> {
        let latest = std::iter::from_fn(|| self.idle.lock().pop_if(|(since, _)| since.elapsed() < self.idle_time));
        latest.filter_map(|(_, mut connection)| connection.is_quiet().then_some(connection)).next()
    }

    pub fn put(&self, connection: Box<Connection>) {
        if connection.unread.is_empty() {
            self.idle.lock().push((Instant::now(), connection));
        }
    }

    pub fn clear(&self) {
        self.close_older_than(Duration::ZERO);
    }

    fn close_older_than(&self, age: Duration) {
        let stale: Vec<_> = self.idle.lock().extract_if(.., |(since, _)| since.elapsed() >= age).collect();
        // Closed once the lock is free.
        drop(stale);
    }
}
