//! Lets requests that need no encoder have the core first.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

/// How long such a request waits at most, as a rule.
const TURN: Duration = Duration::from_micros(50);
/// After a long time away, a turn lasts that time over this. Otherwise a busy program beside the gateway, such as a
/// local model, would starve the encoder.
const MAX_AWAY_PER_TURN: u32 = 8;

thread_local! {
    /// `None` on a thread that has not stood back.
    static NEXT_TURN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Lowers the priority of this thread.
pub fn stand_back() {
    // On Linux this affects only this thread and those it starts.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
    NEXT_TURN.set(Some(Instant::now()));
}

/// Called between the steps of a job. A low priority alone is not enough: Linux lets a thread that has the core keep it
/// until the next tick, up to 4 ms.
pub fn give_way() {
    let left = Instant::now();
    if NEXT_TURN.get().is_none_or(|turn| left < turn) {
        return;
    }
    std::thread::yield_now();
    let away = left.elapsed();
    NEXT_TURN.set(Some(left + away + TURN.max(away / MAX_AWAY_PER_TURN)));
}
