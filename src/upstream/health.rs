//! What is known of each replica. It outlives reloads.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use pointsman_base::breaker::{Breaker, Policy};
use pointsman_config::Replica;
use pointsman_wire::Concessions;

use super::outcome::HealthSignal;

const POLICY: Policy =
    Policy { failures: 3, first_pause: Duration::from_secs(1), longest_pause: Duration::from_secs(16) };
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// A provider may change what a model takes, so the full request is tried again after this long.
const CONCESSIONS_LAST: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Availability {
    Up,
    /// Tried only when all others have failed.
    Down,
    /// It asked for a pause, so it is tried only when there is no other.
    Limited,
}

/// How the latest call ended that said anything of the replica.
#[derive(Clone, serde::Serialize)]
pub struct LastCall {
    pub outcome: &'static str,
    pub cause: Option<String>,
}

struct Observations {
    breaker: Breaker,
    /// Failures in a row that one client could have caused. Enough of them call for a probe.
    suspicions: u32,
    limited_until: Option<Instant>,
    last_call: Option<LastCall>,
    /// For one model, until a time.
    concessions: Option<(String, Concessions, Instant)>,
}

pub struct Health {
    pub in_flight: AtomicUsize,
    observed: Mutex<Observations>,
}

impl Default for Health {
    fn default() -> Self {
        let observed = Observations {
            breaker: Breaker::new(POLICY),
            suspicions: 0,
            limited_until: None,
            last_call: None,
            concessions: None,
        };
        Self { in_flight: AtomicUsize::new(0), observed: Mutex::new(observed) }
    }
}

impl Health {
    pub fn availability(&self) -> Availability {
        let observed = self.observed.lock();
        match observed.limited_until {
            Some(until) if Instant::now() < until => Availability::Limited,
            _ if observed.breaker.is_open() => Availability::Down,
            _ => Availability::Up,
        }
    }

    pub fn last_call(&self) -> Option<LastCall> {
        self.observed.lock().last_call.clone()
    }

    pub(super) fn called(&self, call: LastCall) {
        self.observed.lock().last_call = Some(call);
    }

    pub fn is_up(&self) -> bool {
        self.availability() == Availability::Up
    }

    pub fn load(&self) -> usize {
        self.in_flight.load(Ordering::Relaxed)
    }

    /// Returns whether this takes the replica down (`false`) or brings it back (`true`).
    pub(super) fn note(&self, sign: HealthSignal, is_certain: bool) -> Option<bool> {
        let mut observed = self.observed.lock();
        match sign {
            HealthSignal::None => None,
            HealthSignal::Working => {
                observed.suspicions = 0;
                observed.breaker.succeeded().then_some(true)
            }
            _ if is_certain => observed.breaker.open().then_some(false),
            HealthSignal::Outage => observed.breaker.failed().then_some(false),
            HealthSignal::Suspect => {
                observed.suspicions = observed.suspicions.saturating_add(1);
                None
            }
        }
    }

    pub(super) fn limit(&self, pause: Duration) {
        self.observed.lock().limited_until = Some(Instant::now() + pause.min(MAX_RETRY_AFTER));
    }

    /// True for one caller each time that a probe is due.
    pub(super) fn claim_probe(&self, may_spend: impl FnOnce() -> bool) -> bool {
        let mut observed = self.observed.lock();
        let is_suspect = !observed.breaker.is_open() && observed.suspicions >= POLICY.failures;
        let is_claimed = (is_suspect || observed.breaker.is_trial_due()) && may_spend() && observed.breaker.admits();
        if is_claimed {
            observed.suspicions = 0;
        }
        is_claimed
    }

    pub(super) fn concessions(&self, model: &str) -> Concessions {
        match &self.observed.lock().concessions {
            Some((known, concessions, until)) if known == model && Instant::now() < *until => *concessions,
            _ => Concessions::default(),
        }
    }

    pub(super) fn concede(&self, model: &str, concessions: Concessions) {
        self.observed.lock().concessions = Some((model.into(), concessions, Instant::now() + CONCESSIONS_LAST));
    }
}

#[derive(Default)]
pub struct Registry(RwLock<BTreeMap<u64, Arc<Health>>>);

impl Registry {
    pub fn of(&self, replica: &Replica) -> Arc<Health> {
        let known = self.0.read().get(&replica.id).cloned();
        known.unwrap_or_else(|| self.0.write().entry(replica.id).or_default().clone())
    }

    pub fn keep_only(&self, replicas: &HashSet<u64>) {
        self.0.write().retain(|id, _| replicas.contains(id));
    }
}
