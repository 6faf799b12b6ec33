//! What the gateway has room for: connections, requests and bytes. Past a limit it refuses at once, and never queues.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Counter(Arc<AtomicUsize>);

/// A part of a counter, which is given back when it is dropped.
pub struct Lease {
    used: Arc<AtomicUsize>,
    amount: usize,
}

impl Counter {
    pub fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn take(&self, amount: usize, limit: usize) -> Option<Lease> {
        let mut share = Lease { used: self.0.clone(), amount: 0 };
        share.grow_to(amount, limit).then_some(share)
    }
}

impl Lease {
    pub fn grow_to(&mut self, amount: usize, limit: usize) -> bool {
        let more = amount.saturating_sub(self.amount);
        let has_room = more == 0
            || self
                .used
                .fetch_update(Relaxed, Relaxed, |used| used.checked_add(more).filter(|used| *used <= limit))
                .is_ok();
        self.amount += if has_room { more } else { 0 };
        has_room
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.used.fetch_sub(self.amount, Relaxed);
    }
}

#[derive(Default)]
pub struct ClientConnection {
    /// Requests that have arrived whole and are being answered.
    pub answering: Counter,
    pub has_asked: AtomicBool,
    pub evicted: Notify,
}

/// The open connections, oldest first.
#[derive(Default)]
pub struct ClientConnections {
    open: Mutex<BTreeMap<u64, Arc<ClientConnection>>>,
    accepted: AtomicU64,
}

impl ClientConnections {
    /// At the limit, the oldest connection that is idle or still sending makes room, so that slow clients cannot
    /// lock others out. `None` if every connection is being answered.
    pub fn admit(&self, limit: usize) -> Option<(u64, Arc<ClientConnection>)> {
        let mut open = self.open.lock();
        if open.len() >= limit {
            let oldest = *open.iter().find(|(_, connection)| connection.answering.used() == 0)?.0;
            open.remove(&oldest)?.evicted.notify_one();
        }
        let id = self.accepted.fetch_add(1, Relaxed);
        Some((id, open.entry(id).or_default().clone()))
    }

    pub fn closed(&self, id: u64) {
        self.open.lock().remove(&id);
    }
}
