//! Which routes take which kinds of task.

use std::sync::Arc;

use super::{
    Example,
    kinds::{Guess, Kinds, kind_of, rows_of},
    scores::Fit,
};
use crate::{
    config::{Config, RouteId},
    similarity::matrix::largest,
};

/// Keeps log odds finite.
const LEAST: f32 = 1e-6;

pub struct Presets {
    pub kinds: Arc<Kinds>,
    routes: Vec<Taker>,
    default: RouteId,
    /// Where each of `examples` stands among the utterances of all kinds.
    pub rows: Vec<usize>,
}

struct Taker {
    route: RouteId,
    is_guard: bool,
    kinds: Vec<usize>,
}

/// A guess, in terms of the routes.
#[derive(Clone, Default)]
pub struct Shares {
    /// Best first. A rank is the log of a probability.
    pub fits: Vec<Fit>,
    /// The probability that the text is of no kind that a route takes.
    pub rest: f32,
}

impl Presets {
    pub fn examples(config: &Config) -> impl Iterator<Item = Example> {
        config.routes.iter().enumerate().flat_map(|(route, own)| {
            let texts = own.presets.iter().flat_map(|preset| preset.utterances());
            texts.map(move |text| Example { text: text.clone(), route, is_learned: false })
        })
    }

    pub fn new(kinds: Arc<Kinds>, config: &Config) -> Self {
        let takers = config.routes.iter().enumerate().filter(|(_, own)| !own.presets.is_empty()).map(|(route, own)| {
            Taker { route, is_guard: own.guard, kinds: own.presets.iter().map(|preset| kind_of(preset)).collect() }
        });
        let routes: Vec<Taker> = takers.collect();
        let rows = routes.iter().flat_map(|taker| &taker.kinds).flat_map(|kind| rows_of(*kind)).collect();
        Self { kinds, routes, default: config.routing.default, rows }
    }

    /// The shares of the ordinary routes, and the fits of the guards.
    pub fn share_out(&self, guess: &Guess) -> (Shares, Vec<Fit>) {
        let share = |taker: &Taker| taker.kinds.iter().map(|kind| guess.probabilities[*kind]).sum::<f32>().max(LEAST);
        let ordinary = || self.routes.iter().filter(|taker| !taker.is_guard);
        let is_taken = |kind: &usize| ordinary().any(|taker| taker.kinds.contains(kind));
        let untaken = (0..guess.probabilities.len()).filter(|kind| !is_taken(kind));
        let rest = untaken.map(|kind| guess.probabilities[kind]).sum::<f32>().max(LEAST);
        let of_default: f32 = ordinary().filter(|taker| taker.route == self.default).map(share).sum();
        let fit = |taker: &Taker, against: f32| Fit {
            route: taker.route,
            rank: share(taker).ln(),
            evidence: (share(taker) / against.max(LEAST)).ln(),
            closeness: largest(taker.kinds.iter().map(|kind| guess.closeness[*kind])),
        };
        let mut fits: Vec<Fit> =
            ordinary().map(|it| fit(it, if it.route == self.default { rest } else { rest + of_default })).collect();
        fits.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        let guards = self.routes.iter().filter(|taker| taker.is_guard).map(|taker| fit(taker, 1.0 - share(taker)));
        (Shares { fits, rest }, guards.collect())
    }
}
