//! Figures with their 95% confidence intervals.

use serde::Serialize;

const Z: f64 = 1.96;

/// A bound is `None` if there are too few values to set it.
#[derive(Clone, Copy, Serialize)]
pub struct Interval {
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub count: usize,
}

#[derive(Default)]
pub struct Mean {
    count: usize,
    sum: f64,
    squares: f64,
}

impl Mean {
    pub fn add(&mut self, value: Option<f64>) {
        if let Some(value) = value {
            self.count += 1;
            self.sum += value;
            self.squares += value * value;
        }
    }

    /// Wilson's interval, for values from 0 to 1. It is too wide for any but 0 and 1 themselves, never too narrow.
    pub fn of_shares(&self) -> Option<Interval> {
        let count = self.count;
        let n = self.count as f64;
        let value = self.sum / n;
        let spread = Z * Z / n;
        let centre = (value + spread / 2.0) / (1.0 + spread);
        let margin = Z * (value * (1.0 - value) / n + spread / (4.0 * n)).sqrt() / (1.0 + spread);
        let low = (centre - margin).clamp(0.0, 1.0).min(value);
        let high = (centre + margin).clamp(0.0, 1.0).max(value);
        (count > 0).then_some(Interval { value, low: Some(low), high: Some(high), count })
    }

    /// Student's interval, for values that are never negative.
    pub fn of_amounts(&self) -> Option<Interval> {
        let count = self.count;
        let n = self.count as f64;
        let value = self.sum / n;
        let freedom = n - 1.0;
        // Within 6% of Student's quantile, and within 1% from five values on.
        let t = Z + 2.37 / freedom + 2.82 / freedom.powi(2) + 5.5 / freedom.powi(3);
        let margin = (count > 1).then(|| t * ((self.squares - self.sum * value).max(0.0) / freedom / n).sqrt());
        let low = margin.map(|it| (value - it).max(0.0));
        let high = margin.map(|it| value + it);
        (count > 0).then_some(Interval { value, low, high, count })
    }
}

impl Interval {
    /// Its bounds are values of the sample itself, so they assume nothing of the distribution.
    pub fn of_quantile(sorted: &[f32], share: f64) -> Option<Self> {
        let count = sorted.len();
        let rank = sorted.len() as f64 * share;
        let margin = Z * (rank * (1.0 - share)).sqrt();
        let at = |rank: f64| sorted.get((rank as usize).checked_sub(1)?).map(|it| (f64::from(*it) * 1e3).round() / 1e3);
        Some(Self {
            value: at(rank.ceil())?,
            low: at((rank - margin).floor()),
            high: at((rank + margin).ceil() + 1.0),
            count,
        })
    }

    /// Whether the difference is too large to be chance, by Newcombe's way of joining two intervals.
    pub fn is_surely_above(&self, other: &Self) -> bool {
        let margin = self.low.zip(other.high).map(|(low, high)| (self.value - low).hypot(high - other.value));
        margin.is_some_and(|margin| self.value - other.value > margin + 1e-9 * self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of seeded samples whose interval holds the truth.
    fn coverage(truth: f64, mut interval: impl FnMut(&mut fastrand::Rng) -> Option<Interval>) -> f64 {
        let mut random = fastrand::Rng::with_seed(1);
        let holds = |it: &Interval| it.low.is_none_or(|low| low <= truth) && it.high.is_none_or(|high| truth <= high);
        (0..2000).filter_map(|_| interval(&mut random)).filter(holds).count() as f64 / 2000.0
    }

    fn mean(count: usize, mut value: impl FnMut() -> f64) -> Mean {
        let mut mean = Mean::default();
        for _ in 0..count {
            mean.add(Some(value()));
        }
        mean
    }

    #[test]
    fn intervals_hold_the_truth_about_95_times_in_100() {
        let quantile = |share| {
            coverage(share, move |random| {
                let mut values: Vec<f32> = (0..200).map(|_| random.f32()).collect();
                values.sort_by(f32::total_cmp);
                Interval::of_quantile(&values, share)
            })
        };
        let errors = coverage(0.05, |random| mean(100, || f64::from(random.f64() < 0.05)).of_shares());
        let costs = coverage(0.5, |random| mean(8, || random.f64()).of_amounts());
        for found in [errors, costs, quantile(0.5), quantile(0.95)] {
            assert!((0.93..0.99).contains(&found), "{found}");
        }
    }

    #[test]
    fn equal_sides_seldom_differ_and_unequal_ones_do() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut differing = |rate: f64| {
            let mut side = |rate: f64| mean(300, || f64::from(random.f64() < rate)).of_shares().unwrap();
            (0..500).filter(|_| side(rate).is_surely_above(&side(0.1))).count()
        };
        assert!(differing(0.1) < 25);
        assert!(differing(0.25) > 480);
    }
}
