//! How one text fits each route.

use std::sync::Arc;

use pointsman_config::RouteId;
use pointsman_similarity::matrix::{dot, largest};

use super::{fit::Fit, presets::Shares};

#[derive(Clone, Copy)]
pub struct Candidate {
    pub route: RouteId,
    pub evidence: f32,
    /// The probability that this route is right.
    pub confidence: f32,
    /// The probability that no route is.
    pub otherwise: f32,
    /// A preset speaks for it, and not its own utterances.
    pub is_preset: bool,
}

#[derive(Clone, Default)]
pub struct Scores {
    pub(super) vector: Vec<f32>,
    /// By the routes' own utterances, best first. Guards are not among them.
    pub(super) topics: Vec<Fit>,
    pub(super) presets: Shares,
    pub(super) guards: Vec<Fit>,
    /// From 0 for a text that the scorer has nothing to go by for, to 1.
    pub(super) trust: f32,
    /// Positions among the scorer's examples, with their cosines, nearest first.
    pub nearest: Vec<(usize, f32)>,
    /// The cosine with the nearest of the phrases that people continue a conversation with.
    pub follow_up: f32,
    /// The same for requests that stand by themselves.
    pub everyday: f32,
    /// The first of all candidates, which nearly every request asks for.
    pub best: Option<Candidate>,
}

impl Scores {
    pub(super) fn ranked(self) -> Self {
        let best = self.candidates(|_| true).next();
        Self { best, ..self }
    }

    pub fn has_presets(&self) -> bool {
        !self.presets.fits.is_empty()
    }

    /// For one window of a longer message, whose kind it does not tell.
    pub fn without_presets(scores: Arc<Self>) -> Arc<Self> {
        if scores.has_presets() {
            Arc::new(Self { presets: Shares::default(), ..(*scores).clone() }.ranked())
        } else {
            scores
        }
    }

    /// The scores of a whole message, with the topics of its best window.
    pub fn with_topics_of(&self, window: &Self, penalty: f32) -> Self {
        let topics = window.topics.iter().map(|fit| Fit { evidence: fit.evidence - penalty, ..*fit }).collect();
        let both = Self { topics, ..self.clone() }.ranked();
        match both.best.is_some_and(|best| !best.is_preset) {
            true => Self { topics: both.topics, presets: both.presets, ..window.clone() }.ranked(),
            false => both,
        }
    }

    /// The routes that `allows`, best first, scored as if there were no others.
    pub fn candidates(&self, allows: impl Fn(RouteId) -> bool + Copy) -> impl Iterator<Item = Candidate> {
        let presets = || self.presets.fits.iter().filter(|fit| allows(fit.route));
        let total = self.presets.rest + presets().map(|fit| fit.rank.exp()).sum::<f32>();
        let rival = presets().next().map(|fit| (fit, fit.rank - (total - fit.rank.exp()).max(1e-6).ln()));
        let contested = |fit: &Fit| {
            let rival = rival.filter(|(preset, _)| preset.route != fit.route);
            let against = rival.map_or(0.0, |(preset, odds)| fit.rivalry.min(preset.rivalry) * odds.max(0.0));
            Fit { evidence: fit.evidence - against, ..*fit }
        };
        let topics: Vec<Fit> = self.topics.iter().filter(|fit| allows(fit.route)).map(contested).collect();
        let mut all = self.among(&topics);
        if rival.is_none() {
            return all.into_iter();
        }
        // A route's own utterances have the first say, and the presets share what they leave.
        let leader = all.first().filter(|leader| leader.evidence > 0.0).map(|leader| leader.route);
        let left = all.first().map_or(self.trust, |leader| leader.otherwise) / total;
        for fit in presets() {
            let route = fit.route;
            let evidence = fit.evidence;
            let confidence = left * fit.rank.exp();
            let by_preset = Candidate { route, evidence, confidence, otherwise: 0.0, is_preset: true };
            match all.iter_mut().find(|candidate| candidate.route == route) {
                Some(own) if leader == Some(route) => {
                    own.evidence = own.evidence.max(evidence);
                    own.confidence += confidence;
                }
                Some(own) => *own = Candidate { confidence: own.confidence + confidence, ..by_preset },
                None => all.push(by_preset),
            }
        }
        for candidate in &mut all {
            candidate.otherwise = left * self.presets.rest;
        }
        let is_leader = |candidate: &Candidate| leader == Some(candidate.route);
        all.sort_by(|a, b| is_leader(b).cmp(&is_leader(a)).then(b.confidence.total_cmp(&a.confidence)));
        all.into_iter()
    }

    /// Each guard stands alone, because any one is enough.
    pub fn guards(&self) -> impl Iterator<Item = Candidate> {
        self.guards.iter().flat_map(|fit| self.among(&[*fit]))
    }

    fn among(&self, fits: &[Fit]) -> Vec<Candidate> {
        /// A route this far behind adds nothing that a float would keep.
        const NEGLIGIBLE: f32 = -12.0;
        let best = fits.first().map_or(0.0, |fit| fit.rank);
        let odds = |fit: &Fit| if fit.rank - best > NEGLIGIBLE { (fit.rank - best).exp() } else { 0.0 };
        let total: f32 = fits.iter().map(odds).sum();
        let each = fits.iter().map(|fit| {
            let belongs = probability(fit.evidence);
            Candidate {
                route: fit.route,
                evidence: fit.evidence,
                confidence: self.trust * belongs * odds(fit) / total,
                otherwise: self.trust * (1.0 - belongs),
                is_preset: false,
            }
        });
        each.collect()
    }

    fn fits(&self) -> impl Iterator<Item = &Fit> {
        self.topics.iter().chain(&self.presets.fits)
    }

    /// The stronger, for a route with both utterances and presets.
    pub fn fit(&self, route: RouteId) -> Option<&Fit> {
        self.fits().filter(|fit| fit.route == route).max_by(|a, b| a.evidence.total_cmp(&b.evidence))
    }

    /// The strongest evidence for any route but this one.
    pub fn rival_evidence(&self, route: RouteId) -> f32 {
        largest(self.fits().filter(|fit| fit.route != route).map(|fit| fit.evidence))
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.vector, &other.vector)
    }

    pub fn size(&self) -> usize {
        let fits = (self.fits().count() + self.guards.len()) * size_of::<Fit>();
        size_of::<Self>() + size_of_val(&self.vector[..]) + fits + size_of_val(&self.nearest[..])
    }
}

pub fn probability(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
