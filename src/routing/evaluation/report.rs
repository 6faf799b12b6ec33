//! The figures of an evaluation.

use std::collections::BTreeMap;

use serde::Serialize;

use pointsman_config::Config;
use pointsman_similarity::rounded;

use super::{CaseResult, fit::Fit, share::Share};

const SHOWN: usize = 10;
const CALIBRATION_BINS: usize = 10;
const SURE: f32 = 0.95;
const CONFIDENT: f32 = 0.9;

#[derive(Serialize)]
pub struct Report {
    pub overall: Share,
    /// Cases that belong to a route other than the default.
    pub in_scope: Share,
    /// Of those, how often the best local candidate was right, accepted or not.
    pub best_candidate: Share,
    pub out_of_scope: Share,
    /// Cases that were put to the judge.
    pub judged: Share,
    /// Cases that were decided with a confidence of 0.95 or more.
    pub sure: Share,
    /// The same for 0.9.
    pub confident: Share,
    /// The expected calibration error of `confidence`, over ten bins.
    pub calibration_error: f64,
    pub stages: BTreeMap<String, Share>,
    pub tags: BTreeMap<String, Share>,
    pub routes: BTreeMap<String, Share>,
    pub confusions: Vec<Confusion>,
    /// Every wrong decision, the surest first.
    pub misses: Vec<Miss>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
}

#[derive(Serialize)]
pub struct Confusion {
    pub expected: String,
    pub got: String,
    pub cases: usize,
}

#[derive(Serialize)]
pub struct Miss {
    pub text: String,
    pub expected: String,
    pub got: String,
    pub stage: &'static str,
    pub confidence: f64,
}

impl Report {
    pub fn new(config: &Config, outcomes: &[CaseResult]) -> Self {
        let (outside, inside): (Vec<&CaseResult>, Vec<&CaseResult>) =
            outcomes.iter().partition(|outcome| outcome.case.routes == [config.routing.default]);
        let best = |outcome: &CaseResult| outcome.best.map(|(route, _)| route).or(outcome.decision.route());
        let mut wrong: Vec<&CaseResult> = outcomes.iter().filter(|outcome| !outcome.is_right()).collect();
        wrong.sort_by(|a, b| b.decision.confidence.total_cmp(&a.decision.confidence));
        let mut pairs: BTreeMap<_, usize> = BTreeMap::new();
        for outcome in &wrong {
            *pairs.entry((&outcome.case.routes, &outcome.routes)).or_default() += 1;
        }
        let confusion = |((expected, got), cases): ((&Vec<_>, &Vec<_>), _)| Confusion {
            expected: config.names_of(expected),
            got: config.names_of(got),
            cases,
        };
        let mut confusions: Vec<Confusion> = pairs.into_iter().map(confusion).collect();
        confusions.sort_by_key(|confusion| std::cmp::Reverse(confusion.cases));
        confusions.truncate(SHOWN);
        let misses = wrong.iter().map(|outcome| Miss {
            text: outcome.case.request.latest_user_text().into(),
            expected: config.names_of(&outcome.case.routes),
            got: config.names_of(&outcome.routes),
            stage: outcome.decision.stage.name(),
            confidence: rounded(outcome.decision.confidence),
        });
        let right_from = |least: f32| {
            Share::of(outcomes.iter().filter(|it| it.decision.confidence >= least).map(CaseResult::is_right))
        };
        Self {
            overall: Share::of(outcomes.iter().map(CaseResult::is_right)),
            in_scope: Share::of(inside.iter().map(|outcome| outcome.is_right())),
            best_candidate: Share::of(
                inside.iter().map(|outcome| best(outcome).is_some_and(|best| outcome.case.routes.contains(&best))),
            ),
            out_of_scope: Share::of(outside.iter().map(|outcome| outcome.is_right())),
            judged: Share::of(outcomes.iter().filter(|outcome| outcome.decision.was_judged).map(CaseResult::is_right)),
            sure: right_from(SURE),
            confident: right_from(CONFIDENT),
            calibration_error: rounded(calibration_error(outcomes)),
            stages: grouped(outcomes, |outcome| vec![outcome.decision.stage.name().into()]),
            tags: grouped(outcomes, |outcome| outcome.case.tag.iter().cloned().collect()),
            routes: grouped(outcomes, |outcome| {
                outcome.case.routes.iter().map(|route| config.names_of(&[*route])).collect()
            }),
            confusions,
            misses: misses.collect(),
            fit: None,
        }
    }
}

fn grouped(outcomes: &[CaseResult], groups: impl Fn(&CaseResult) -> Vec<String>) -> BTreeMap<String, Share> {
    let mut shares: BTreeMap<String, Share> = BTreeMap::new();
    for outcome in outcomes {
        for group in groups(outcome) {
            let share = shares.entry(group).or_default();
            *share = share.with(outcome.is_right());
        }
    }
    shares
}

fn calibration_error(outcomes: &[CaseResult]) -> f32 {
    let mut gaps = [0.0; CALIBRATION_BINS];
    for outcome in outcomes {
        let confidence = outcome.decision.confidence;
        gaps[((confidence * CALIBRATION_BINS as f32) as usize).min(CALIBRATION_BINS - 1)] +=
            confidence - f32::from(outcome.is_right());
    }
    gaps.iter().map(|gap| gap.abs()).sum::<f32>() / outcomes.len().max(1) as f32
}
