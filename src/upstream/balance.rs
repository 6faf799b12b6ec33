//! The order in which a backend's replicas are tried.

use std::time::Duration;

use moka::sync::Cache;

use pointsman_config::Replica;
use pointsman_wire::Request;

use super::attempt::ReplicaTarget;

/// A conversation leaves its replica once that has this many times the others' load, and this many calls more.
const BUSY_FACTOR: f64 = 2.0;
const BUSY_MARGIN: f64 = 4.0;

/// A first request that comes more often than this is worth caching on every replica, and would crowd a single one.
const MAX_REPEATS: u32 = 8;

/// How often each first request has come of late.
pub struct Openings(Cache<blake3::Hash, u32>);

impl Default for Openings {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(10_000).time_to_live(Duration::from_secs(60)).build())
    }
}

impl Openings {
    /// The conversation that is to keep its replica, if the request tells one apart.
    pub fn conversation_of(&self, request: &Request) -> Option<u64> {
        if request.is_opening() {
            let opening = request.fingerprint();
            let repeats = self.0.get(&opening).unwrap_or(0).saturating_add(1);
            self.0.insert(opening, repeats);
            if repeats > MAX_REPEATS {
                return None;
            }
        }
        request.conversation_id()
    }
}

/// A number for each replica of one backend. The lowest goes first.
///
/// For a conversation this is rendezvous hashing: every gateway gets the same order, and a replica that comes or goes
/// moves only its own share. Without one it is a draw that favours weight and few open calls.
pub fn ranks(targets: &[ReplicaTarget], conversation: Option<u64>) -> Vec<f64> {
    let rank = |target: &ReplicaTarget| {
        let replica = target.replica();
        let weighted = |uniform: f64| -uniform.max(f64::MIN_POSITIVE).ln() / f64::from(replica.weight);
        match conversation {
            Some(_) if is_much_busier(target, targets) => f64::MAX,
            Some(conversation) => weighted(lot(conversation, replica)),
            None => weighted(fastrand::f64()) * (1 + target.health.load()) as f64,
        }
    };
    targets.iter().map(rank).collect()
}

/// Between 0 and 1. It depends on nothing that could differ between two gateways or two releases.
fn lot(conversation: u64, replica: &Replica) -> f64 {
    let mut bytes = [0; 8];
    let mut hasher = blake3::Hasher::new();
    hasher.update(&conversation.to_le_bytes()).update(replica.url[..url::Position::AfterPath].as_bytes());
    if let Some(key) = replica.pooled {
        hasher.update(key.fingerprint.as_bytes());
    }
    hasher.finalize_xof().fill(&mut bytes);
    u64::from_le_bytes(bytes) as f64 / u64::MAX as f64
}

fn is_much_busier(own: &ReplicaTarget, all: &[ReplicaTarget]) -> bool {
    // Another key would not ease the same server.
    let working = |other: &&ReplicaTarget| other.replica().address != own.replica().address && other.health.is_up();
    let (load, weight) = all.iter().filter(working).fold((0.0, 0.0), |(load, weight), other| {
        (load + other.health.load() as f64, weight + f64::from(other.replica().weight))
    });
    let fair_load = load / weight * f64::from(own.replica().weight);
    weight > 0.0 && own.health.load() as f64 > BUSY_FACTOR * fair_load + BUSY_MARGIN
}
