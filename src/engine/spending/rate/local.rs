//! Allowances in this process's memory.

use std::{collections::HashMap, time::Instant};

use parking_lot::Mutex;

use pointsman_context::accounts::{MAX_USERS, Mark, Payer};

use super::{Costs, MINUTE_MS};

/// An allowance that is whole again is the same as none, so those are dropped this often.
const SWEEP_EVERY_MS: f64 = 2000.0;

pub struct Local {
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    whole_at: HashMap<Mark, Costs>,
    swept_at: f64,
}

impl Local {
    pub fn new() -> Self {
        Self { started: Instant::now(), state: Mutex::default() }
    }

    /// How long each allowance must be waited for. Unless both are zero, nothing is spent. `shared.lua` is its twin.
    pub fn spend(&self, payer: Payer, costs: Costs, is_forced: bool) -> Costs {
        let now = self.started.elapsed().as_secs_f64() * 1000.0;
        let mut mark = payer.mark();
        let mut state = self.state.lock();
        if now - state.swept_at > SWEEP_EVERY_MS {
            state.swept_at = now;
            state.whole_at.retain(|_, times| times.iter().any(|time| *time > now));
        }
        if state.whole_at.len() >= MAX_USERS && !state.whole_at.contains_key(&mark) {
            mark = payer.unnamed().mark();
        }
        let whole_at = state.whole_at.entry(mark).or_default();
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
