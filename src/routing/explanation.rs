//! A decision as users read it, from `POST /v1/route` and `pointsman route`.

use std::sync::Arc;

use serde::Serialize;

use super::{Decision, Query, Router, Target, rounded};

const SHOWN_CANDIDATES: usize = 10;
const SHOWN_NEAREST: usize = 5;

#[derive(Serialize)]
pub struct Explanation {
    pub route: Arc<str>,
    pub stage: &'static str,
    pub confidence: f64,
    pub backend: Option<Arc<str>>,
    pub cached: bool,
    pub reason: String,
    pub candidates: Vec<Ranked>,
    pub nearest: Vec<Neighbour>,
    pub intents: Vec<Part>,
}

#[derive(Serialize)]
pub struct Ranked {
    pub route: Arc<str>,
    pub confidence: f64,
}

#[derive(Serialize)]
pub struct Neighbour {
    pub text: String,
    pub route: Arc<str>,
    pub similarity: f64,
}

#[derive(Serialize)]
pub struct Part {
    pub route: Arc<str>,
    pub text: String,
}

impl Router {
    pub fn explain(&self, query: &Query, decision: &Decision) -> Explanation {
        let name = |route: usize| self.config.routes[route].name.clone();
        let route = decision.label(&self.config);
        let candidates = decision.scores.iter().flat_map(|scores| scores.candidates(|route| query.allows(route)));
        let candidates = candidates
            .map(|candidate| Ranked { route: name(candidate.route), confidence: rounded(candidate.confidence) });
        let nearest = decision
            .scores
            .iter()
            .flat_map(|scores| self.nearest(scores))
            .filter(|(example, _)| query.allows(example.route));
        let nearest = nearest.map(|(example, cosine)| Neighbour {
            text: example.text.clone(),
            route: name(example.route),
            similarity: rounded(cosine),
        });
        let mut intents: Vec<Part> = decision
            .intents
            .iter()
            .map(|intent| Part { route: name(intent.route), text: intent.text.clone() })
            .collect();
        if intents.is_empty() {
            intents.push(Part { route: route.clone(), text: query.request.latest_user_text().into() });
        }
        let backend = match &decision.target {
            Target::Route(route) => self.config.routes[*route].backend(),
            Target::Backend(backend) => Some(backend),
        };
        Explanation {
            route,
            stage: decision.stage.name(),
            confidence: rounded(decision.confidence),
            backend: backend.map(|backend| backend.name.clone()),
            cached: decision.cached,
            reason: decision.reason.clone(),
            candidates: candidates.take(SHOWN_CANDIDATES).collect(),
            nearest: nearest.take(SHOWN_NEAREST).collect(),
            intents,
        }
    }
}
