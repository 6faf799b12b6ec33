//! Tells broad routes from narrow ones, by how much their examples vary.

use std::collections::BTreeMap;

use pointsman_config::RouteId;

use crate::scorer::{Material, Role, profile::Profiles};

/// Fewer examples than this say little of how broad a route is meant.
const FEW_EXAMPLES: usize = 4;

#[derive(Clone, Copy)]
pub struct Width {
    /// 0 if the route's examples are all alike, and 1 if they vary or it has none.
    pub share: f32,
    pub has_examples: bool,
}

/// Of each route that has a description, or whose examples vary.
pub fn widths(material: &Material, roles: &[Role]) -> BTreeMap<RouteId, Width> {
    let constants = &material.constants.broad;
    let mut sums = BTreeMap::<RouteId, (usize, Vec<f32>)>::new();
    for (example, vector) in material.all_examples().filter(|(example, _)| roles[example.route].may_be_broad(example)) {
        let (count, sum) = sums.entry(example.route).or_insert_with(|| (0, vec![0.0; vector.len()]));
        *count += 1;
        for (sum, value) in sum.iter_mut().zip(material.reference.centred(vector)) {
            *sum += value;
        }
    }
    let described = roles.iter().enumerate().filter(|(_, role)| role.description.is_some());
    let mut widths: BTreeMap<_, _> = described.map(|(id, _)| (id, Width { share: 1.0, has_examples: false })).collect();
    let routes: Vec<RouteId> = sums.keys().copied().collect();
    let profiles = Profiles::of_sums(sums.into_values().collect(), &material.constants.topics);
    for (route, profile) in routes.into_iter().zip(profiles.each) {
        let under = |below: f32| ((below - profile.cohesion) / constants.ramp).clamp(0.0, 1.0);
        let known = (profile.count / FEW_EXAMPLES as f32).min(1.0);
        if roles[route].description.is_some() {
            widths.insert(route, Width { share: 1.0 - known * (1.0 - under(constants.below)), has_examples: true });
        } else if known == 1.0 && under(constants.below_undescribed) > 0.0 {
            widths.insert(route, Width { share: under(constants.below_undescribed), has_examples: true });
        }
    }
    widths
}
