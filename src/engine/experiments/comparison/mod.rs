//! How the sides of each split, and each shadow and the backend that it follows, have done.

mod interval;

use std::{cmp::Reverse, collections::BTreeMap, ops::Range, sync::Arc};

use serde::Serialize;

use pointsman_base::{error::Fault, spreadsheet};
use pointsman_context::{
    accounts::Trial,
    storage::{RequestName, Store},
};

pub use interval::Interval;
use interval::Mean;

#[derive(Serialize)]
pub struct Comparison {
    pub route: String,
    /// `split` or `shadow`.
    pub kind: &'static str,
    /// The others are set against the first: the one with most requests, or the one that clients got.
    pub sides: Vec<Side>,
}

#[derive(Serialize)]
pub struct Side {
    pub backend: Arc<str>,
    pub requests: usize,
    pub errors: Option<Measure>,
    pub median_ms: Option<Measure>,
    pub p95_ms: Option<Measure>,
    /// Of one answer.
    pub cost: Option<Measure>,
    pub feedback: Option<Measure>,
    pub quality: Option<Measure>,
}

#[derive(Serialize)]
pub struct Measure {
    #[serde(flatten)]
    pub interval: Interval,
    /// `better`, `worse` or `unclear`, against the first side.
    pub verdict: Option<&'static str>,
}

impl Side {
    pub const MEASURES: [&str; 6] = ["errors", "median_ms", "p95_ms", "cost", "feedback", "quality"];
    const IS_MORE_BETTER: [bool; 6] = [false, false, false, false, true, true];

    pub fn measures(&self) -> [&Option<Measure>; 6] {
        [&self.errors, &self.median_ms, &self.p95_ms, &self.cost, &self.feedback, &self.quality]
    }
}

#[derive(Default)]
struct Samples {
    requests: usize,
    errors: Mean,
    times: Vec<f32>,
    costs: Mean,
    feedback: Mean,
    quality: Mean,
}

impl Samples {
    fn add(&mut self, trial: &Trial, feedback: Option<f32>, quality: Option<f32>) {
        self.requests += 1;
        self.errors.add(Some(trial.failed.into()));
        self.times.extend(trial.ms.map(|ms| ms as f32));
        self.costs.add(trial.cost);
        // A score for a failed request is one for whoever stood in.
        self.feedback.add(feedback.filter(|_| !trial.failed).map(f64::from));
        self.quality.add(quality.map(f64::from));
    }

    fn intervals(mut self) -> [Option<Interval>; 6] {
        self.times.sort_by(f32::total_cmp);
        let [median, p95] = [0.5, 0.95].map(|share| Interval::of_quantile(&self.times, share));
        [
            self.errors.of_shares(),
            median,
            p95,
            self.costs.of_amounts(),
            self.feedback.of_shares(),
            self.quality.of_shares(),
        ]
    }
}

/// A shadow is set only against the requests that it had copies of.
pub async fn comparisons(store: &Store, times: &Range<i64>) -> Result<Vec<Comparison>, Fault> {
    let feedback = store.feedback.scores("key").await?;
    let grades = store.grades.scores("backend").await?;
    let mut splits = BTreeMap::<String, BTreeMap<Arc<str>, Samples>>::new();
    let mut shadows = BTreeMap::<(String, Arc<str>, Arc<str>), [Samples; 2]>::new();
    let mut add = |route: &str, request: RequestName, trial: Trial| {
        let grade = |backend: &str| grades.get(&(Some(backend.into()), request.1.clone())).copied();
        let feedback = feedback.get(&request).copied().filter(|_| !trial.copy);
        if trial.split && !trial.copy {
            let sides = splits.entry(route.into()).or_default();
            sides.entry(trial.planned.clone()).or_default().add(&trial, feedback, grade(&trial.planned));
        }
        if let Some(shadow) = &trial.shadow {
            let quality =
                grade(&trial.planned).zip(grade(shadow)).map(|(own, copy)| if trial.copy { copy } else { own });
            let sides = shadows.entry((route.into(), trial.planned.clone(), shadow.clone())).or_default();
            sides[usize::from(trial.copy)].add(&trial, feedback, quality);
        }
    };
    store.ledger.trials(times, &mut add).await?;
    let splits = splits.into_iter().map(|(route, sides)| {
        let mut sides: Vec<_> = sides.into_iter().collect();
        sides.sort_by_key(|(_, samples)| Reverse(samples.requests));
        Comparison::of(route, "split", sides)
    });
    let shadows = shadows.into_iter().map(|((route, planned, shadow), [own, copies])| {
        Comparison::of(route, "shadow", vec![(planned, own), (shadow, copies)])
    });
    Ok(splits.chain(shadows).collect())
}

impl Comparison {
    fn of(route: String, kind: &'static str, sides: Vec<(Arc<str>, Samples)>) -> Self {
        let mut first = None;
        let sides = sides.into_iter().map(|(backend, samples)| {
            let requests = samples.requests;
            let own = samples.intervals();
            let against: Option<[Option<Interval>; 6]> = first;
            first.get_or_insert(own);
            let [errors, median_ms, p95_ms, cost, feedback, quality] = std::array::from_fn(|at| {
                let interval = own[at]?;
                let verdict = against.and_then(|first| first[at]).map(|first| {
                    match (interval.is_surely_above(&first), first.is_surely_above(&interval)) {
                        (false, false) => "unclear",
                        (is_above, _) if is_above == Side::IS_MORE_BETTER[at] => "better",
                        _ => "worse",
                    }
                });
                Some(Measure { interval, verdict })
            });
            Side { backend, requests, errors, median_ms, p95_ms, cost, feedback, quality }
        });
        Self { route, kind, sides: sides.collect() }
    }
}

/// A row for each measure of each side.
pub fn to_csv(all: &[Comparison]) -> String {
    let header = ["route", "kind", "against", "backend", "measure", "value", "low", "high", "count", "verdict"];
    let mut rows = vec![header.map(String::from).into()];
    for Comparison { route, kind, sides } in all {
        for side in sides {
            for (name, measure) in Side::MEASURES.into_iter().zip(side.measures()) {
                let Some(Measure { interval: Interval { value, low, high, count }, verdict }) = measure else {
                    continue;
                };
                let labels = [&**route, *kind, &sides[0].backend, &side.backend, name]
                    .map(|it: &str| spreadsheet::inert(it.into()));
                let figures = [Some(*value), *low, *high, Some(*count as f64)];
                let figures = figures.map(|figure| figure.map(|it| it.to_string()).unwrap_or_default());
                rows.push(labels.into_iter().chain(figures).chain([verdict.unwrap_or_default().into()]).collect());
            }
        }
    }
    spreadsheet::to_csv(rows.into_iter())
}
