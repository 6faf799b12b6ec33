//! `--fit`: a `min_confidence` for the routes that labelled cases show to need one.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use pointsman_config::{Config, RouteId};

use super::{CaseResult, share::Share};
use crate::Stage;

/// A threshold must mend this many cases more than it breaks. One case may be chance.
const MIN_GAIN: isize = 2;

#[derive(Serialize)]
pub struct Fit {
    pub min_confidence: BTreeMap<String, f64>,
    pub fitted_on: usize,
    /// On the cases that were held out, as the config stands.
    pub before: Share,
    /// On the same cases, with the suggestions.
    pub after: Share,
}

pub fn suggest(config: &Config, outcomes: &[CaseResult]) -> Fit {
    // Each route's cases go to the two halves in turn.
    let mut turns: HashMap<&[RouteId], bool> = HashMap::new();
    let (fitting, held_out): (Vec<&CaseResult>, Vec<&CaseResult>) = outcomes
        .iter()
        .partition(|outcome| *turns.entry(&outcome.case.routes).and_modify(|turn| *turn = !*turn).or_insert(true));
    let is_right_at = |outcome: &CaseResult, threshold: f64| match contested(outcome) {
        Some((route, confidence)) => {
            outcome.case.routes == [if f64::from(confidence) >= threshold { route } else { config.routing.default }]
        }
        None => outcome.is_right(),
    };
    let mut by_route: BTreeMap<RouteId, Vec<&CaseResult>> = BTreeMap::new();
    for outcome in &fitting {
        if let Some((route, _)) = contested(outcome) {
            by_route.entry(route).or_default().push(outcome);
        }
    }
    let thresholds = by_route.iter().filter_map(|(route, own)| {
        let gain = |threshold: f64| {
            own.iter()
                .map(|outcome| isize::from(is_right_at(outcome, threshold)) - isize::from(outcome.is_right()))
                .sum()
        };
        let gains: Vec<(f64, isize)> =
            (1..100).map(|step| f64::from(step) / 100.0).map(|threshold| (threshold, gain(threshold))).collect();
        let most = gains.iter().map(|(_, gain)| *gain).max().filter(|most| *most >= MIN_GAIN)?;
        let best: Vec<f64> = gains.iter().filter(|(_, gain)| *gain == most).map(|(threshold, _)| *threshold).collect();
        Some((*route, best[best.len() / 2]))
    });
    let thresholds: BTreeMap<RouteId, f64> = thresholds.collect();
    let with_suggestions =
        |outcome: &&CaseResult| match contested(outcome).and_then(|(route, _)| thresholds.get(&route)) {
            Some(threshold) => is_right_at(outcome, *threshold),
            None => outcome.is_right(),
        };
    Fit {
        fitted_on: fitting.len(),
        before: Share::of(held_out.iter().map(|outcome| outcome.is_right())),
        after: Share::of(held_out.iter().map(with_suggestions)),
        min_confidence: thresholds.iter().map(|(route, threshold)| (config.names_of(&[*route]), *threshold)).collect(),
    }
}

/// The best candidate, for a case whose decision hung on that route's threshold.
fn contested(outcome: &CaseResult) -> Option<(RouteId, f32)> {
    outcome.best.filter(|_| {
        matches!(outcome.decision.stage, Stage::Semantic | Stage::Default)
            && outcome.decision.intents.is_empty()
            && !outcome.decision.was_judged
    })
}
