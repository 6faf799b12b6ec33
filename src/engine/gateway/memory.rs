//! Gives memory back to the system after a burst.
//!
//! The allocator keeps a heap for each thread, and tidies one only when its own thread allocates. And the entries of a
//! cache lie scattered among what the burst has freed, so they keep several times their own size in use.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::{runtime::Handle, task::spawn_blocking, time::sleep};

use pointsman_base::{
    background::{Chore, Round},
    error::Fault,
};

use super::Gateway;

const EVERY: Duration = Duration::from_secs(15);
/// The caches are emptied when three minutes have had few requests, and many came before those.
const ROUNDS_OF_REST: usize = 12;
const FEW_REQUESTS: u64 = 100;
const MANY_REQUESTS: u64 = 1000;
/// Long enough for the other threads of a pool to wake and take their turns.
const TURN: Duration = Duration::from_millis(1);

pub struct Trimming {
    gateway: Arc<Gateway>,
    activity: Activity,
}

/// Counts of all the requests so far.
#[derive(Default)]
struct Activity {
    /// At each of the latest rounds.
    counts: VecDeque<u64>,
    at_last_rest: u64,
}

impl Activity {
    fn has_come_to_rest(&mut self, count: u64) -> bool {
        self.counts.push_back(count);
        let Some(earlier) = (self.counts.len() > ROUNDS_OF_REST).then(|| self.counts.pop_front()).flatten() else {
            return false;
        };
        let rests = count - earlier < FEW_REQUESTS && count - self.at_last_rest >= MANY_REQUESTS;
        if rests {
            self.at_last_rest = count;
        }
        rests
    }
}

impl Trimming {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self { gateway, activity: Activity::default() }
    }
}

impl Chore for Trimming {
    async fn work(&mut self) -> Result<(), Fault> {
        let services = &self.gateway.services;
        if self.activity.has_come_to_rest(services.metrics.decisions_so_far()) {
            let snapshot = self.gateway.snapshot();
            let _ = spawn_blocking(move || snapshot.router.reader().map(|reader| reader.empty_caches())).await;
            services.store.upkeep.empty_caches().await;
        }
        // From outside the pool, because a worker would keep what it spawns for itself.
        let workers = Handle::current().metrics().num_workers();
        let spawn_each = move || Vec::from_iter((0..workers).map(|_| tokio::spawn(async { trim_own_heap() })));
        join_all(spawn_blocking(spawn_each).await.unwrap_or_default()).await;
        services.store.upkeep.on_each_thread(trim_own_heap).await;
        let _ = spawn_blocking(|| mimalloc::collect(true)).await;
        Ok(())
    }

    async fn rest(&mut self, _: Round) {
        sleep(EVERY).await;
    }
}

fn trim_own_heap() {
    mimalloc::collect(false);
    std::thread::sleep(TURN);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rest_comes_once_after_a_burst_and_never_under_steady_traffic() {
        let rests_at = |requests_in_round: fn(usize) -> u64| {
            let mut activity = Activity::default();
            let mut count = 0;
            let rests = |round: &usize| {
                count += requests_in_round(*round);
                activity.has_come_to_rest(count)
            };
            Vec::from_iter((0..100).filter(rests))
        };
        assert_eq!(rests_at(|round| if round == 20 { 5000 } else { 1 }), [20 + ROUNDS_OF_REST]);
        assert!(rests_at(|_| 30).is_empty());
    }
}
