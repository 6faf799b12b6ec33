//! What feedback says of one backend. A key's scores move its own choices, and others' only where keys agree.

use std::collections::BTreeMap;

use super::{
    estimator::{Correction, Estimator},
    features::Features,
};

/// A key with this many scores is half believed.
const HALF_BELIEVED_AT: f32 = 4.0;

/// One score, with the key that gave it.
pub type Heard = (Option<String>, Features, f32);

struct Opinion {
    key: Option<String>,
    correction: Correction,
    weight: f32,
}

pub struct Opinions(Vec<Opinion>);

impl Opinions {
    /// `prior` corrects the estimator by the outcomes that it could not use.
    pub fn fit(
        estimator: &Estimator,
        backend: usize,
        prior: Option<&Correction>,
        heard: &[Heard],
    ) -> Result<Self, String> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (key, features, score) in heard {
            let known = prior.map_or(0.0, |prior| prior.at(features));
            by_key.entry(key).or_default().push((features, score - known));
        }
        let mut opinions = Vec::new();
        for (key, scored) in by_key {
            let weight = scored.len() as f32 / (scored.len() as f32 + HALF_BELIEVED_AT);
            let correction = Correction::fit(estimator, backend, &scored)?;
            opinions.extend(correction.map(|correction| Opinion { key: key.clone(), correction, weight }));
        }
        Ok(Self(opinions))
    }

    pub fn has_own(&self, key: Option<&str>) -> bool {
        self.0.iter().any(|opinion| opinion.key.as_deref() == key)
    }

    /// How far the backend's expected score moves, for a request of this key.
    pub fn at(&self, features: &Features, key: Option<&str>) -> f32 {
        let moves: Vec<f32> = self.0.iter().map(|opinion| opinion.weight * opinion.correction.at(features)).collect();
        let own = self.0.iter().position(|opinion| opinion.key.as_deref() == key).map_or(0.0, |own| moves[own]);
        let shared = agreed(moves);
        if own.abs() > shared.abs() { own } else { shared }
    }
}

/// Each key has one vote, however much it has scored, and the prior has one for no change. This is their median, or of
/// two in the middle the milder. So one key alone never moves it.
fn agreed(mut votes: Vec<f32>) -> f32 {
    votes.push(0.0);
    votes.sort_by(f32::total_cmp);
    0.0_f32.max(votes[(votes.len() - 1) / 2]).min(votes[votes.len() / 2])
}
