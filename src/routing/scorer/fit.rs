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
}
