//! Which routes the teacher writes examples for, and which stored examples hold under a config.

use std::collections::{HashMap, HashSet};

use pointsman_config::{Config, Route, RouteId};
use pointsman_context::storage::{Author, Learned};

/// How many examples the teacher writes for a route. One that has as many utterances needs none.
pub const EXAMPLES_FOR_ROUTE: usize = 40;
/// Bounds the teacher's cost, and the time of a fit.
const MAX_TAUGHT_ROUTES: usize = 200;
/// In hex digits. A written example's id is its route's edition, and then as much of its text's id.
const EDITION_LENGTH: usize = 12;

fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        // No text holds this byte.
        hasher.update(part.as_bytes()).update(&[0xFF]);
    }
    hasher.finalize().to_hex()[..EDITION_LENGTH].into()
}

/// Changes if the route is to mean something else.
fn meaning_of(route: &Route) -> String {
    digest([&*route.name, route.description.as_deref().unwrap_or_default()])
}

/// Stands for all that the teacher is told of a route.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Edition(String);

impl Edition {
    pub fn of(route: &Route) -> Self {
        Self(digest([&*meaning_of(route)].into_iter().chain(route.utterances.iter().map(String::as_str))))
    }

    /// `None` for a row that was not written for a route.
    pub fn behind(row: &Learned) -> Option<Self> {
        let is_written = matches!(row.source, Author::Teacher | Author::Struck | Author::Refusal);
        row.id.get(..EDITION_LENGTH).filter(|_| is_written).map(|start| Self(start.into()))
    }

    pub fn id_for(&self, text: &str) -> String {
        [&self.0, &Learned::id_of(text)[..EDITION_LENGTH]].concat()
    }
}

pub struct Syllabus<'a> {
    config: &'a Config,
    routes: HashMap<&'a str, RouteId>,
    /// Empty without a teacher.
    pub taught: Vec<(RouteId, Edition)>,
    editions: HashSet<Edition>,
}

impl<'a> Syllabus<'a> {
    pub fn of(config: &'a Config) -> Self {
        let count = |id: &RouteId| config.routes[*id].utterances.len();
        let wants = |id: &RouteId| config.goes_by_own_words(*id) && count(id) < EXAMPLES_FOR_ROUTE;
        let mut wanting: Vec<RouteId> =
            (0..config.routes.len()).filter(|id| config.routing.teacher.is_some() && wants(id)).collect();
        wanting.sort_by_key(count);
        wanting.truncate(MAX_TAUGHT_ROUTES);
        let taught: Vec<_> = wanting.into_iter().map(|id| (id, Edition::of(&config.routes[id]))).collect();
        let editions = taught.iter().map(|(_, edition)| edition.clone()).collect();
        Self { config, routes: config.route_names().zip(0..).collect(), taught, editions }
    }

    /// Whether the row was written for a route that is gone, or has changed since.
    pub fn is_outdated(&self, row: &Learned) -> bool {
        Edition::behind(row).is_some_and(|edition| !self.editions.contains(&edition))
    }

    /// The route that a stored row is an example of, if it is in use.
    pub fn route_of(&self, row: &Learned) -> Option<RouteId> {
        let route = *self.routes.get(&*row.route).filter(|_| row.source.is_of_examples() && !self.is_outdated(row))?;
        // No model moves a guard.
        Some(route).filter(|route| row.source > Author::Tune || !self.config.routes[*route].guard)
    }

    /// The row that goes with examples of this time, and notes which routes the teacher could choose from.
    pub fn roll(&self, created_ms: i64) -> Learned {
        let meanings: Vec<String> = self.config.routes.iter().map(meaning_of).collect();
        let id = Learned::id_of(&format!("roll {created_ms}"));
        Learned { id, created_ms, ..Learned::new(&meanings.join(" "), "", Author::Roll) }
    }

    /// The routes that are new, or mean something else, since a `roll` was made.
    pub fn newcomers(&self, roll: &Learned) -> Vec<RouteId> {
        let known: HashSet<&str> = roll.text.split(' ').collect();
        let is_new = |id: &RouteId| !known.contains(&*meaning_of(&self.config.routes[*id]));
        (0..self.config.routes.len()).filter(is_new).collect()
    }
}
