//! Quality against cost: of `choose` at each margin, and of what it must beat.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use pointsman_config::{Candidates, Outcome};
use pointsman_routing::choice::{Forecast, cheapest_within};
use pointsman_similarity::matrix::largest;

const CURVE_POINTS: usize = 20;
const SHOWN_QUALITIES: [f32; 6] = [1.0, 0.99, 0.97, 0.95, 0.9, 0.8];

/// Each prompt's real score and cost on each backend.
pub struct Table<'a> {
    candidates: &'a Candidates,
    scores: Vec<Vec<f32>>,
    costs: Vec<Vec<f64>>,
}

#[derive(Clone, Serialize)]
pub struct Point {
    /// The mean score.
    pub quality: f64,
    /// Of 1,000 prompts.
    pub cost: f64,
    pub shares: IndexMap<Arc<str>, f64>,
}

#[derive(Serialize)]
pub struct Routed {
    /// The `quality` that leads here, if this is one of the settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked: Option<f32>,
    #[serde(flatten)]
    pub point: Point,
    /// Its share of the best single backend's quality.
    pub delivered: f64,
    /// The quality of the best mix that costs no more, and looks at no prompt.
    pub random_mix: f64,
}

/// How much of the gap between the cheapest backend and the best is recovered, as prompts go to the best in the order
/// of their expected gain.
#[derive(Serialize)]
pub struct Gap {
    pub cheapest: Arc<str>,
    pub best: Arc<str>,
    /// The mean over every share of calls. A random mix has 0.5.
    pub apgr: f64,
    pub calls_for_half: f64,
    pub calls_for_80_percent: f64,
}

#[derive(Serialize)]
pub struct Tradeoff {
    pub cases: usize,
    /// The outcomes that the route was fitted to, and how many of the cases are among them.
    pub learned_from: usize,
    pub held_out: usize,
    /// If not, a backend's cost is only its place in the list.
    pub is_priced: bool,
    pub backends: IndexMap<Arc<str>, Point>,
    /// The corners of what random mixes can reach.
    #[serde(skip)]
    pub mixes: Vec<Point>,
    pub oracle: Point,
    pub configured: Routed,
    pub settings: Vec<Routed>,
    pub curve: Vec<Routed>,
    pub gap: Option<Gap>,
    /// Over the random mix, as a mean along the curve, and two standard errors of that.
    pub advantage: f64,
    pub advantage_uncertainty: f64,
    pub beats_random_mix: bool,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

impl<'a> Table<'a> {
    pub fn new(candidates: &'a Candidates, cases: &[&Outcome], scores: Vec<Vec<f32>>) -> Self {
        let costs = cases.iter().map(|case| match candidates.are_priced() {
            true => candidates
                .backends
                .iter()
                .flat_map(|it| &it.price)
                .map(|it| 1000.0 * it.expected(case.tokens as u64))
                .collect(),
            false => candidates.costs.clone(),
        });
        Self { candidates, scores, costs: costs.collect() }
    }

    /// `picks` has a backend for each prompt.
    fn point(&self, picks: &[usize]) -> Point {
        let share = |backend| mean(picks.iter().map(|pick| f64::from(*pick == backend)));
        Point {
            quality: mean(picks.iter().zip(&self.scores).map(|(pick, scores)| scores[*pick].into())),
            cost: mean(picks.iter().zip(&self.costs).map(|(pick, costs)| costs[*pick])),
            shares: self.candidates.backends.iter().enumerate().map(|(at, it)| (it.name.clone(), share(at))).collect(),
        }
    }

    fn picks(&self, expected: &[Vec<f32>], margin: f32) -> Vec<usize> {
        expected.iter().map(|scores| cheapest_within(scores, &self.candidates.costs, margin)).collect()
    }

    /// Margins that each move about as many prompts to a cheaper backend.
    fn margins(&self, expected: &[Vec<f32>]) -> Vec<f32> {
        let costs = &self.candidates.costs;
        let shortfalls = expected.iter().flat_map(|scores| {
            let best = cheapest_within(scores, costs, 0.0);
            (0..best)
                .filter(move |other| costs[*other] < costs[best])
                .map(move |other| largest(scores.clone()) - scores[other])
        });
        let mut shortfalls: Vec<f32> = shortfalls.collect();
        shortfalls.sort_by(f32::total_cmp);
        let steps =
            (1..CURVE_POINTS).filter_map(|step| shortfalls.get(step * shortfalls.len() / CURVE_POINTS).copied());
        [0.0].into_iter().chain(steps).chain((!shortfalls.is_empty()).then_some(f32::MAX)).collect()
    }

    fn gap(&self, expected: &[Vec<f32>], cheapest: usize, best: usize) -> Option<Gap> {
        let gains =
            expected.iter().zip(&self.scores).map(|(it, real)| (it[best] - it[cheapest], real[best] - real[cheapest]));
        let mut gains: Vec<(f32, f32)> = gains.collect();
        gains.sort_by(|a, b| b.0.total_cmp(&a.0));
        let whole = Some(gains.iter().map(|gain| f64::from(gain.1)).sum::<f64>()).filter(|whole| *whole > 0.0)?;
        let running = gains.iter().scan(0.0, |sum, gain| {
            *sum += f64::from(gain.1) / whole;
            Some(*sum)
        });
        let recovered: Vec<f64> = running.collect();
        let count = recovered.len() as f64;
        let calls_for =
            |share: f64| recovered.iter().position(|it| *it >= share - 1e-9).map_or(1.0, |at| (at + 1) as f64 / count);
        let [cheapest, best] = [cheapest, best].map(|at| self.candidates.backends[at].name.clone());
        // By trapezoids, from nothing at no calls.
        let apgr = (recovered.iter().sum::<f64>() - 0.5) / count;
        Some(Gap { cheapest, best, apgr, calls_for_half: calls_for(0.5), calls_for_80_percent: calls_for(0.8) })
    }
}

/// The single backends that a random mix would use, the cheapest first: the upper hull of their points.
fn corners(singles: &[Point]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..singles.len()).collect();
    order.sort_by(|a, b| {
        singles[*a].cost.total_cmp(&singles[*b].cost).then(singles[*b].quality.total_cmp(&singles[*a].quality))
    });
    let slope = |from: usize, to: usize| {
        (singles[to].quality - singles[from].quality) / (singles[to].cost - singles[from].cost)
    };
    let mut corners: Vec<usize> = Vec::new();
    for next in order {
        if corners.last().is_some_and(|last| singles[next].quality <= singles[*last].quality) {
            continue;
        }
        while matches!(corners[..], [.., before, last] if slope(before, last) <= slope(last, next)) {
            corners.pop();
        }
        corners.push(next);
    }
    corners
}

impl Tradeoff {
    pub fn of(table: &Table, forecast: &Forecast, quality: f32) -> Self {
        let cases = table.scores.len();
        let expected = &forecast.expected;
        let costs = &table.candidates.costs;
        let singles: Vec<Point> = (0..costs.len()).map(|backend| table.point(&vec![backend; cases])).collect();
        let corners = corners(&singles);
        let cheapest = corners[0];
        let best = corners[corners.len() - 1];
        // Each prompt's expected score under the mix that has this cost.
        let mixed = |cost: f64| {
            let upper = corners.iter().position(|corner| singles[*corner].cost >= cost).unwrap_or(corners.len() - 1);
            let low = corners[upper.saturating_sub(1)];
            let high = corners[upper];
            let share =
                ((cost - singles[low].cost) / (singles[high].cost - singles[low].cost).max(1e-12)).clamp(0.0, 1.0);
            table
                .scores
                .iter()
                .map(move |scores| f64::from(scores[low]) * (1.0 - share) + f64::from(scores[high]) * share)
        };
        let routed = |asked: Option<f32>, margin: f32| {
            let point = table.point(&table.picks(expected, margin));
            Routed {
                asked,
                delivered: point.quality / singles[best].quality.max(1e-12),
                random_mix: mean(mixed(point.cost)),
                point,
            }
        };
        let setting = |quality: f32| routed(Some(quality), forecast.margin(costs, quality));
        let margins = table.margins(expected);
        let mut advantages = vec![0.0; cases];
        let curve: Vec<Routed> = margins.iter().map(|margin| routed(None, *margin)).collect();
        for (margin, on_curve) in margins.iter().zip(&curve) {
            for (case, (pick, mixed)) in
                table.picks(expected, *margin).into_iter().zip(mixed(on_curve.point.cost)).enumerate()
            {
                advantages[case] += (f64::from(table.scores[case][pick]) - mixed) / margins.len() as f64;
            }
        }
        let advantage = mean(advantages.iter().copied());
        let variance = mean(advantages.iter().map(|own| (own - advantage).powi(2)));
        let advantage_uncertainty = 2.0 * (variance / (cases - 1).max(1) as f64).sqrt();
        Self {
            cases,
            learned_from: forecast.learned_from(),
            held_out: forecast.held_out,
            is_priced: table.candidates.are_priced(),
            mixes: corners.iter().map(|corner| singles[*corner].clone()).collect(),
            oracle: table.point(&table.picks(&table.scores, 0.0)),
            configured: setting(quality),
            settings: SHOWN_QUALITIES.map(setting).into(),
            curve,
            gap: table.gap(expected, cheapest, best),
            advantage,
            advantage_uncertainty,
            beats_random_mix: advantage > advantage_uncertainty.max(1e-9),
            backends: table.candidates.backends.iter().map(|it| it.name.clone()).zip(singles.iter().cloned()).collect(),
        }
    }
}
