//! Tokens, by kind.

use crate::Json;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    /// All that was read, from a cache or not.
    pub prompt: u64,
    /// All that was written, reasoning included.
    pub completion: u64,
    pub cache_read: u64,
    pub cache_written: u64,
    /// The shares of `cache_written` that are kept for longer than usual, at a higher price.
    pub cache_written_1h: u64,
    pub cache_written_12h: u64,
    pub reasoning: u64,
    /// The shares of `prompt` and of `completion` that are sound.
    pub audio_prompt: u64,
    pub audio_completion: u64,
    /// Set if the model was run several times for one call. Each run's own prompt says which tier of prices it has.
    pub longest_prompt: u64,
}

impl Usage {
    /// From OpenAI's details of the input and of the output, which are the same in Chat Completions and Responses.
    pub(crate) fn detailed(input: &Json, output: &Json) -> Self {
        let [read, written, tiers, audio] =
            input.at(["cached_tokens", "cache_write_tokens", "cache_write_tokens_details", "audio_tokens"]);
        let in_tiers = tiers.entries().fold(0, |sum: u64, (_, tokens)| sum.saturating_add(tokens.count()));
        let [cache_written_1h, cache_written_12h] = tiers.at(["ttl_1h_tokens", "ttl_12h_tokens"]).map(|it| it.count());
        let [reasoning, audio_completion] = output.at(["reasoning_tokens", "audio_tokens"]).map(|it| it.count());
        Self {
            cache_read: read.count(),
            cache_written: written.count().max(in_tiers),
            cache_written_1h,
            cache_written_12h,
            reasoning,
            audio_prompt: audio.count(),
            audio_completion,
            ..Self::default()
        }
    }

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
            cache_written_1h: combine(self.cache_written_1h, other.cache_written_1h),
            cache_written_12h: combine(self.cache_written_12h, other.cache_written_12h),
            reasoning: combine(self.reasoning, other.reasoning),
            audio_prompt: combine(self.audio_prompt, other.audio_prompt),
            audio_completion: combine(self.audio_completion, other.audio_completion),
            longest_prompt: self.longest_prompt.max(other.longest_prompt),
        }
    }
}
