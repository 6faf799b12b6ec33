//! A route's `choose`, as it is resolved.

use std::sync::Arc;

use super::{Action, Backend, Outcome};

pub struct Choose {
    pub candidates: Candidates,
    /// The route's action with each of the candidates.
    pub actions: Vec<Action>,
    pub outcomes: Vec<Outcome>,
    pub quality: f32,
}

/// Backends to choose among, the cheapest first.
#[derive(Clone)]
pub struct Candidates {
    pub backends: Vec<Arc<Backend>>,
    /// Of a usual call. If any backend has no price, only the order in which they were listed.
    pub costs: Vec<f64>,
}

impl Candidates {
    pub fn new(listed: Vec<Arc<Backend>>) -> Self {
        let prices: Option<Vec<f64>> =
            listed.iter().map(|backend| Some(backend.price.as_ref()?.of_usual_call())).collect();
        let costs = prices.unwrap_or_else(|| (0..listed.len()).map(|position| position as f64).collect());
        let mut sorted: Vec<_> = costs.into_iter().zip(listed).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (costs, backends) = sorted.into_iter().unzip();
        Self { backends, costs }
    }

    pub fn are_priced(&self) -> bool {
        self.backends.iter().all(|backend| backend.price.is_some())
    }

    pub fn position_of(&self, name: &str) -> Option<usize> {
        self.backends.iter().position(|backend| &*backend.name == name)
    }

    /// `None` unless it has a score for each.
    pub fn scores_in(&self, outcome: &Outcome) -> Option<Vec<f32>> {
        self.backends.iter().map(|backend| outcome.score_of(&backend.name)).collect()
    }
}

impl Choose {
    pub const DEFAULT_QUALITY: f32 = 0.95;
    /// With fewer prompts that every candidate has a score on, they only adjust the built-in estimate.
    pub const MIN_OUTCOMES: usize = 20;
    /// The latest this many are fitted. The fit's memory grows with their square.
    pub const MAX_OUTCOMES: usize = 5000;
}
