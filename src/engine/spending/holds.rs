//! What open requests are likely to cost. It counts against a budget until their true cost does.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, futures::Notified};

use pointsman_config::{Action, Backend, Budget, Model};
use pointsman_context::{
    RequestContext,
    accounts::{Mark, Payer},
};
use pointsman_wire::{Request, Usage, relay::Meter};

use super::swept::Swept;

/// What an answer with no limit is taken to need: before anything is known of a payer's requests, and afterwards.
const FIRST_OUTPUT_TOKENS: u64 = 32_000;
const LONG_OUTPUT_TOKENS: u64 = 4096;
/// How much of a payer's dearest request is still expected, for each one after it.
const FADING: f64 = 0.9;
/// With this many payers known, the users and keys that have no open request are forgotten.
const MAX_REMEMBERED: usize = 4096;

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
    /// The most that one of the payer's requests has cost lately. An estimate misses what tools and documents add.
    dearest: f64,
    is_team: bool,
}

impl Open {
    fn amount_for(&self, likely: Likely) -> f64 {
        if self.dearest > 0.0 && likely.later > 0.0 { likely.later.max(self.dearest) } else { likely.at_first }
    }
}

pub struct Holds {
    open: Mutex<Swept<Open>>,
    eased: Notify,
}

/// One request's. It must outlive the request's record, so that the cost is never counted in neither.
pub struct Hold {
    holds: Arc<Holds>,
    amounts: Vec<(Mark, f64)>,
    context: Arc<RequestContext>,
}

impl Holds {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { open: Mutex::new(Swept::new(MAX_REMEMBERED)), eased: Notify::new() })
    }

    /// Holds against all the budgets, or none. The error is the position of one whose `room` is all held already.
    pub fn take(
        self: &Arc<Self>,
        budgets: &[(Payer, Budget)],
        room: impl Fn(Payer, Budget) -> f64,
        likely: Likely,
        context: &Arc<RequestContext>,
    ) -> Result<Hold, usize> {
        let mut amounts: Vec<(Mark, f64)> = budgets.iter().map(|(payer, _)| (payer.mark(), 0.0)).collect();
        let mut all = self.open.lock();
        for (position, ((payer, budget), (mark, _))) in budgets.iter().zip(&amounts).enumerate() {
            // Asked under the lock, because a request that is ending is first counted as spent, and then let go.
            if all.entries.get(mark).map_or(0.0, |open| open.held) >= room(*payer, *budget) {
                return Err(position);
            }
        }
        all.sweep_if_grown(|open| open.requests > 0 || open.is_team);
        for ((payer, _), (mark, amount)) in budgets.iter().zip(&mut amounts) {
            let open = all.entries.entry(*mark).or_default();
            *amount = open.amount_for(likely);
            open.held += *amount;
            open.requests += 1;
            open.is_team = matches!(payer, Payer::Team(_));
        }
        Ok(Hold { holds: self.clone(), amounts, context: context.clone() })
    }

    /// Ends once any request holds less than it did.
    pub fn eased(&self) -> Notified<'_> {
        self.eased.notified()
    }
}

impl Hold {
    /// For when it is known where the request goes.
    pub fn revise(&mut self, likely: Likely) {
        self.ease(|open, held| {
            let amount = open.amount_for(likely);
            open.held += amount - std::mem::replace(held, amount);
        });
    }

    fn ease(&mut self, change: impl Fn(&mut Open, &mut f64)) {
        let mut all = self.holds.open.lock();
        for (mark, held) in &mut self.amounts {
            if let Some(open) = all.entries.get_mut(mark) {
                change(open, held);
            }
        }
        drop(all);
        self.holds.eased.notify_waiters();
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let cost = self.context.trace.cost();
        self.ease(|open, held| {
            open.requests -= 1;
            // Adding and taking away leaves noise behind.
            open.held = if open.requests == 0 { 0.0 } else { open.held - *held };
            open.dearest = cost.max(open.dearest * FADING);
        });
    }
}
