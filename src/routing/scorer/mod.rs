//! Scores a text against the routes' utterances, presets and guards. `docs/routing.md` explains the method.

mod broad;
mod cells;
mod corrections;
mod expert;
mod fit;
mod kinds;
mod map;
mod material;
mod presets;
mod profile;
mod reference;
mod scores;
mod topics;

use std::sync::{Arc, OnceLock};

use rten::ThreadPool;

use pointsman_config::{Config, RouteId};
use pointsman_context::storage::Vector;
use pointsman_encoder::{Encoder, give_way};
use pointsman_similarity::matrix::{Rows, largest};

use super::{constants::Constants, windows};
use broad::Broad;
pub use broad::{Description, Themes, facets, widths};
pub use corrections::{Corrections, Guise, Lesson};
pub use kinds::Kinds;
pub use map::Point;
pub use material::{Example, Material, Role, Source};
use presets::Presets;
pub use reference::Reference;
use reference::{REQUESTS, closest};
pub use scores::{Candidate, Scores, probability};
use topics::{Probe, Topics};

const KEPT_NEAREST: usize = 16;
/// Of the teacher's examples that belong to no utterances. Every cell is fitted to them all.
const MAX_MISSES: usize = 400;

pub struct Scorer {
    pub constants: Constants,
    /// Those of the material, then the utterances of the routes' presets.
    pub examples: Vec<Example>,
    /// How many of them are the material's.
    own: usize,
    side_examples: Vec<Example>,
    pub corrections: Corrections,
    reference: Arc<Reference>,
    topics: Option<Topics>,
    broad: Option<Broad>,
    /// Fitted to the guards' examples alone, so that no edit to another route moves them.
    guards: Option<Topics>,
    presets: Option<Presets>,
    roles: Vec<Role>,
    map: OnceLock<Vec<Point>>,
}

/// On one thread, so that a refit leaves the other cores to requests.
pub fn on_one_core<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    ThreadPool::with_num_threads(1).run(work)
}

impl Scorer {
    pub fn fit(material: Material, config: &Config) -> Result<Self, String> {
        let roles = Role::all_in(config);
        let broad = Broad::fit(&material, &roles)?;
        let Material { mut examples, vectors, side_examples, corrections, reference, kinds, constants, .. } = material;
        let is_miss = |it: &&(Example, Vector)| it.0.source.is_a_models() && roles[it.0.route].takes_far_more();
        let misses = side_examples.iter().filter(is_miss).filter(|(example, _)| windows::is_window(&example.text));
        let misses = misses.take(MAX_MISSES).map(|(example, vector)| (example, reference.centred(vector)));
        let topics_of = |is_member: &dyn Fn(&Role) -> bool, misses: Vec<(&Example, Vec<f32>)>| {
            let members = examples.iter().zip(&vectors).filter(|(example, _)| is_member(&roles[example.route]));
            let (members, vectors): (Vec<&Example>, Vec<&Vector>) = members.unzip();
            let vectors = Rows::collect(reference.dimensions(), vectors.iter().map(|it| reference.centred(it)));
            let fit = || Topics::fit(&members, vectors, &misses, &roles, &reference, &constants);
            (!members.is_empty()).then(fit).transpose()
        };
        let topics = topics_of(&|_| true, misses.collect())?;
        let guards = topics_of(&|role| role.is_guard, Vec::new())?;
        let own = examples.len();
        let presets = kinds.map(|kinds| Presets::new(kinds, config, &constants.reading));
        examples.extend(Presets::examples(config));
        Ok(Self {
            constants,
            examples,
            own,
            side_examples: side_examples.into_iter().map(|(example, _)| example).collect(),
            corrections,
            reference,
            topics,
            broad,
            guards,
            presets,
            roles,
            map: OnceLock::new(),
        })
    }

    /// Whether a fit would give this scorer again.
    pub fn is_fit_of(&self, material: &Material, config: &Config) -> bool {
        self.examples[..self.own] == material.examples
            && self.side_examples.iter().eq(material.side_examples.iter().map(|(example, _)| example))
            && (&self.corrections, self.constants) == (&material.corrections, material.constants)
            && self.roles == Role::all_in(config)
    }

    pub fn kinds(&self) -> Option<&Arc<Kinds>> {
        self.presets.as_ref().map(|presets| &presets.kinds)
    }

    pub fn has_broad_routes(&self) -> bool {
        self.broad.is_some()
    }

    pub fn has_topics(&self) -> bool {
        self.topics.is_some() || self.broad.is_some()
    }

    pub fn dimensions(&self) -> usize {
        self.reference.dimensions()
    }

    /// From 0 for a route about one thing, to 1 for a route about a whole subject or a kind of task.
    pub fn width(&self, route: RouteId) -> f32 {
        self.broad.as_ref().map_or(0.0, |broad| broad.width(route))
    }

    pub fn too_alike(&self) -> impl Iterator<Item = (RouteId, RouteId)> {
        self.topics.iter().flat_map(Topics::too_alike)
    }

    pub fn score(&self, text: &str, vector: &[f32], encoder: &Encoder) -> Scores {
        let reference = &self.reference;
        let caution = &self.constants.caution;
        let vector = reference.centred(vector);
        let stock = reference.stock.each_ref().map(|rows| closest(rows, &vector));
        let probe = Probe { text, vector: &vector, stock };
        let score_with = |topics: &Topics| {
            give_way();
            let measures = topics.measure(probe.text, probe.vector);
            (topics.fits(&probe, &measures, reference), measures)
        };
        let mut scores = Scores::default();
        let mut cosines = vec![-1.0; self.own];
        let mut coverage = 0.0;
        let mut familiarity = largest(stock.map(|it| it.1));
        if let Some((fits, measures)) = self.topics.as_ref().filter(|_| windows::is_window(text)).map(score_with) {
            scores.topics = fits;
            cosines = measures.cosines;
            coverage = measures.coverage;
            scores.topics.retain(|fit| !self.roles[fit.route].is_guard);
            let is_excused = nearest(&cosines).first().is_some_and(|(example, cosine)| {
                let Example { route, source, .. } = &self.examples[*example];
                *cosine >= caution.excusing && !self.roles[*route].is_guard && !source.is_a_models()
            });
            scores.guards = self.guards.as_ref().filter(|_| !is_excused).map(|it| score_with(it).0).unwrap_or_default();
        } else if let Some(topics) = &self.topics {
            cosines = topics.cosines(&vector);
        }
        if let Some(broad) = &self.broad {
            let guess = broad.guess(text, &vector);
            scores.topics = broad.joined(scores.topics, &guess);
            familiarity = familiarity.max(guess.familiarity);
        }
        if let Some(presets) = &self.presets {
            let guess = presets.kinds.guess(text, &vector, encoder);
            let (shares, guards) = presets.share_out(&guess);
            scores.presets = shares;
            scores.guards.extend(guards);
            cosines.extend(presets.rows.iter().map(|row| guess.cosines[*row]));
            coverage = guess.coverage.max(coverage);
            familiarity = familiarity.max(largest(guess.cosines));
        }
        give_way();
        scores.nearest = nearest(&cosines);
        let familiarity = familiarity.max(scores.nearest.first().map_or(0.0, |(_, cosine)| *cosine));
        // All texts in a script that the encoder lacks get much the same vector, so only their wording tells.
        let trust = if encoder.can_read(text) { familiarity / caution.familiar } else { coverage / caution.legible };
        let follow_up = reference.follow_up(&vector);
        let everyday = stock[REQUESTS].1;
        Scores { trust: trust.clamp(0.0, 1.0), follow_up, everyday, vector, ..scores }.ranked()
    }

    /// The centred vector of an example.
    fn vector_of(&self, example: usize) -> Vec<f32> {
        let of_preset = || {
            let presets = self.presets.as_ref()?;
            Some(presets.kinds.vectors.row(presets.rows[example.checked_sub(self.own)?]))
        };
        of_preset().or_else(|| self.topics.as_ref().map(|topics| topics.vectors.row(example))).unwrap_or_default()
    }

    /// With each example.
    fn cosines(&self, vector: &[f32]) -> Vec<f32> {
        let of_presets = self.presets.iter().flat_map(|presets| {
            let all = presets.kinds.vectors.times(vector);
            presets.rows.iter().map(move |row| all[*row])
        });
        self.topics.iter().flat_map(|topics| topics.cosines(vector)).chain(of_presets).collect()
    }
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
