//! The turns that went to a route with `record: false`. A later turn on another route repeats their text.

use moka::sync::Cache;

use pointsman_config::Config;
use pointsman_wire::Request;

use super::Clearance;

const REMEMBERED_TURNS: u64 = 100_000;

/// It outlives reloads.
pub struct Withheld(Cache<u64, ()>);

impl Default for Withheld {
    fn default() -> Self {
        Self(
            Cache::builder()
                .max_capacity(REMEMBERED_TURNS)
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .build(),
        )
    }
}

impl Withheld {
    /// For a request that has been decided.
    pub fn follow(&self, request: &Request, config: &Config, clearance: &Clearance) {
        if config.routes.iter().all(|route| route.is_recorded) {
            return;
        }
        if !clearance.may_record() {
            if let Some(turn) = request.turn_ids().last() {
                self.0.insert(turn, ());
            }
        } else if request.turn_ids().any(|turn| self.0.get(&turn).is_some()) {
            clearance.withhold();
        }
    }
}
