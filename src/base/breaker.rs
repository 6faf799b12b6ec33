//! A circuit breaker: it stops calls to something that keeps failing, and lets a trial through now and then.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// This many failures in a row open the breaker.
    pub failures: u32,
    /// The pause between trials doubles from the first to the longest.
    pub first_pause: Duration,
    pub longest_pause: Duration,
}

#[derive(Debug)]
pub struct Breaker {
    policy: Policy,
    state: BreakerState,
}

#[derive(Debug, Clone, Copy)]
enum BreakerState {
    Closed { failures: u32 },
    Open { next_trial: Instant, pause: Duration },
}

impl Breaker {
    pub const fn new(policy: Policy) -> Self {
        Self { policy, state: BreakerState::Closed { failures: 0 } }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, BreakerState::Open { .. })
    }

    pub fn is_trial_due(&self) -> bool {
        matches!(self.state, BreakerState::Open { next_trial, .. } if next_trial <= Instant::now())
    }

    /// Whether a call may be made. While the breaker is open, one in each pause may.
    pub fn admits(&mut self) -> bool {
        let is_due = self.is_trial_due();
        if let BreakerState::Open { next_trial, pause } = &mut self.state
            && is_due
        {
            *pause = (*pause * 2).min(self.policy.longest_pause);
            *next_trial = Instant::now() + *pause;
        }
        is_due || !self.is_open()
    }

    /// Returns whether this closes the breaker.
    pub fn succeeded(&mut self) -> bool {
        let was_open = self.is_open();
        self.state = BreakerState::Closed { failures: 0 };
        was_open
    }

    /// Returns whether this opens the breaker.
    pub fn failed(&mut self) -> bool {
        match &mut self.state {
            BreakerState::Closed { failures } if *failures + 1 < self.policy.failures => {
                *failures += 1;
                false
            }
            _ => self.open(),
        }
    }

    /// For a failure that leaves no doubt. Returns whether the breaker was closed.
    pub fn open(&mut self) -> bool {
        let was_closed = !self.is_open();
        let pause = self.policy.first_pause;
        if was_closed {
            self.state = BreakerState::Open { next_trial: Instant::now() + pause, pause };
        }
        was_closed
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const POLICY: Policy = Policy { failures: 3, first_pause: SECOND, longest_pause: Duration::from_secs(4) };

    #[tokio::test(start_paused = true)]
    async fn only_failures_in_a_row_open_it() {
        let mut breaker = Breaker::new(POLICY);
        assert!(!breaker.failed() && !breaker.failed() && !breaker.succeeded());
        assert!(!breaker.failed() && !breaker.failed() && breaker.admits());
        assert!(breaker.failed() && !breaker.admits() && !breaker.failed());
    }

    #[tokio::test(start_paused = true)]
    async fn one_trial_passes_in_each_pause_until_one_succeeds() {
        let mut breaker = Breaker::new(POLICY);
        let mut trials = Vec::new();
        breaker.open();
        for second in 1..=15 {
            advance(SECOND).await;
            if breaker.admits() {
                trials.push(second);
                assert!(!breaker.admits() && !breaker.failed());
            }
        }
        assert_eq!(trials, [1, 3, 7, 11, 15]);
        assert!(breaker.succeeded() && breaker.admits() && breaker.admits());
    }
}
