//! A map of payers that drops the entries which no longer matter, so that its size follows the traffic of the moment.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use pointsman_context::accounts::Mark;

pub struct Swept<T> {
    pub entries: HashMap<Mark, T, RandomState>,
    least: usize,
    sweep_at: usize,
}

impl<T> Swept<T> {
    /// Fewer than `least` entries are never swept.
    pub fn new(least: usize) -> Self {
        Self { entries: HashMap::default(), least, sweep_at: least }
    }

    /// It sweeps each time the map has doubled, which takes constant time for an entry.
    pub fn sweep_if_grown(&mut self, matters: impl Fn(&T) -> bool) {
        if self.entries.len() >= self.sweep_at {
            self.sweep(matters);
        }
    }

    pub fn sweep(&mut self, matters: impl Fn(&T) -> bool) {
        self.entries.retain(|_, entry| matters(entry));
        self.sweep_at = self.least.max(2 * self.entries.len());
        self.entries.shrink_to(self.sweep_at);
    }
}
