//! What a call would have cost at the priced model that was asked for, or else at the baseline backend.
//! Doubt counts against the saving.

use std::{sync::Arc, time::Duration};

use moka::sync::Cache;

use pointsman_config::{AUTO, Backend, Config, Price};
use pointsman_wire::{Request, Usage};

use super::{Account, Purpose};

/// A token is seldom less than three bytes.
const MIN_CACHED_BYTES: usize = 3 * Price::MIN_CACHED_TOKENS as usize;

/// The baseline, and what its prompt cache would have held of one request.
pub struct Baseline {
    /// `None` for a model that only the price list has.
    backend: Option<Arc<str>>,
    price: Price,
    /// The share of the prompt that the conversation's last request had too.
    repeated: f64,
    /// Set only if a cache could matter.
    conversation: Option<u64>,
}

/// The long conversations whose last answer came from another backend than the baseline.
pub struct Strayed(Cache<u64, ()>);

impl Default for Strayed {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(50_000).time_to_live(Duration::from_secs(3600)).build())
    }
}

impl Baseline {
    /// `None` if neither the model that was asked for nor any route's has a price.
    pub fn of(request: &Request, config: &Config) -> Option<Self> {
        let asked = request.model().filter(|name| name != AUTO || config.models.find(AUTO).is_some());
        let usual =
            || config.ledger.baseline.as_ref().and_then(|backend| Some((Some(backend), backend.price.as_ref()?)));
        let (backend, price) = asked.and_then(|name| config.priced_model(&name)).or_else(usual)?;
        let backend = backend.map(|backend| backend.name.clone());
        let mut baseline = Self { backend, price: price.clone(), repeated: 0.0, conversation: None };
        if price.rewards_caching() {
            let (repeated, all) = request.repeated_bytes(request.messages().len());
            baseline.repeated = repeated as f64 / all.max(1) as f64;
            baseline.conversation = (all >= MIN_CACHED_BYTES).then(|| request.conversation_id()).flatten();
        }
        Some(baseline)
    }

    fn is(&self, backend: &Backend) -> bool {
        self.backend.as_ref() == Some(&backend.name)
    }

    /// Notes who answered, and returns whether the conversation's last answer was another backend's.
    pub(crate) fn follow(&self, answering: &Backend, strayed: &Strayed) -> bool {
        match self.conversation {
            Some(conversation) if self.is(answering) => strayed.0.remove(&conversation).is_some(),
            Some(conversation) => {
                strayed.0.insert(conversation, ());
                true
            }
            None => false,
        }
    }

    /// `None` for a call with no price, which must not pass for a saving.
    pub(crate) fn cost_of(&self, account: &Account, has_strayed: bool) -> Option<f64> {
        let cost = account.cost?;
        let is_baseline = self.is(&account.backend);
        Some(match account.purpose {
            // An agent is a tool, which would have run either way.
            Purpose::Agent => cost,
            Purpose::Answer | Purpose::ToolRound if is_baseline && !has_strayed => cost,
            Purpose::Answer | Purpose::ToolRound if is_baseline || matches!(account.outcome, "ok" | "cancelled") => {
                self.cost_for(account.usage)
            }
            // The price of routing: the judge, embeddings, probes, and attempts that failed elsewhere.
            _ => 0.0,
        })
    }

    /// As if all the earlier turns were still in the baseline's cache.
    pub(crate) fn cost_for(&self, usage: Usage) -> f64 {
        let repeated = (usage.prompt as f64 * self.repeated) as u64;
        let cache_read = usage.cache_read.max(if repeated >= Price::MIN_CACHED_TOKENS { repeated } else { 0 });
        let cache_written = usage.cache_written.min(usage.prompt.saturating_sub(cache_read));
        self.price.of(Usage { cache_read, cache_written, ..usage })
    }
}
