//! Tokens, by kind.

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    /// All that was read, from a cache or not.
    pub prompt: u64,
    /// All that was written, reasoning included.
    pub completion: u64,
    pub cache_read: u64,
    pub cache_written: u64,
    pub reasoning: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.prompt.saturating_add(self.completion)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    /// A stream's counts are running totals, and a later one may leave out what an earlier one gave.
    pub fn updated(self, later: Self) -> Self {
        self.combined(later, |earlier, later| if later > 0 { later } else { earlier })
    }

    /// Gemini and xAI count thinking only in the total.
    pub fn reaching(self, total: u64) -> Self {
        let unlisted = if self.prompt > 0 { total.saturating_sub(self.total()) } else { 0 };
        Self { completion: self.completion + unlisted, reasoning: self.reasoning.max(unlisted), ..self }
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            prompt: combine(self.prompt, other.prompt),
            completion: combine(self.completion, other.completion),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_written: combine(self.cache_written, other.cache_written),
            reasoning: combine(self.reasoning, other.reasoning),
        }
    }
}
