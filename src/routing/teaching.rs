//! What each learned example teaches the scorer.

use std::collections::HashSet;

use pointsman_config::{Config, RouteId};
use pointsman_context::storage::{Learned, Teacher, Vector};
use pointsman_similarity::matrix::Rows;

use crate::{Example, Lesson, Material, request_in, windows};

/// The judge's example is left out if a person has put one this like it on another route.
const CONTRADICTING: f32 = 0.85;

/// The learned examples whose routes exist: people's from the oldest on, and then the judge's.
pub struct Teaching(Vec<Taught>);

struct Taught {
    text: String,
    route: RouteId,
    source: Teacher,
}

impl Teaching {
    pub fn new(learned: &[Learned], config: &Config) -> Self {
        let mut learned: Vec<&Learned> = learned.iter().collect();
        learned.sort_by_key(|example| (example.source == Teacher::Judge, example.created_ms));
        let each = learned.into_iter().filter_map(|example| {
            let text = request_in(&example.text, config);
            let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(&example.text);
            let route = config.route_named(&example.route)?;
            Some(Taught { text: text.into(), route, source: example.source })
        });
        Self(each.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In lower case.
    pub fn corrected_texts(&self) -> HashSet<String> {
        self.0.iter().filter(|taught| taught.source == Teacher::Person).map(|it| it.text.to_lowercase()).collect()
    }

    /// The texts whose vectors `add_to` needs, in order.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|taught| windows::ends(&taught.text)).flat_map(|window| window.pieces())
    }

    pub fn add_to(self, material: &mut Material, vectors: Vec<Vector>) {
        let mut vectors = vectors.into_iter();
        let reference = &material.reference;
        let mut of_people = Rows::zeros(0, reference.dimensions());
        let mut their_routes = Vec::new();
        for Taught { text, route, source } in self.0 {
            let encoded = windows::ends(&text).into_iter().map(|it| (it.text.to_string(), it.vector(&mut vectors)));
            let mut windows: Vec<(String, Vector)> = encoded.collect();
            let is_contradicted = |(_, vector): &(String, Vector)| {
                of_people.times(vector).iter().zip(&their_routes).any(|(it, own)| *own != route && *it >= CONTRADICTING)
            };
            match source {
                Teacher::Judge if windows.iter().any(is_contradicted) => continue,
                Teacher::Judge => {}
                Teacher::Person => {
                    material.corrections.add(&text, route);
                    for (_, vector) in &windows {
                        of_people.values.extend_from_slice(vector);
                    }
                    their_routes.resize(of_people.count(), route);
                }
            }
            if windows.len() > 1 {
                windows.retain(|(_, it)| reference.small_talk_likeness(it) < material.constants.caution.stock_phrase);
            }
            if windows.len() > 1 {
                let windows = windows.iter().map(|(_, vector)| reference.centred(vector)).collect();
                material.corrections.lessons.push(Lesson { route, windows });
            } else if let Some((text, vector)) = windows.pop() {
                material.examples.push(Example { text, route, is_learned: true });
                material.vectors.push(vector);
            }
        }
    }
}
