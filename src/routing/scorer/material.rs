//! All that a scorer is fitted to.

use std::sync::Arc;

use pointsman_config::{Config, RouteId};
use pointsman_context::storage::Vector;

use super::{Corrections, Description, Kinds, Reference, Themes};
use crate::Constants;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The config, or one of its presets.
    Config,
    /// A request to which a person or the judge gave its route.
    Learned,
    /// The teacher wrote it.
    Written,
    /// A request to which the teacher gave its route.
    Labelled,
}

impl Source {
    /// It is some user's text, which only the admin may see.
    pub fn is_private(self) -> bool {
        matches!(self, Self::Learned | Self::Labelled)
    }

    /// Some of these are wrong, so none settles anything by itself.
    pub fn is_a_models(self) -> bool {
        matches!(self, Self::Written | Self::Labelled)
    }
}

#[derive(Clone, PartialEq)]
pub struct Example {
    pub text: String,
    pub route: RouteId,
    pub source: Source,
}

#[derive(Clone)]
pub struct Material {
    /// The routes' own utterances, and the stored examples that are matched as utterances are.
    pub examples: Vec<Example>,
    pub vectors: Vec<Vector>,
    /// Longer examples, and the teacher's for the default and for presets. Each has the vector of its whole text.
    pub side_examples: Vec<(Example, Vector)>,
    /// For a broad route that has none, its name stands in.
    pub descriptions: Vec<Description>,
    pub corrections: Corrections,
    pub reference: Arc<Reference>,
    /// `None` if no route has a preset.
    pub kinds: Option<Arc<Kinds>>,
    /// `None` if no route is broad.
    pub themes: Option<Arc<Themes>>,
    pub constants: Constants,
}

impl Material {
    pub fn all_examples(&self) -> impl Iterator<Item = (&Example, &[f32])> {
        let long = self.side_examples.iter().map(|(example, vector)| (example, vector));
        self.examples.iter().zip(&self.vectors).chain(long).map(|(example, vector)| (example, &**vector))
    }
}

/// What a fit depends on of a route, besides its examples.
#[derive(PartialEq)]
pub struct Role {
    pub name: Arc<str>,
    pub is_guard: bool,
    pub is_default: bool,
    /// It blocks, or gives a fixed reply in place of an answer.
    pub is_cautious: bool,
    pub presets: Vec<&'static str>,
    /// Only where it counts as a broad route's.
    pub description: Option<String>,
}

impl Role {
    pub fn all_in(config: &Config) -> Vec<Self> {
        let roles = config.routes.iter().enumerate().map(|(id, route)| Self {
            name: route.name.clone(),
            is_guard: route.guard,
            is_cautious: config.withholds_an_answer(id),
            is_default: id == config.routing.default,
            presets: route.presets.iter().map(|preset| preset.name).collect(),
            description: route.description.clone().filter(|_| config.goes_by_own_words(id)),
        });
        roles.collect()
    }

    /// Whatever examples it has, they show only a small part of what it takes.
    pub fn takes_far_more(&self) -> bool {
        self.is_default || !self.presets.is_empty()
    }

    /// Whether one of its examples counts towards a broad route.
    pub fn may_be_broad(&self, example: &Example) -> bool {
        let is_correction_of_preset = !self.presets.is_empty() && example.source == Source::Learned;
        let is_description = self.description.as_ref() == Some(&example.text);
        !self.is_guard && !self.is_default && !is_correction_of_preset && !is_description
    }
}
