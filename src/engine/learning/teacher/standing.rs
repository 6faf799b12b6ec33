//! How far the teacher has got with a config's routes, as the stored rows show it.

use std::collections::{HashMap, HashSet};

use pointsman_config::{Config, RouteId};
use pointsman_context::storage::{Author, Learned};
use pointsman_routing::{Edition, Syllabus};

#[derive(Default)]
pub struct Standing {
    pub written: Vec<RouteId>,
    pub waiting: Vec<RouteId>,
    /// With why nothing of this teacher's is used for it.
    pub refused: Vec<(RouteId, String)>,
}

impl Standing {
    pub fn of(config: &Config, learned: &[Learned]) -> Self {
        let (refusals, others): (Vec<_>, Vec<_>) = learned.iter().partition(|row| row.source == Author::Refusal);
        let refusals: HashMap<&str, &str> = refusals.iter().map(|row| (&*row.id, &*row.text)).collect();
        let written: HashSet<Edition> = others.into_iter().filter_map(Edition::behind).collect();
        let mut standing = Self::default();
        for (route, edition) in Syllabus::of(config).taught {
            match refusals.get(&*refusal_id(&edition, config)) {
                _ if written.contains(&edition) => standing.written.push(route),
                Some(reason) => standing.refused.push((route, reason.to_string())),
                None => standing.waiting.push(route),
            }
        }
        standing
    }
}

/// Another teacher, or the same with another model, gets a chance of its own.
pub(super) fn refusal_id(edition: &Edition, config: &Config) -> String {
    let teacher = config.routing.teacher.as_ref().map(|teacher| teacher.backend());
    edition.id_for(&format!("refused {:?}", teacher.map(|backend| (&backend.name, backend.model()))))
}
