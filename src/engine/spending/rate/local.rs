//! Allowances in this process's memory.

use std::time::Instant;

use parking_lot::Mutex;

use pointsman_context::accounts::{MAX_USERS, Payer};

use super::{Costs, MINUTE_MS};
use crate::spending::swept::Swept;

const LEAST_SWEPT: usize = 1024;
/// A map that is full no longer grows, so it is swept by the clock.
const SWEEP_FULL_EVERY_MS: f64 = 1000.0;

pub struct Local {
    started: Instant,
    state: Mutex<State>,
}

struct State {
    whole_at: Swept<Costs>,
    swept_full_at: f64,
}

impl Local {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            state: Mutex::new(State { whole_at: Swept::new(LEAST_SWEPT), swept_full_at: 0.0 }),
        }
    }

    /// How long each allowance must be waited for. Unless both are zero, nothing is spent. `shared.lua` is its twin.
    pub fn spend(&self, payer: Payer, costs: Costs, is_forced: bool) -> Costs {
        let now = self.started.elapsed().as_secs_f64() * 1000.0;
        let mut mark = payer.mark();
        let mut state = self.state.lock();
        // An allowance that is whole again is the same as none.
        let is_owed = |times: &Costs| times.iter().any(|time| *time > now);
        state.whole_at.sweep_if_grown(is_owed);
        if state.whole_at.entries.len() >= MAX_USERS && now - state.swept_full_at > SWEEP_FULL_EVERY_MS {
            state.swept_full_at = now;
            state.whole_at.sweep(is_owed);
        }
        let known = &mut state.whole_at.entries;
        if known.len() >= MAX_USERS && !known.contains_key(&mark) {
            mark = payer.unnamed().mark();
        }
        let whole_at = known.entry(mark).or_default();
        let owed = whole_at.map(|time| (time - now).max(0.0));
        // A request that is larger than the whole allowance passes once all of that is there.
        let wait = |kind: usize| {
            if is_forced || costs[kind] == 0.0 {
                0.0
            } else {
                (owed[kind] + costs[kind].min(MINUTE_MS) - MINUTE_MS).floor().max(0.0)
            }
        };
        let waits = [wait(0), wait(1)];
        if waits == [0.0, 0.0] {
            *whole_at = [0, 1].map(|kind| now + owed[kind] + costs[kind]);
        }
        waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invented_users_past_the_limit_share_one_allowance() {
        let local = Local::new();
        let is_admitted = |number: &usize| {
            let name = number.to_string();
            local.spend(Payer::User { team: "a", name: Some(&name) }, [10.0 * MINUTE_MS, 0.0], false) == [0.0, 0.0]
        };
        assert_eq!((0..MAX_USERS + 100).filter(is_admitted).count(), MAX_USERS + 1);
        assert_eq!(local.state.lock().whole_at.entries.len(), MAX_USERS + 1);
    }
}
