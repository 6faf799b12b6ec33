//! What open requests are likely to cost. It counts against a budget until their true cost does.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Notify, futures::Notified};

use pointsman_config::{Action, Backend, Model};
use pointsman_context::RequestContext;
use pointsman_wire::{Request, Usage, relay::Meter};

/// What an answer with no limit is taken to need: before anything is known of a key's requests, and afterwards.
const FIRST_OUTPUT_TOKENS: u64 = 32_000;
const LONG_OUTPUT_TOKENS: u64 = 4096;
/// How much of a key's dearest request is still expected, for each one after it.
const FADING: f64 = 0.9;

/// What a request asks of any backend.
#[derive(Clone, Default)]
pub struct Demand {
    /// What a backend with no model of its own is asked for.
    model: String,
    prompt: u64,
    output_limit: Option<u64>,
    choices: u64,
}

impl Demand {
    pub fn of(request: &Request) -> Self {
        Self {
            model: request.model_at(None).into(),
            prompt: request.estimated_tokens() as u64,
            output_limit: request.output_limit(),
            choices: request.choices(),
        }
    }

    pub fn of_embeddings(tokens: usize, model: &str) -> Self {
        Self { model: model.into(), prompt: tokens as u64, output_limit: Some(0), choices: 1 }
    }

    /// On the dearest of the backends.
    pub fn on(&self, backends: &[Arc<Backend>]) -> Likely {
        let cost = |output: u64| {
            let completion = self.output_limit.unwrap_or(output).saturating_mul(self.choices);
            let usage = Usage { prompt: self.prompt, completion, ..Usage::default() };
            backends.iter().filter_map(|backend| Some(backend.price_for(&self.model)?.of(usage))).fold(0.0, f64::max)
        };
        Likely { at_first: cost(FIRST_OUTPUT_TOKENS), later: cost(LONG_OUTPUT_TOKENS) }
    }

    /// For all the calls that the action may make.
    pub fn with(&self, action: &Action) -> Likely {
        let rounds = if let Action::Tools(usage) = action { usage.max_rounds + 1 } else { 1 };
        let asking = |model: &Model| {
            Self { output_limit: model.output_limit(self.output_limit), ..self.clone() }.on(&model.backends)
        };
        action.all_models().flat_map(|model| std::iter::repeat_n(asking(model), rounds)).sum()
    }
}

/// A request's likely cost. It errs on the high side, because what it leaves out can be spent many times over at once.
#[derive(Clone, Copy, Default)]
pub struct Likely {
    at_first: f64,
    later: f64,
}

impl Likely {
    /// On the dearest of the backends.
    pub fn of_relayed(meter: &Meter, model: &str, backends: &[Arc<Backend>]) -> Self {
        let costs = backends.iter().filter_map(|backend| Some(backend.price_for(model)?.likely_for(meter)));
        let cost = costs.fold(0.0, f64::max);
        Self { at_first: cost, later: cost }
    }
}

impl std::iter::Sum for Likely {
    fn sum<T: Iterator<Item = Self>>(all: T) -> Self {
        all.fold(Self::default(), |a, b| Self { at_first: a.at_first + b.at_first, later: a.later + b.later })
    }
}

#[derive(Default)]
struct Open {
    held: f64,
    requests: usize,
    /// The most that one of the key's requests has cost lately. An estimate misses what tools and documents add.
    dearest: f64,
}

impl Open {
    fn amount_for(&self, likely: Likely) -> f64 {
        if self.dearest > 0.0 && likely.later > 0.0 { likely.later.max(self.dearest) } else { likely.at_first }
    }
}

/// By the key's name.
#[derive(Default)]
pub struct Holds {
    open: Mutex<HashMap<Arc<str>, Open>>,
    eased: Notify,
}

/// One request's. It must outlive the request's record, so that the cost is never counted in neither.
pub struct Hold {
    holds: Arc<Holds>,
    key: Arc<str>,
    amount: f64,
    context: Arc<RequestContext>,
}

impl Holds {
    /// `room` is what the key has left to spend. `None` if its open requests already hold all of that.
    pub fn take(
        self: &Arc<Self>,
        key: &Arc<str>,
        room: impl FnOnce() -> f64,
        likely: Likely,
        context: &Arc<RequestContext>,
    ) -> Option<Hold> {
        let mut all = self.open.lock();
        let open = all.entry(key.clone()).or_default();
        // Asked under the lock, because a request that is ending is first counted as spent, and then let go.
        if open.held >= room() {
            return None;
        }
        let amount = open.amount_for(likely);
        open.held += amount;
        open.requests += 1;
        Some(Hold { holds: self.clone(), key: key.clone(), amount, context: context.clone() })
    }

    /// Ends once any request holds less than it did.
    pub fn eased(&self) -> Notified<'_> {
        self.eased.notified()
    }
}

impl Hold {
    /// For when it is known where the request goes.
    pub fn revise(&mut self, likely: Likely) {
        if let Some(open) = self.holds.open.lock().get_mut(&self.key) {
            let amount = open.amount_for(likely);
            open.held += amount - std::mem::replace(&mut self.amount, amount);
        }
        self.holds.eased.notify_waiters();
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let cost = self.context.trace.cost();
        if let Some(open) = self.holds.open.lock().get_mut(&self.key) {
            open.requests -= 1;
            // Adding and taking away leaves noise behind.
            open.held = if open.requests == 0 { 0.0 } else { open.held - self.amount };
            open.dearest = cost.max(open.dearest * FADING);
        }
        self.holds.eased.notify_waiters();
    }
}
