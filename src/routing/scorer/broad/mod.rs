//! Scores the routes that stand for a whole subject. A description gives a first guess, and examples mend it.

mod amendment;
mod descriptions;
mod first_guess;
mod sample;
mod themes;
mod widths;

use indexmap::IndexMap;

use pointsman_config::RouteId;
use pointsman_encoder::give_way;
use pointsman_similarity::matrix::softmax;

use super::{Material, Role, fit::Fit, probability};
use crate::constants::Constants;
use amendment::Amendment;
use descriptions::Descriptions;
pub use descriptions::{Description, facets};
use first_guess::{FirstGuess, Placed};
pub use themes::Themes;
pub use widths::widths;

/// Keeps logarithms finite.
const LEAST: f32 = 1e-9;

struct Class {
    route: RouteId,
    width: f32,
    /// The share of its match with single utterances that stands before this model has its say.
    first_say: f32,
    /// Whether such a match is enough by itself. It is where no description names a subject.
    goes_by_utterances: bool,
}

pub struct Broad {
    constants: Constants,
    /// In the order of their routes.
    classes: Vec<Class>,
    first_guess: FirstGuess,
    /// `None` without examples.
    amendment: Option<Amendment>,
    /// Turns outputs into log odds.
    steepness: f32,
}

pub struct Guess {
    /// Of each class, and last of none.
    probabilities: Vec<f32>,
    /// The cosine with the nearest text that the model knows.
    pub familiarity: f32,
}

impl Broad {
    /// `None` if no route is broad.
    pub fn fit(material: &Material, roles: &[Role]) -> Result<Option<Self>, String> {
        let widths = widths(material, roles);
        let Some(themes) = material.themes.as_ref().filter(|_| !widths.is_empty()) else { return Ok(None) };
        let constants = material.constants;
        let routes: Vec<RouteId> = widths.keys().copied().collect();
        let first_guess = FirstGuess::new(material, roles, &routes, themes);
        let classes = widths.into_iter().zip(&first_guess.descriptions.scopes).map(|((route, of_examples), scope)| {
            let width = of_examples.share.max(scope.width);
            // A task's requests are about anything, so only their wording tells.
            let goes_by_utterances = of_examples.has_examples && (scope.is_task || roles[route].description.is_none());
            let first_say = match of_examples.has_examples {
                _ if goes_by_utterances => 1.0,
                true => 1.0 - constants.broad.yielding * width,
                false => 0.0,
            };
            Class { route, width, first_say, goes_by_utterances }
        });
        let classes = classes.collect();
        let (amendment, plenty) = sample::fit(material, roles, &routes, &first_guess)?.unzip();
        let own = &constants.broad;
        let steepness = own.steepness + plenty.unwrap_or(0.0) * (own.taught_steepness - own.steepness);
        Ok(Some(Self { constants, classes, first_guess, amendment, steepness }))
    }

    /// `vector` is centred.
    pub fn guess(&self, text: &str, vector: &[f32]) -> Guess {
        let own = &self.constants.broad;
        give_way();
        let placed = self.first_guess.placed(text, vector.to_vec());
        let mut outputs = self.first_guess.outputs(&placed);
        let of_examples = self.amendment.as_ref().map_or(0.0, |amendment| amendment.apply(&placed, &mut outputs));
        for (output, class) in outputs.iter_mut().zip(&self.classes) {
            *output -= own.narrow_bar * (1.0 - class.width);
        }
        let none = self.classes.len();
        outputs[none] = outputs[none].max(own.least_none);
        let probabilities = softmax(outputs.iter().map(|output| self.steepness * output));
        Guess { probabilities, familiarity: placed.familiarity.max(of_examples) }
    }

    fn class_of(&self, route: RouteId) -> Option<&Class> {
        self.classes.binary_search_by_key(&route, |class| class.route).ok().map(|at| &self.classes[at])
    }

    /// 0 for a route that this model does not score.
    pub fn width(&self, route: RouteId) -> f32 {
        self.class_of(route).map_or(0.0, |class| class.width)
    }

    /// Best first. `narrow` are the matches with single utterances. They have the first say, and `guess` shares the rest.
    pub fn joined(&self, narrow: Vec<Fit>, guess: &Guess) -> Vec<Fit> {
        let reading = &self.constants.reading;
        let leader = narrow.first().map(|fit| fit.route);
        let ranks = softmax(narrow.iter().map(|fit| fit.rank));
        let shares = narrow.into_iter().zip(ranks).map(|(fit, rank)| {
            let first_say = self.class_of(fit.route).map_or(1.0, |class| class.first_say);
            (fit.route, (fit, first_say * probability(fit.evidence) * rank))
        });
        let mut shares: IndexMap<RouteId, (Fit, f32)> = shares.collect();
        let left = (1.0 - shares.values().map(|(_, share)| share).sum::<f32>()).max(1e-6);
        let of_none = guess.probabilities[self.classes.len()].max(LEAST);
        for (class, probability) in self.classes.iter().zip(&guess.probabilities) {
            let (fit, share) = shares.entry(class.route).or_insert((Fit::unmeasured(class.route), 0.0));
            let by_both = (*share / left + self.tempered(probability / of_none, class)).max(LEAST).ln();
            fit.evidence = match class.goes_by_utterances && leader == Some(class.route) {
                true => by_both.max(fit.evidence - self.constants.broad.loose * class.width),
                false => by_both,
            };
            fit.rivalry = reading.preset_rivalry + class.width * (reading.broad_rivalry - reading.preset_rivalry);
            *share += left * probability;
        }
        let ranked = |(fit, share): (Fit, f32)| Fit { rank: share.max(LEAST).ln(), ..fit };
        let mut fits: Vec<Fit> = shares.into_values().map(ranked).collect();
        fits.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        fits
    }

    /// Odds against a description are less sure than odds for it, because the themes may lack a part of its subject.
    fn tempered(&self, odds: f32, class: &Class) -> f32 {
        match odds < 1.0 && !class.goes_by_utterances {
            true => odds.powf(1.0 - class.width * (1.0 - self.constants.broad.rejection)),
            false => odds,
        }
    }
}
