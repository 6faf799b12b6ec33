//! Where a text belongs by the routes' descriptions alone.

use std::sync::Arc;

use pointsman_config::RouteId;
use pointsman_similarity::matrix::largest;

use super::{Description, Descriptions, Themes};
use crate::{
    constants::ForBroad,
    scorer::{Material, Role},
};

/// A route's name is tried on this many of its examples.
const TRIED_EXAMPLES: usize = 12;

/// A text, its centred vector, and where it stands among the built-in themes.
pub struct Placed<'a> {
    pub text: &'a str,
    pub vector: Vec<f32>,
    /// The probability of each theme.
    pub shares: Vec<f32>,
    /// The cosine with the nearest of the themes' requests.
    pub familiarity: f32,
}

pub struct FirstGuess {
    constants: ForBroad,
    themes: Arc<Themes>,
    pub descriptions: Descriptions,
}

impl FirstGuess {
    /// `routes` are the broad ones, in order.
    pub fn new(material: &Material, roles: &[Role], routes: &[RouteId], themes: &Arc<Themes>) -> Self {
        let counts = |it: &&Description| roles[it.route].description.is_some() || is_apt(it, material, themes);
        Self::of(&material.descriptions.iter().filter(counts).collect::<Vec<_>>(), routes, material, themes)
    }

    fn of(descriptions: &[&Description], routes: &[RouteId], material: &Material, themes: &Arc<Themes>) -> Self {
        let constants = material.constants.broad;
        let descriptions = Descriptions::new(descriptions, routes, themes, material.reference.dimensions(), &constants);
        Self { constants, themes: themes.clone(), descriptions }
    }

    /// `vector` is centred.
    pub fn placed<'a>(&self, text: &'a str, vector: Vec<f32>) -> Placed<'a> {
        let (shares, familiarity) = self.themes.place(&vector, &self.constants);
        Placed { text, vector, shares, familiarity }
    }

    /// One for each broad route, and a last one for none of them.
    pub fn outputs(&self, placed: &Placed) -> Vec<f32> {
        let mut outputs = self.descriptions.outputs(&placed.vector, &placed.shares);
        // Squared, so that a text counts as another subject's only if it plainly has one.
        let each = placed.shares.iter().zip(&self.descriptions.claimed);
        let elsewhere: f32 = each.map(|(share, claimed)| share * share * (1.0 - claimed)).sum();
        outputs.push(self.constants.none + self.constants.elsewhere * elsewhere);
        outputs
    }

    pub fn finds_a_route(&self, placed: &Placed) -> bool {
        let mut outputs = self.outputs(placed);
        outputs.pop() < Some(largest(outputs))
    }
}

/// Whether a route's name says what its examples are about, as `legal` may and `route_7` does not.
fn is_apt(name: &Description, material: &Material, themes: &Arc<Themes>) -> bool {
    let alone = FirstGuess::of(&[name], &[name.route], material, themes);
    let own = material.all_examples().filter(|(example, _)| example.route == name.route).take(TRIED_EXAMPLES);
    let output = |vector| alone.outputs(&alone.placed("", material.reference.centred(vector)))[0];
    let outputs: Vec<f32> = own.map(|(_, vector)| output(vector)).collect();
    outputs.iter().sum::<f32>() > material.constants.broad.none * outputs.len() as f32
}
