//! How one text fits one route.

use pointsman_config::RouteId;

#[derive(Clone, Copy)]
pub struct Fit {
    pub route: RouteId,
    /// Orders the routes. Differences are log odds.
    pub rank: f32,
    /// The log odds that the text belongs here and not to no route at all.
    pub evidence: f32,
    /// The cosine with the route's centroid.
    pub closeness: f32,
    /// The share of a preset's log odds that a rival must outweigh. Of the two routes' values, the lower counts.
    pub rivalry: f32,
}

impl Fit {
    pub fn unmeasured(route: RouteId) -> Self {
        Self { route, rank: 0.0, evidence: 0.0, closeness: 0.0, rivalry: 0.0 }
    }
}
