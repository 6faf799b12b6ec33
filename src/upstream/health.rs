//! What is known of each replica. It outlives reloads.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, RwLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::attempt::Outcome;
use crate::config::Replica;

/// This many failures in a row put a replica in doubt.
const MAX_FAILURES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(16);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Up,
    /// Tried only when all others have failed.
    Down,
    /// It asked for a pause, so it is tried only when there is no other.
    Limited,
}

#[derive(Default)]
struct State {
    failures: u32,
    is_down: bool,
    limited_until: Option<Instant>,
    probe_at: Option<Instant>,
    pause: Duration,
}

#[derive(Default)]
pub struct Health {
    pub in_flight: AtomicUsize,
    state: Mutex<State>,
}

impl Health {
    pub fn standing(&self) -> Standing {
        let state = self.state();
        match state.limited_until {
            Some(until) if Instant::now() < until => Standing::Limited,
            _ if state.is_down => Standing::Down,
            _ => Standing::Up,
        }
    }

    pub fn load(&self) -> usize {
        self.in_flight.load(Ordering::Relaxed)
    }

    /// Returns whether this takes the replica down (`false`) or brings it back (`true`).
    pub(super) fn note(&self, outcome: Outcome, is_probe: bool) -> Option<bool> {
        let mut state = self.state();
        let was_down = state.is_down;
        match outcome {
            Outcome::Cancelled => {}
            Outcome::Ok | Outcome::Rejected | Outcome::RateLimited => {
                *state = State { limited_until: state.limited_until, ..State::default() }
            }
            _ => {
                state.failures = state.failures.saturating_add(1);
                // One client's requests can cause any other failure, so those count only if the gateway's own fails too.
                let is_outage =
                    is_probe || matches!(outcome, Outcome::Unreachable | Outcome::Unauthorized | Outcome::Unavailable);
                state.is_down |= is_outage && state.failures >= MAX_FAILURES;
                if is_probe || state.failures == MAX_FAILURES {
                    state.pause =
                        if state.is_down { (state.pause * 2).clamp(FIRST_PAUSE, MAX_PAUSE) } else { Duration::ZERO };
                    state.probe_at = Some(Instant::now() + state.pause);
                }
            }
        }
        (state.is_down != was_down).then_some(was_down)
    }

    pub(super) fn limit(&self, pause: Duration) {
        self.state().limited_until = Some(Instant::now() + pause.min(MAX_RETRY_AFTER));
    }

    /// True for one caller each time that a probe is due.
    pub(super) fn claim_probe(&self, may_spend: impl FnOnce() -> bool) -> bool {
        self.state().probe_at.take_if(|due| *due <= Instant::now() && may_spend()).is_some()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Registry(RwLock<BTreeMap<u64, Arc<Health>>>);

impl Registry {
    pub fn of(&self, replica: &Replica) -> Arc<Health> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&replica.id).cloned();
        known.unwrap_or_else(|| {
            self.0.write().unwrap_or_else(PoisonError::into_inner).entry(replica.id).or_default().clone()
        })
    }

    pub fn keep_only(&self, replicas: &HashSet<u64>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).retain(|id, _| replicas.contains(id));
    }
}
