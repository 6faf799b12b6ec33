//! What each stored example teaches the scorer.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use pointsman_config::{Config, RouteId};
use pointsman_context::storage::{Author, Learned, Vector};
use pointsman_similarity::matrix::Rows;

use crate::{
    Example, Lesson, Material, Source, Syllabus, request_in,
    windows::{self, Window},
};

/// A model's example is left out if a person has put one this like it on another route.
const CONTRADICTING: f32 = 0.85;

/// The stored examples that are in use: people's from the oldest on, then the judge's, and then the teacher's.
pub struct Teaching(Vec<Taught>);

struct Taught {
    text: String,
    digest: String,
    route: RouteId,
    author: Author,
    /// The routes that the teacher did not know of when it made this example.
    newcomers: Arc<[RouteId]>,
}

/// An example by the teacher, with the vector of its whole text.
pub struct Proposed {
    pub example: Example,
    pub vector: Vector,
    pub newcomers: Arc<[RouteId]>,
}

impl Taught {
    /// The whole text, and then the windows of a text that a person or the judge routed.
    fn windows(&self) -> Vec<Window<'_>> {
        let ends = windows::ends(&self.text);
        let whole = Window::spanning(&self.digest, &[&ends[..], &windows::middle(&self.text, &ends)].concat(), 0.0);
        [whole].into_iter().chain(ends.into_iter().filter(|_| self.author > Author::Tune)).collect()
    }

    fn example(&self, text: &str) -> Example {
        let source = match self.author {
            Author::Teacher => Source::Written,
            Author::Tune => Source::Labelled,
            _ => Source::Learned,
        };
        Example { text: text.into(), route: self.route, source }
    }
}

impl Teaching {
    pub fn new(learned: &[Learned], config: &Config) -> Self {
        let syllabus = Syllabus::of(config);
        let rolls = learned.iter().filter(|row| row.source == Author::Roll);
        let newcomers: HashMap<i64, Arc<[RouteId]>> =
            rolls.map(|roll| (roll.created_ms, syllabus.newcomers(roll).into())).collect();
        let mut learned: Vec<&Learned> = learned.iter().collect();
        learned.sort_by_key(|example| (std::cmp::Reverse(example.source), example.created_ms));
        let each = learned.into_iter().filter_map(|example| {
            let route = syllabus.route_of(example)?;
            let text = request_in(&example.text, config);
            let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(&example.text);
            let newcomers = newcomers.get(&example.created_ms).cloned().unwrap_or_default();
            let digest = windows::digest(text).into();
            Some(Taught { text: text.into(), digest, route, author: example.source, newcomers })
        });
        Self(each.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In lower case.
    pub fn corrected_texts(&self) -> HashSet<String> {
        self.0.iter().filter(|taught| taught.author == Author::Person).map(|it| it.text.to_lowercase()).collect()
    }

    /// The texts whose vectors `add_to` needs, in order.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(Taught::windows).flat_map(|window| window.pieces())
    }

    /// Adds the examples of people and of the judge. Returns the teacher's, which have yet to be vetted.
    pub fn add_to(self, material: &mut Material, vectors: Vec<Vector>) -> Vec<Proposed> {
        let mut vectors = vectors.into_iter();
        let mut of_people = Rows::zeros(0, material.reference.dimensions());
        let mut their_routes = Vec::new();
        let mut proposed = Vec::new();
        for taught in self.0 {
            let encoded = taught.windows().into_iter().map(|window| (window.text, window.vector(&mut vectors)));
            let mut windows: Vec<(&str, Vector)> = encoded.collect();
            let is_contradicted = |(_, vector): &(&str, Vector)| {
                let mut each = of_people.times(vector).into_iter().zip(&their_routes);
                each.any(|(cosine, route)| *route != taught.route && cosine >= CONTRADICTING)
            };
            if taught.author != Author::Person && windows.iter().any(is_contradicted) {
                continue;
            }
            let (whole, vector) = windows.remove(0);
            if taught.author <= Author::Tune {
                proposed.push(Proposed { example: taught.example(whole), vector, newcomers: taught.newcomers.clone() });
                continue;
            }
            if taught.author == Author::Person {
                material.corrections.add(&taught.text, taught.route);
                for (_, vector) in &windows {
                    of_people.values.extend_from_slice(vector);
                }
                their_routes.resize(of_people.count(), taught.route);
            }
            add_learned(material, &taught, vector, windows);
        }
        proposed
    }
}

fn add_learned(material: &mut Material, taught: &Taught, whole: Vector, mut windows: Vec<(&str, Vector)>) {
    let reference = &material.reference;
    if windows.len() > 1 {
        windows.retain(|(_, it)| reference.small_talk_likeness(it) < material.constants.caution.stock_phrase);
    }
    if windows.len() > 1 {
        let windows = windows.iter().map(|(_, vector)| reference.centred(vector)).collect();
        material.corrections.lessons.push(Lesson { route: taught.route, windows });
        material.side_examples.push((taught.example(&taught.digest), whole));
    } else if let Some((text, vector)) = windows.pop() {
        material.examples.push(taught.example(text));
        material.vectors.push(vector);
    }
}
