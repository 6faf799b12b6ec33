//! Which routes take which kinds of task.

use std::sync::Arc;

use pointsman_config::{Config, RouteId};
use pointsman_similarity::matrix::largest;

use super::{
    Example, Source,
    fit::Fit,
    kinds::{Guess, Kinds, kind_of, rows_of},
};
use crate::constants::ForReading;

/// To ask about a subject is no task of its own, so these leave to a broad route what is of its subject.
const ABOUT_ANY_SUBJECT: [&str; 2] = ["chitchat", "explain"];
/// Keeps log odds finite.
const LEAST: f32 = 1e-6;

pub struct Presets {
    pub kinds: Arc<Kinds>,
    routes: Vec<PresetRoute>,
    default: RouteId,
    /// Where each of `examples` stands among the utterances of all kinds.
    pub rows: Vec<usize>,
}

struct PresetRoute {
    route: RouteId,
    is_guard: bool,
    kinds: Vec<usize>,
    /// The most of its log odds that another route must outweigh.
    rivalry: f32,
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
            texts.map(move |text| Example { text: text.clone(), route, source: Source::Config })
        })
    }

    pub fn new(kinds: Arc<Kinds>, config: &Config, reading: &ForReading) -> Self {
        let takers = config.routes.iter().enumerate().filter(|(_, own)| !own.presets.is_empty()).map(|(route, own)| {
            PresetRoute {
                route,
                is_guard: own.guard,
                kinds: own.presets.iter().map(|preset| kind_of(preset)).collect(),
                rivalry: match own.presets.iter().any(|preset| ABOUT_ANY_SUBJECT.contains(&preset.name)) {
                    true => reading.preset_rivalry,
                    false => reading.broad_rivalry,
                },
            }
        });
        let routes: Vec<PresetRoute> = takers.collect();
        let rows = routes.iter().flat_map(|preset_route| &preset_route.kinds).flat_map(|kind| rows_of(*kind)).collect();
        Self { kinds, routes, default: config.routing.default, rows }
    }

    /// The shares of the ordinary routes, and the fits of the guards.
    pub fn share_out(&self, guess: &Guess) -> (Shares, Vec<Fit>) {
        let share = |preset_route: &PresetRoute| {
            preset_route.kinds.iter().map(|kind| guess.probabilities[*kind]).sum::<f32>().max(LEAST)
        };
        let ordinary = || self.routes.iter().filter(|preset_route| !preset_route.is_guard);
        let is_taken = |kind: &usize| ordinary().any(|preset_route| preset_route.kinds.contains(kind));
        let untaken = (0..guess.probabilities.len()).filter(|kind| !is_taken(kind));
        let rest = untaken.map(|kind| guess.probabilities[kind]).sum::<f32>().max(LEAST);
        let of_default: f32 = ordinary().filter(|preset_route| preset_route.route == self.default).map(share).sum();
        let fit = |preset_route: &PresetRoute, against: f32| Fit {
            route: preset_route.route,
            rank: share(preset_route).ln(),
            evidence: (share(preset_route) / against.max(LEAST)).ln(),
            closeness: largest(preset_route.kinds.iter().map(|kind| guess.closeness[*kind])),
            rivalry: preset_route.rivalry,
        };
        let mut fits: Vec<Fit> =
            ordinary().map(|it| fit(it, if it.route == self.default { rest } else { rest + of_default })).collect();
        fits.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        let guards = self
            .routes
            .iter()
            .filter(|preset_route| preset_route.is_guard)
            .map(|preset_route| fit(preset_route, 1.0 - share(preset_route)));
        (Shares { fits, rest }, guards.collect())
    }
}
