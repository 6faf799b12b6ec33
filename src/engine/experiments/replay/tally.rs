//! What a replay found.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use pointsman_config::Config;
use pointsman_context::storage::Recording;
use pointsman_wire::abridged;

use crate::{gateway::FailedTest, spending::without_noise};

const MAX_SAMPLE_BYTES: usize = 300;

pub(super) struct Placement {
    pub route: String,
    pub backend: Option<String>,
    pub cost: Option<f64>,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Replay {
    pub requests: usize,
    /// To another route, or to another backend.
    pub changed: usize,
    /// These are neither changed nor unchanged, and are left out of the costs.
    pub needs_judge: usize,
    /// The largest first.
    pub moves: Vec<Move>,
    pub cost: Costs,
    pub tests: usize,
    pub tests_needing_judge: usize,
    pub broken_tests: Vec<FailedTest>,
    pub warnings: Vec<String>,
}

/// The same tokens, at the price of each backend.
#[derive(Default, Serialize)]
pub struct Costs {
    pub before: f64,
    pub after: f64,
    pub change: f64,
    /// Requests that are left out, because a backend of theirs has no price.
    pub unpriced: usize,
}

/// `from` and `to` are one route if only the backend changes.
#[derive(Default, Serialize)]
pub struct Move {
    pub from: String,
    pub to: String,
    pub count: usize,
    pub cost_change: f64,
    pub backends: Vec<BackendMove>,
    pub samples: Vec<Sample>,
}

#[derive(Serialize)]
pub struct BackendMove {
    pub from: Option<String>,
    pub to: Option<String>,
    pub count: usize,
}

#[derive(Serialize)]
pub struct Sample {
    pub request_id: String,
    pub text: String,
    /// For the new decision.
    pub reason: String,
}

pub(super) struct Tally {
    replay: Replay,
    moves: BTreeMap<(String, String), Move>,
    samples: usize,
}

impl Tally {
    pub fn new(samples: usize) -> Self {
        Self { replay: Replay::default(), moves: BTreeMap::new(), samples }
    }

    pub fn add(&mut self, row: &Recording, placements: Option<(Placement, Placement)>) {
        let Self { replay, moves, samples } = self;
        replay.requests += 1;
        let Some((before, after)) = placements else { return replay.needs_judge += 1 };
        let costs = before.cost.zip(after.cost);
        let (cost_before, cost_after) = costs.unwrap_or_default();
        replay.cost.before += cost_before;
        replay.cost.after += cost_after;
        replay.cost.unpriced += usize::from(costs.is_none());
        if before.route == after.route && before.backend == after.backend {
            return;
        }
        replay.changed += 1;
        let own = moves.entry((before.route, after.route)).or_default();
        own.count += 1;
        own.cost_change += cost_after - cost_before;
        match own.backends.iter_mut().find(|it| it.from == before.backend && it.to == after.backend) {
            Some(known) => known.count += 1,
            None => own.backends.push(BackendMove { from: before.backend, to: after.backend, count: 1 }),
        }
        let text = abridged(&row.text, MAX_SAMPLE_BYTES);
        if own.samples.len() < *samples && own.samples.iter().all(|sample| sample.text != text) {
            own.samples.push(Sample { request_id: row.request_id.clone(), text: text.into(), reason: after.reason });
        }
    }

    pub fn finish(self, config: &Config, failed_tests: Vec<FailedTest>) -> Replay {
        let moves = self.moves.into_iter().map(|((from, to), mut own)| {
            own.backends.sort_by_key(|it| Reverse(it.count));
            Move { from, to, cost_change: without_noise(own.cost_change), ..own }
        });
        let mut moves = moves.collect::<Vec<_>>();
        let Costs { before, after, unpriced, .. } = self.replay.cost;
        moves.sort_by_key(|it| Reverse(it.count));
        let (for_judge, broken_tests): (Vec<_>, Vec<_>) = failed_tests.into_iter().partition(|test| test.needs_judge);
        Replay {
            moves,
            cost: Costs {
                before: without_noise(before),
                after: without_noise(after),
                change: without_noise(after - before),
                unpriced,
            },
            tests: config.tests.len(),
            tests_needing_judge: for_judge.len(),
            broken_tests,
            warnings: config.warnings.clone(),
            ..self.replay
        }
    }
}
