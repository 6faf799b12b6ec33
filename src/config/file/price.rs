//! What a backend charges.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::Usage;

/// The price of a million tokens.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Price {
    #[schemars(range(min = 0))]
    pub input: f64,
    #[schemars(range(min = 0))]
    pub output: f64,
    /// For input that is read from the provider's cache. Default: `input`.
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    /// For input that is written to it. Default: `input`.
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    pub above: Option<LongPromptPrice>,
}

/// Replaces the other prices for the whole of a call whose prompt has more than `tokens`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["tokens", "input", "output"]))]
pub struct LongPromptPrice {
    pub tokens: u64,
    #[schemars(range(min = 0))]
    pub input: f64,
    #[schemars(range(min = 0))]
    pub output: f64,
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
}

impl Price {
    /// Providers cache no shorter prefix.
    pub const MIN_CACHED_TOKENS: u64 = 1024;
    /// What an answer is taken to be before it is written.
    pub const USUAL_OUTPUT_TOKENS: u64 = 300;

    pub fn of(self, usage: Usage) -> f64 {
        let (input, output, cached_input, cache_write) = match self.above.filter(|long| usage.prompt > long.tokens) {
            Some(long) => (long.input, long.output, long.cached_input, long.cache_write),
            None => (self.input, self.output, self.cached_input, self.cache_write),
        };
        let uncached = usage.prompt.saturating_sub(usage.cache_read).saturating_sub(usage.cache_written);
        let priced = [
            (uncached, input),
            (usage.cache_read, cached_input.unwrap_or(input)),
            (usage.cache_written, cache_write.unwrap_or(input)),
            (usage.completion, output),
        ];
        priced.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }

    /// For an uncached prompt of this many tokens, and an answer of the usual length.
    pub fn expected(self, prompt: u64) -> f64 {
        self.of(Usage { prompt, completion: Self::USUAL_OUTPUT_TOKENS, ..Usage::default() })
    }

    /// What says that one backend is dearer than another.
    pub fn of_usual_call(self) -> f64 {
        self.expected(3 * Self::USUAL_OUTPUT_TOKENS)
    }

    pub fn rewards_caching(self) -> bool {
        self.cached_input.is_some_and(|cached| cached < self.input)
    }
}
