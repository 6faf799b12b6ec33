//! How one text fits each route.

use crate::config::RouteId;
use crate::similarity::matrix::{dot, largest};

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

#[derive(Clone, Copy)]
pub struct Candidate {
    pub route: RouteId,
    pub evidence: f32,
    /// The probability that this route is right.
    pub confidence: f32,
}

pub struct Scores {
    vector: Vec<f32>,
    /// Best first.
    fits: Vec<Fit>,
    /// Positions among the scorer's examples, with their cosines, nearest first.
    pub nearest: Vec<(usize, f32)>,
    /// The cosine with the nearest of the phrases that people continue a conversation with.
    pub follow_up: f32,
    /// The first of all candidates, which nearly every request asks for.
    pub best: Option<Candidate>,
}

impl Scores {
    pub(super) fn new(vector: Vec<f32>, fits: Vec<Fit>, nearest: Vec<(usize, f32)>, follow_up: f32) -> Self {
        let scores = Self { vector, fits, nearest, follow_up, best: None };
        let best = scores.candidates(|_| true).next();
        Self { best, ..scores }
    }

    /// The routes that `allows`, best first, scored as if there were no others.
    pub fn candidates<'a>(
        &'a self,
        allows: impl Fn(RouteId) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = Candidate> + 'a {
        /// A route this far behind adds nothing that a float would keep.
        const NEGLIGIBLE: f32 = -12.0;
        let fits = self.fits.iter().filter(move |fit| allows(fit.route));
        let best = fits.clone().next().map_or(0.0, |fit| fit.rank);
        let total: f32 =
            fits.clone().map(|fit| fit.rank - best).take_while(|lag| *lag > NEGLIGIBLE).map(f32::exp).sum();
        fits.map(move |fit| Candidate {
            route: fit.route,
            evidence: fit.evidence,
            confidence: probability(fit.evidence) * (fit.rank - best).exp() / total,
        })
    }

    pub fn fit(&self, route: RouteId) -> Option<&Fit> {
        self.fits.iter().find(|fit| fit.route == route)
    }

    /// The strongest evidence for any route but this one.
    pub fn rival_evidence(&self, route: RouteId) -> f32 {
        largest(self.fits.iter().filter(|fit| fit.route != route).map(|fit| fit.evidence))
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.vector, &other.vector)
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.vector[..]) + size_of_val(&self.fits[..]) + size_of_val(&self.nearest[..])
    }
}

pub fn probability(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
