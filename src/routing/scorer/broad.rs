//! Scores the routes that stand for a whole subject. A description gives a first guess, and examples mend it.

use std::sync::Arc;

use indexmap::IndexMap;

use pointsman_config::RouteId;
use pointsman_encoder::give_way;
use pointsman_similarity::matrix::{Rows, largest, softmax};

use super::{
    Example, Material, Reference, Role, Source,
    amendment::{Amendment, Placed},
    descriptions::{Description, Descriptions},
    fit::Fit,
    probability,
    themes::Themes,
    widths::{Width, widths},
};
use crate::constants::Constants;

/// The time of a fit grows with the cube of this.
const MAX_EXAMPLES: usize = 2_000;
/// A route's name is tried on this many of its examples.
const TRIED_EXAMPLES: usize = 12;
/// A theme is wanted if a description has this much of it.
const WANTED_CLAIM: f32 = 0.3;
/// An everyday request is no route's if this much of it is of themes that none wants.
const UNWANTED_SHARE: f32 = 0.6;
/// Keeps logarithms finite.
const LEAST: f32 = 1e-9;

struct Class {
    route: RouteId,
    width: f32,
    /// The share of its match with single utterances that stands before this model has its say.
    first_say: f32,
    /// Taken off its output.
    bar: f32,
}

pub struct Broad {
    constants: Constants,
    themes: Arc<Themes>,
    /// In the order of their routes. Outputs have one more, for none of them.
    classes: Vec<Class>,
    descriptions: Descriptions,
    /// `None` without examples.
    amendment: Option<Amendment>,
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
        let Some(themes) = material.themes.clone().filter(|_| !widths.is_empty()) else { return Ok(None) };
        let constants = material.constants;
        let own = &constants.broad;
        let routes: Vec<RouteId> = widths.keys().copied().collect();
        let dimensions = material.reference.dimensions();
        let chosen = chosen_examples(material, roles, &routes);
        let counts = |it: &&Description| roles[it.route].description.is_some() || is_apt(it, material, &themes);
        let counting: Vec<&Description> = material.descriptions.iter().filter(counts).collect();
        let descriptions = Descriptions::new(&counting, &routes, &themes, dimensions, own);
        let classes = widths.into_iter().enumerate().map(|(class, (route, Width { share, has_examples }))| {
            let width = share.max(descriptions.widths[class]);
            let is_described = roles[route].description.is_some();
            let yielding = if is_described { own.yielding } else { 0.0 };
            Class {
                route,
                width,
                first_say: if has_examples { 1.0 - yielding * width } else { 0.0 },
                bar: own.narrow_bar * (1.0 - width) + if is_described { 0.0 } else { own.undescribed_bar },
            }
        });
        let mut broad = Self { constants, themes, classes: classes.collect(), descriptions, amendment: None };
        if !chosen.is_empty() {
            let examples = chosen.into_iter().map(|(example, vector, class)| {
                (broad.placed(&example.text, material.reference.centred(vector)).0, class, example.source)
            });
            broad.amendment = Some(broad.amended(examples.collect(), &material.reference)?);
        }
        Ok(Some(broad))
    }

    fn amended(&self, examples: Vec<(Placed, usize, Source)>, reference: &Reference) -> Result<Amendment, String> {
        let own = &self.constants.broad;
        let anchors = self.anchors(&examples, reference);
        let mut errors = Rows::zeros(examples.len() + anchors.len(), self.classes.len() + 1);
        let mut ridges = vec![own.anchor_ridge; errors.count()];
        for (row, (placed, class, source)) in examples.iter().enumerate() {
            for (error, guessed) in errors.row_mut(row).iter_mut().zip(self.first_guess(placed)) {
                *error = -guessed;
            }
            errors.row_mut(row)[*class] += 1.0;
            ridges[row] = if source.is_a_models() { own.model_ridge } else { own.ridge };
        }
        let texts: Vec<Placed> = examples.into_iter().map(|(placed, ..)| placed).chain(anchors).collect();
        Amendment::fit(&texts, errors, &ridges, own)
    }

    /// Everyday requests that no route wants. The first guess is right for them, and is to stay as it is.
    fn anchors(&self, examples: &[(Placed, usize, Source)], reference: &Reference) -> Vec<Placed<'static>> {
        let own = &self.constants.broad;
        let none = self.classes.len();
        let is_free = |theme: &usize| {
            let count = |is_none: bool| -> f32 {
                let own = examples.iter().filter(|(_, class, _)| (*class == none) == is_none);
                own.map(|(placed, ..)| placed.shares[*theme]).sum()
            };
            self.descriptions.claimed[*theme] < WANTED_CLAIM && count(false) < own.wanted * (1.0 + count(true))
        };
        let vectors = Rows::collect(examples[0].0.vector.len(), examples.iter().map(|(placed, ..)| &placed.vector));
        let is_free: Vec<bool> = (0..Themes::count()).map(|theme| is_free(&theme)).collect();
        let unlike =
            reference.requests().filter(|(_, vector)| largest(vectors.times(vector)) < self.constants.topics.claimed);
        let placed = unlike.map(|(text, vector)| self.placed(text, vector).0);
        let is_unwanted = |placed: &Placed| {
            let free: f32 = placed.shares.iter().zip(&is_free).filter(|(_, is_free)| **is_free).map(|it| it.0).sum();
            free > UNWANTED_SHARE && largest(self.first_guess(placed)) <= own.none
        };
        placed.filter(is_unwanted).collect()
    }

    /// With its cosine with the nearest built-in request.
    fn placed<'a>(&self, text: &'a str, vector: Vec<f32>) -> (Placed<'a>, f32) {
        let placing = self.themes.place(&vector, &self.constants.broad);
        (Placed { text, vector, shares: placing.shares }, placing.nearest)
    }

    fn first_guess(&self, placed: &Placed) -> Vec<f32> {
        let mut outputs = self.descriptions.outputs(&placed.vector, &placed.shares);
        outputs.push(self.constants.broad.none);
        outputs
    }

    /// `vector` is centred.
    pub fn guess(&self, text: &str, vector: &[f32]) -> Guess {
        let own = &self.constants.broad;
        give_way();
        let (placed, mut familiarity) = self.placed(text, vector.to_vec());
        let mut outputs = self.first_guess(&placed);
        if let Some(amendment) = &self.amendment {
            familiarity = familiarity.max(amendment.apply(&placed, &mut outputs));
        }
        for (output, class) in outputs.iter_mut().zip(&self.classes) {
            *output -= class.bar;
        }
        outputs[self.classes.len()] = outputs[self.classes.len()].max(own.least_none);
        Guess { probabilities: softmax(outputs.iter().map(|output| own.steepness * output)), familiarity }
    }

    fn class_of(&self, route: RouteId) -> Option<usize> {
        self.classes.binary_search_by_key(&route, |class| class.route).ok()
    }

    /// 0 for a route that this model does not score.
    pub fn width(&self, route: RouteId) -> f32 {
        self.class_of(route).map_or(0.0, |class| self.classes[class].width)
    }

    /// Best first. `narrow` are the matches with single utterances. They have the first say, and `guess` shares the rest.
    pub fn joined(&self, narrow: Vec<Fit>, guess: &Guess) -> Vec<Fit> {
        let reading = &self.constants.reading;
        let ranks = softmax(narrow.iter().map(|fit| fit.rank));
        let taken = narrow.iter().zip(ranks).map(|(fit, rank)| {
            let first_say = self.class_of(fit.route).map_or(1.0, |class| self.classes[class].first_say);
            first_say * probability(fit.evidence) * rank
        });
        let taken: Vec<f32> = taken.collect();
        let left = (1.0 - taken.iter().sum::<f32>()).max(1e-6);
        let of_none = guess.probabilities[self.classes.len()].max(LEAST);
        let mut fits: IndexMap<RouteId, (Fit, f32)> =
            narrow.into_iter().zip(taken).map(|(fit, taken)| (fit.route, (fit, taken))).collect();
        for (class, probability) in self.classes.iter().zip(&guess.probabilities) {
            let (fit, share) = fits.entry(class.route).or_insert((Fit::unmeasured(class.route), 0.0));
            fit.evidence = (*share / left + probability / of_none).max(LEAST).ln();
            *share += left * probability;
            fit.rivalry = reading.preset_rivalry + class.width * (reading.broad_rivalry - reading.preset_rivalry);
        }
        let mut fits: Vec<Fit> = fits.into_values().map(|(fit, it)| Fit { rank: it.max(LEAST).ln(), ..fit }).collect();
        fits.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        fits
    }
}

/// Whether a route's name says what its examples are about, as `legal` may and `route_7` does not.
fn is_apt(name: &Description, material: &Material, themes: &Themes) -> bool {
    let constants = &material.constants.broad;
    let alone = Descriptions::new(&[name], &[name.route], themes, material.reference.dimensions(), constants);
    let own = material.all_examples().filter(|(example, _)| example.route == name.route).take(TRIED_EXAMPLES);
    let outputs = own.map(|(_, vector)| {
        let vector = material.reference.centred(vector);
        alone.outputs(&vector, &themes.place(&vector, constants).shares)[0]
    });
    let outputs: Vec<f32> = outputs.collect();
    outputs.iter().sum::<f32>() > constants.none * outputs.len() as f32
}

/// With their vectors and classes. Where there are too many, each class gives its first ones in turn.
fn chosen_examples<'a>(
    material: &'a Material,
    roles: &[Role],
    routes: &[RouteId],
) -> Vec<(&'a Example, &'a [f32], usize)> {
    let none = routes.len();
    let mut counts = vec![0; none + 1];
    let classed = material.all_examples().filter_map(|(example, vector)| {
        let role = &roles[example.route];
        let class = match routes.binary_search(&example.route) {
            Ok(class) if role.may_be_broad(example) => class,
            Ok(_) if role.presets.is_empty() => return None,
            _ if role.is_guard => return None,
            _ => none,
        };
        counts[class] += 1;
        Some((counts[class], (example, vector, class)))
    });
    let mut classed: Vec<_> = classed.collect();
    classed.sort_by_key(|(turn, _)| *turn);
    classed.into_iter().take(MAX_EXAMPLES).map(|(_, chosen)| chosen).collect()
}
