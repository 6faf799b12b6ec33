//! A classifier fitted to the routes' utterances. `docs/routing.md` explains the method.

mod cells;
mod cholesky;
mod expert;
mod map;
mod profile;
mod quick;
mod scores;

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rten::ThreadPool;

use crate::{
    config::RouteId,
    encoder::{Encoder, Vector},
    similarity::{
        CompactRows,
        matrix::{Rows, largest, normalised, sum},
    },
};
use expert::{Expert, Sample};
pub use map::Point;
use profile::Profiles;
pub use scores::{Candidate, Scores, probability};

/// Everyday requests on all kinds of topic. They show the scorer what "none of these" looks like.
const BACKGROUND: &str = include_str!("background.txt");
const FOLLOW_UPS: &str = include_str!("follow_ups.txt");

const CENTROID_WEIGHT: f32 = 0.3;
/// The weight of a text's opening words on a broad route, where they name the task.
const OPENING_WEIGHT: f32 = 0.5;
const KEPT_NEAREST: usize = 16;

#[derive(Clone, PartialEq)]
pub struct Example {
    pub text: String,
    pub route: RouteId,
    /// It is some user's text, which only the admin may see.
    pub is_learned: bool,
}

/// A text with its vector.
#[derive(Clone, Copy)]
pub struct Encoded<'a>(pub &'a str, pub &'a [f32]);

pub struct Scorer {
    pub examples: Vec<Example>,
    /// The mean of the background. Measured from here, unrelated texts are at right angles under any encoder.
    origin: Vec<f32>,
    /// The examples, then the background that belongs to no route.
    vectors: CompactRows,
    follow_ups: CompactRows,
    /// Each class's route.
    routes: Vec<RouteId>,
    profiles: Profiles,
    broad: BTreeSet<RouteId>,
    experts: Vec<Expert>,
    /// Each example's expert.
    homes: Vec<usize>,
    quick: Option<quick::Quick>,
    map: std::sync::OnceLock<Vec<Point>>,
}

impl Scorer {
    /// The texts whose vectors `fit` needs, in order.
    pub fn texts(examples: &[Example]) -> impl Iterator<Item = &str> {
        examples.iter().map(|example| example.text.as_str()).chain(BACKGROUND.lines()).chain(FOLLOW_UPS.lines())
    }

    pub fn fit(examples: Vec<Example>, vectors: &[Vector], encoder: &Encoder) -> Result<Self, String> {
        // One thread, so that a refit leaves the other cores to requests.
        ThreadPool::with_num_threads(1).run(|| Self::fit_here(examples, vectors, encoder))
    }

    fn fit_here(examples: Vec<Example>, vectors: &[Vector], encoder: &Encoder) -> Result<Self, String> {
        let width = vectors.first().map_or(0, |vector| vector.len());
        if vectors.iter().any(|vector| vector.len() != width) {
            return Err("the stored vectors differ in length from the encoder's. Use a new store".into());
        }
        let (own, reference) = vectors.split_at(examples.len());
        let (background, follow_ups) = reference.split_at(BACKGROUND.lines().count());
        let mut origin = sum(width, background.iter().map(|vector| &**vector));
        origin.iter_mut().for_each(|value| *value /= background.len() as f32);
        let centre_all =
            |vectors: &[Vector]| Rows::collect(width, vectors.iter().map(|vector| centred(vector, &origin)));
        let (mut vectors, background, follow_ups) = (centre_all(own), centre_all(background), centre_all(follow_ups));

        let mut members: IndexMap<RouteId, Vec<usize>> = IndexMap::new();
        examples.iter().enumerate().for_each(|(row, example)| members.entry(example.route).or_default().push(row));
        let mut classes: Vec<_> = examples.iter().filter_map(|example| members.get_index_of(&example.route)).collect();
        let (routes, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let profiles = Profiles::new(&vectors, &members);

        let unrelated =
            BACKGROUND.lines().zip(background.iter()).filter(|(_, vector)| is_unrelated(vector, &vectors, &profiles));
        let mut texts: Vec<&str> = examples.iter().map(|example| example.text.as_str()).collect();
        for (text, vector) in unrelated.collect::<Vec<_>>() {
            texts.push(text);
            classes.push(routes.len());
            vectors.values.extend_from_slice(vector);
        }
        let sample = Sample { texts: &texts, vectors: &vectors, classes: &classes };
        let (mut experts, mut homes) = (Vec::new(), vec![0; examples.len()]);
        for cell in cells::divide(&vectors, examples.len())? {
            cell.own.iter().for_each(|example| homes[*example] = experts.len());
            experts.push(Expert::fit(&sample, cell.members.into_iter().chain(examples.len()..texts.len()).collect())?);
            // The allocator would otherwise still hold this fit's matrices during the next.
            mimalloc::collect(true);
        }
        // With more examples than one expert takes, comparing with them all would save little.
        let quick =
            (experts.len() == 1).then(|| quick::Quick::fit(&experts[0], &sample, routes.len(), encoder)).flatten();
        let broad = routes.iter().zip(&profiles.each).filter(|(_, profile)| profile.breadth > 0.0);
        Ok(Self {
            broad: broad.map(|(route, _)| *route).collect(),
            quick,
            examples,
            origin,
            vectors: CompactRows::collect(width, vectors.iter()),
            follow_ups: CompactRows::collect(width, follow_ups.iter()),
            routes,
            profiles,
            experts,
            homes,
            map: Default::default(),
        })
    }

    pub fn dimensions(&self) -> usize {
        self.origin.len()
    }

    /// Whether `score` has a use for a text's opening words.
    pub fn reads_openings(&self) -> bool {
        !self.broad.is_empty()
    }

    /// Whether the route is about a kind of task, and not one topic.
    pub fn is_broad(&self, route: RouteId) -> bool {
        self.broad.contains(&route)
    }

    pub fn too_alike(&self) -> impl Iterator<Item = (RouteId, RouteId)> {
        self.profiles.too_alike().into_iter().map(|(first, second)| (self.routes[first], self.routes[second]))
    }

    pub fn score(&self, text: Encoded, opening: Option<Encoded>) -> Scores {
        let (whole, opening) = (self.measure(text), opening.map(|opening| self.measure(opening)));
        let opening = opening.as_ref().unwrap_or(&whole);
        // More routes leave less room between them, so the same lead means more.
        let steepness = 10.0 + (self.routes.len() as f32).ln();
        let fits = self.profiles.each.iter().enumerate().map(|(class, profile)| {
            let blend = |whole: f32, opening: f32| whole + OPENING_WEIGHT * profile.breadth * (opening - whole);
            let output = |class: usize| blend(whole.outputs[class], opening.outputs[class]);
            let closeness = blend(whole.closeness[class], opening.closeness[class]);
            scores::Fit {
                route: self.routes[class],
                rank: steepness * (output(class) + CENTROID_WEIGHT * closeness),
                evidence: profile.evidence(output(class), closeness, output(self.routes.len())),
                closeness,
            }
        });
        let mut fits: Vec<_> = fits.collect();
        fits.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        let follow_up = largest(self.follow_ups.times(&whole.vector));
        Scores::new(whole.vector, fits, whole.nearest, follow_up)
    }

    fn measure(&self, Encoded(text, vector): Encoded) -> Measures {
        let vector = centred(vector, &self.origin);
        let cosines = self.vectors.times(&vector);
        let nearest = nearest(&cosines[..self.examples.len()]);
        let expert = &self.experts[nearest.first().map_or(0, |(example, _)| self.homes[*example])];
        let outputs = expert.predict(text, &cosines, self.routes.len() + 1);
        Measures { outputs, closeness: self.profiles.centroids.times(&vector), vector, nearest }
    }
}

struct Measures {
    vector: Vec<f32>,
    /// One for each route, and a last one for the background.
    outputs: Vec<f32>,
    closeness: Vec<f32>,
    nearest: Vec<(usize, f32)>,
}

fn centred(vector: &[f32], origin: &[f32]) -> Vec<f32> {
    normalised(vector.iter().zip(origin).map(|(value, origin)| value - origin).collect())
}

/// A background text that some route might want must not be taught as a miss.
fn is_unrelated(vector: &[f32], examples: &Rows, profiles: &Profiles) -> bool {
    let mut closeness = profiles.centroids.times(vector).into_iter().zip(&profiles.each);
    closeness.all(|(cosine, profile)| cosine < (0.65 * profile.expected).max(0.2))
        && largest(examples.times(vector)) < 0.55
}

fn nearest(cosines: &[f32]) -> Vec<(usize, f32)> {
    let mut nearest: Vec<(usize, f32)> = Vec::with_capacity(KEPT_NEAREST + 1);
    for (example, cosine) in cosines.iter().enumerate() {
        if nearest.get(KEPT_NEAREST - 1).is_none_or(|(_, least)| cosine > least) {
            nearest.insert(nearest.partition_point(|(_, other)| other >= cosine), (example, *cosine));
            nearest.truncate(KEPT_NEAREST);
        }
    }
    nearest
}
