//! How well a text fits each route's description, before any example is looked at.

use std::{ops::Range, sync::LazyLock};

use indexmap::IndexSet;
use regex::Regex;

use pointsman_config::RouteId;
use pointsman_context::storage::Vector;
use pointsman_similarity::{
    CompactRows, best,
    matrix::{Rows, largest},
};

use super::Themes;
use crate::{constants::ForBroad, scorer::probability, text::head};

const MAX_WORDS: usize = 96;
const MAX_PARTS: usize = 24;
/// How like a theme's name a description is that plainly names it.
const PLAINLY_NAMED: f32 = 0.6;

static JOINT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[,;:()\n，；：、。]|\.\s|\b(?:and|or)\b").ok());

/// Words that say what is not the route's. The encoder would take it for the opposite.
static EXCLUSION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let to_its_end = r"(?:(?:^|\(|\.\s)\s*|,?\s*\bbut\s+)not\b|,?\s*\b(?:except|excluding|other than)\b";
    // In a list, as in "late, not delivered, damaged", the next item counts again.
    Regex::new(&format!(r"(?i)(?:{to_its_end})[^.;)\n]*|[,;]\s*not\b[^,.;)\n]*")).ok()
});

/// The vectors of a description's `facets`.
#[derive(Clone)]
pub struct Description {
    pub route: RouteId,
    pub facets: Vec<Vector>,
}

/// The whole description, and then each thing that it lists.
pub fn facets(description: &str) -> Vec<String> {
    let description = head(description, MAX_WORDS);
    let included = EXCLUSION.as_ref().map(|exclusion| exclusion.replace_all(description, ""));
    let whole = included.as_deref().filter(|it| it.contains(char::is_alphanumeric)).unwrap_or(description).trim();
    let parts = JOINT.iter().flat_map(|joint| joint.split(whole)).map(str::trim);
    let parts = parts.filter(|part| part.contains(char::is_alphanumeric)).take(MAX_PARTS);
    let unique: IndexSet<&str> = [whole].into_iter().chain(parts).collect();
    unique.into_iter().map(String::from).collect()
}

/// What the themes tell of a description.
#[derive(Clone, Default)]
pub struct Scope {
    /// From 0 if it names one theme or none, to 1 if it names several.
    pub width: f32,
    /// It names a kind of task, such as writing, and no subject.
    pub is_task: bool,
}

pub struct Descriptions {
    constants: ForBroad,
    facets: CompactRows,
    /// Each class's rows of `facets`. A class with no description has none.
    spans: Vec<Range<usize>>,
    /// One row for each class: how far each theme is its own, from 0 to 1.
    claims: Rows,
    /// For each theme, the strongest claim on it before rivals shared it.
    pub claimed: Vec<f32>,
    /// One for each class.
    pub scopes: Vec<Scope>,
}

impl Descriptions {
    /// `routes` lists each class's route.
    pub fn new(all: &[&Description], routes: &[RouteId], themes: &Themes, width: usize, constants: &ForBroad) -> Self {
        let mut facets = Vec::new();
        let mut spans = Vec::new();
        let mut scopes = vec![Scope::default(); routes.len()];
        let mut claims = Rows::zeros(routes.len(), Themes::count());
        for (class, route) in routes.iter().enumerate() {
            let first = facets.len();
            if let Some(description) = all.iter().find(|description| description.route == *route) {
                facets.extend(description.facets.iter().map(|facet| themes.centred_name(facet)));
                let likeness = likeness_to_themes(&facets[first..], themes, constants);
                claims.row_mut(class).copy_from_slice(&claims_of(&likeness, constants));
                scopes[class] = scope_of(&likeness, constants);
            }
            spans.push(first..facets.len());
        }
        let mut claimed = Vec::new();
        for theme in 0..Themes::count() {
            claimed.push(largest(claims.iter().map(|row| row[theme])));
            // A theme that many routes claim tells none of them apart.
            let rivals = claims.iter().map(|row| row[theme]).sum::<f32>().max(1.0);
            for class in 0..routes.len() {
                claims.row_mut(class)[theme] /= rivals.sqrt();
            }
        }
        Self { constants: *constants, facets: CompactRows::collect(width, facets), spans, claims, claimed, scopes }
    }

    /// For each class, about 1 for a text that plainly fits its description, and 0 for an unrelated one.
    pub fn outputs(&self, vector: &[f32], shares: &[f32]) -> Vec<f32> {
        let cosines = self.facets.times(vector);
        let each = self.spans.iter().zip(self.claims.times(shares)).map(|(span, by_themes)| {
            self.constants.by_themes * by_themes + self.constants.by_facets * whole_and_best(&cosines[span.clone()])
        });
        each.collect()
    }
}

fn likeness_to_themes(facets: &[Vec<f32>], themes: &Themes, constants: &ForBroad) -> Vec<f32> {
    let named: Vec<Vec<f32>> = facets.iter().map(|facet| themes.named_by(facet, constants)).collect();
    let likeness = |theme: usize| whole_and_best(&named.iter().map(|cosines| cosines[theme]).collect::<Vec<_>>());
    (0..Themes::count()).map(likeness).collect()
}

fn scope_of(likeness: &[f32], constants: &ForBroad) -> Scope {
    let named = |likeness: &f32| probability(2.0 * constants.claim_steepness * (likeness - constants.named));
    let count: f32 = likeness.iter().map(named).sum();
    Scope {
        width: ((count - constants.few_named) / 2.0).clamp(0.0, 1.0),
        is_task: best(likeness, 1).into_iter().any(Themes::is_task),
    }
}

fn claims_of(likeness: &[f32], constants: &ForBroad) -> Vec<f32> {
    // A vague description claims what it is most like, and a precise one leaves the themes around its own alone.
    let least = constants.claim + constants.claim_rise * (largest(likeness.iter().copied()) - PLAINLY_NAMED);
    likeness.iter().map(|likeness| probability(constants.claim_steepness * (likeness - least))).collect()
}

/// Of the cosines with a description's facets, the mean of that with the whole and that with the best part.
fn whole_and_best(cosines: &[f32]) -> f32 {
    match cosines {
        [] => 0.0,
        [whole] => *whole,
        [whole, parts @ ..] => whole.midpoint(largest(parts.iter().copied())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facets_are_what_a_description_lists_and_not_what_it_excludes() {
        assert_eq!(facets("History"), ["History"]);
        assert_eq!(facets("Cars: fuel, oil and tires"), ["Cars: fuel, oil and tires", "Cars", "fuel", "oil", "tires"]);
        for excluding in ["Billing, but not refunds", "Billing. Not refunds or returns", "Billing except refunds"] {
            assert_eq!(facets(excluding), ["Billing"]);
        }
        assert_eq!(facets("late, not delivered, damaged"), ["late, damaged", "late", "damaged"]);
        assert_eq!(facets("Cards that do not work"), ["Cards that do not work"]);
        assert_eq!(facets("Not about work"), ["Not about work"]);
    }
}
