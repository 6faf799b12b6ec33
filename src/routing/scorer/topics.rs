//! A classifier fitted to the routes' own utterances and the learned examples.

use std::sync::OnceLock;

use indexmap::IndexMap;

use pointsman_config::RouteId;
use pointsman_encoder::give_way;
use pointsman_similarity::{
    CompactRows,
    matrix::{Rows, largest},
};

use super::{
    Example, Role, Source, cells,
    expert::{Expert, Sample},
    fit::Fit,
    profile::Profiles,
    reference::{BACKGROUND, HARMLESS, Match, REQUESTS, Reference, SMALL_TALK, Stock},
};
use crate::{
    constants::{Constants, ForTopics},
    text::{exceeds, head},
};

/// The first words of a longer text name its task, and the rest its topic.
const OPENING: usize = 6;
/// How quickly a lone correction's evidence grows with likeness.
const CORRECTION_SLOPE: f32 = 20.0;
/// Fewer learned examples than this do not show how wide their route is.
const FEW_EXAMPLES: usize = 3;

pub struct Topics {
    constants: Constants,
    /// The examples, then the background that belongs to no route.
    pub vectors: CompactRows,
    /// Each example's class.
    classes: Vec<usize>,
    /// Each class's route.
    routes: Vec<RouteId>,
    /// For each class, whether it is only some corrections, which speak for nothing but texts like them.
    is_sparse: Vec<bool>,
    profiles: Profiles,
    /// Whether any route may be about a kind of task, so that the opening counts.
    has_tasks: bool,
    experts: Vec<Expert>,
    /// Each example's expert.
    homes: Vec<usize>,
    /// For each class, whether it blocks or gives a fixed reply.
    is_cautious: Vec<bool>,
    are_guards: bool,
    /// For each built-in text, the classes that want it. A route for greetings wants "hi".
    claims: Stock<Vec<OnceLock<Vec<usize>>>>,
}

/// A text, its centred vector, and the built-in texts that it is most like.
pub struct Probe<'a> {
    pub text: &'a str,
    pub vector: &'a [f32],
    pub stock: Stock<Match>,
}

pub struct Measures {
    /// One for each route, and a last one for the background.
    outputs: Vec<f32>,
    /// The same by the wording of the opening alone, where that counts.
    opening_outputs: Option<Vec<f32>>,
    closeness: Vec<f32>,
    /// With each example.
    pub cosines: Vec<f32>,
    /// The share of the text's wording that the examples have.
    pub coverage: f32,
}

impl Topics {
    /// `vectors` are centred. `misses` belong to none of the examples' routes.
    pub fn fit(
        examples: &[&Example],
        mut vectors: Rows,
        misses: &[(&Example, Vec<f32>)],
        roles: &[Role],
        reference: &Reference,
        constants: &Constants,
    ) -> Result<Self, String> {
        let own = &constants.topics;
        let mut members: IndexMap<RouteId, Vec<usize>> = IndexMap::new();
        for (row, example) in examples.iter().enumerate() {
            members.entry(example.route).or_default().push(row);
        }
        let mut classes: Vec<_> = examples.iter().filter_map(|example| members.get_index_of(&example.route)).collect();
        let (routes, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let profiles = Profiles::new(&vectors, &members, own);

        let background = BACKGROUND.iter().zip(reference.background.iter());
        let unrelated = background.filter(|(_, vector)| is_unrelated(vector, &vectors, &profiles, own));
        let mut texts: Vec<&str> = examples.iter().map(|example| example.text.as_str()).collect();
        let ridge_of = |example: &Example| if example.source == Source::Labelled { own.label_ridge } else { own.ridge };
        let mut ridges: Vec<f32> = examples.iter().map(|example| ridge_of(example)).collect();
        let unrelated: Vec<_> = unrelated.map(|(text, vector)| (text.as_str(), vector, own.ridge)).collect();
        let misses = misses.iter().map(|(miss, vector)| (&*miss.text, &vector[..], ridge_of(miss)));
        for (text, vector, ridge) in unrelated.into_iter().chain(misses) {
            ridges.push(ridge);
            texts.push(text);
            classes.push(routes.len());
            vectors.values.extend_from_slice(vector);
        }
        let sample = Sample { texts: &texts, vectors: &vectors, classes: &classes, ridges: &ridges, constants: own };
        let mut experts = Vec::new();
        let mut homes = vec![0; examples.len()];
        for cell in cells::divide(&vectors, examples.len())? {
            for example in &cell.own {
                homes[*example] = experts.len();
            }
            experts.push(Expert::fit(&sample, cell.members.into_iter().chain(examples.len()..texts.len()).collect())?);
            // The allocator would otherwise still hold this fit's matrices during the next.
            mimalloc::collect(true);
        }
        let is_sparse = routes.iter().zip(&members).map(|(route, rows)| {
            let are_learned = rows.iter().all(|row| examples[*row].source == Source::Learned);
            are_learned && (roles[*route].takes_far_more() || rows.len() < FEW_EXAMPLES)
        });
        let is_sparse: Vec<bool> = is_sparse.collect();
        let has_tasks = profiles.each.iter().zip(&is_sparse).any(|(it, is_sparse)| it.breadth > 0.0 && !is_sparse);
        classes.truncate(examples.len());
        Ok(Self {
            constants: *constants,
            has_tasks,
            vectors: CompactRows::collect(vectors.width, vectors.iter()),
            claims: reference.stock.each_ref().map(|rows| vec![OnceLock::new(); rows.count()]),
            is_cautious: routes.iter().map(|route| roles[*route].is_cautious).collect(),
            are_guards: routes.iter().all(|route| roles[*route].is_guard),
            classes,
            routes,
            is_sparse,
            profiles,
            experts,
            homes,
        })
    }

    pub fn too_alike(&self) -> impl Iterator<Item = (RouteId, RouteId)> {
        self.profiles.too_alike().into_iter().map(|(first, second)| (self.routes[first], self.routes[second]))
    }

    pub fn cosines(&self, vector: &[f32]) -> Vec<f32> {
        let mut cosines = self.vectors.times(vector);
        cosines.truncate(self.classes.len());
        cosines
    }

    pub fn measure(&self, text: &str, vector: &[f32]) -> Measures {
        let mut cosines = self.vectors.times(vector);
        let nearest = (0..self.classes.len()).max_by(|a, b| cosines[*a].total_cmp(&cosines[*b]));
        let expert = &self.experts[nearest.map_or(0, |example| self.homes[example])];
        give_way();
        let (outputs, coverage) = expert.predict(text, &cosines, self.routes.len() + 1);
        let opening = (self.has_tasks && exceeds(text, 2 * OPENING)).then(|| head(text, OPENING));
        let opening_outputs = opening.map(|opening| expert.predict(opening, &cosines, self.routes.len() + 1).0);
        cosines.truncate(self.classes.len());
        Measures { outputs, opening_outputs, closeness: self.profiles.centroids.times(vector), cosines, coverage }
    }

    /// Best first.
    pub fn fits(&self, probe: &Probe, whole: &Measures, reference: &Reference) -> Vec<Fit> {
        let own = &self.constants.topics;
        let opening = whole.opening_outputs.as_ref().unwrap_or(&whole.outputs);
        let nearest = self.nearest_of_each(&whole.cosines);
        let claims = [REQUESTS, SMALL_TALK, HARMLESS].map(|list| self.claims_on(list, probe.stock[list].0, reference));
        // More routes leave less room between them, so the same lead means more.
        let steepness = own.steepness + (self.routes.len() as f32).ln();
        let fits = self.profiles.each.iter().enumerate().map(|(class, profile)| {
            let blend = |whole: f32, opening: f32| whole + own.opening * profile.breadth * (opening - whole);
            let output = |class: usize| blend(whole.outputs[class], opening[class]);
            let closeness = whole.closeness[class];
            let [request, small_talk, harmless] =
                [REQUESTS, SMALL_TALK, HARMLESS].map(|list| match claims[list].contains(&class) {
                    true => 0.0,
                    false => (probe.stock[list].1 - nearest[class].max(own.outdone_floor)).max(0.0),
                });
            let outdone = if self.is_cautious[class] { self.constants.caution.outdone } else { own.outdone };
            let doubt = (outdone * (1.0 - profile.breadth) * request)
                .max(own.outdone_by_small_talk * small_talk)
                .max(if self.are_guards { outdone * harmless } else { 0.0 });
            let evidence = match self.is_sparse[class] {
                true => CORRECTION_SLOPE * (nearest[class] - self.constants.caution.corrected),
                false => profile.evidence(output(class), closeness, output(self.routes.len()), own) - doubt,
            };
            // A lone correction must not outrank the route of a text that it does not take.
            let handicap = if self.is_sparse[class] { evidence.min(0.0) } else { 0.0 };
            let rank = steepness * (output(class) + own.centroid * closeness) + handicap;
            Fit { route: self.routes[class], rank, evidence, closeness, rivalry: self.constants.reading.preset_rivalry }
        });
        let mut fits: Vec<_> = fits.collect();
        fits.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        fits
    }

    fn nearest_of_each(&self, cosines: &[f32]) -> Vec<f32> {
        let mut nearest = vec![-1.0_f32; self.routes.len()];
        for (class, cosine) in self.classes.iter().zip(cosines) {
            nearest[*class] = nearest[*class].max(*cosine);
        }
        nearest
    }

    fn claims_on(&self, list: usize, row: usize, reference: &Reference) -> &[usize] {
        let own = &self.constants.topics;
        let caution = &self.constants.caution;
        self.claims[list][row].get_or_init(|| {
            let vector = reference.stock[list].row(row);
            let nearest = self.nearest_of_each(&self.cosines(&vector));
            let closeness = self.profiles.centroids.times(&vector);
            let wants = |class: &usize| {
                let (share, least) = match self.is_cautious[*class] {
                    true => (caution.typical, caution.excusing),
                    false => (own.unrelated_share, own.claimed),
                };
                match list {
                    REQUESTS => {
                        nearest[*class] >= least || closeness[*class] >= share * self.profiles.each[*class].expected
                    }
                    SMALL_TALK => nearest[*class] >= own.claimed,
                    _ => nearest[*class] >= caution.excusing,
                }
            };
            (0..self.routes.len()).filter(wants).collect()
        })
    }
}

/// A background text that some route might want must not be taught as a miss.
fn is_unrelated(vector: &[f32], examples: &Rows, profiles: &Profiles, constants: &ForTopics) -> bool {
    let mut closeness = profiles.centroids.times(vector).into_iter().zip(&profiles.each);
    closeness.all(|(cosine, profile)| cosine < constants.unrelated_share * profile.expected)
        && largest(examples.times(vector)) < constants.claimed
}
