//! A decision as users read it, from `POST /v1/route` and `pointsman route`.

use std::sync::Arc;

use serde::Serialize;

use pointsman_config::RouteId;
use pointsman_similarity::rounded;
use pointsman_wire::Request;

use super::{
    Caller, Decision, Expectation, Router,
    scorer::{Candidate, probability},
};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Vec<Expectation>>,
}

#[derive(Serialize)]
pub struct PlanView {
    pub goal: String,
    pub action: bool,
    pub calculation: bool,
    pub steps: Vec<Step>,
    pub fallback: Option<Arc<str>>,
}

#[derive(Serialize)]
pub struct Step {
    pub route: Arc<str>,
    pub request: String,
    pub tools: Vec<String>,
}

#[derive(Serialize)]
pub struct Ranked {
    pub route: Arc<str>,
    pub confidence: f64,
    /// The confidence that the best route needs on this message.
    pub threshold: f64,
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
    pub fn plan_of(&self, decision: &Decision) -> Option<PlanView> {
        let plan = decision.plan()?;
        let name = |route: usize| self.config.routes[route].name.clone();
        let steps = plan.steps.iter().map(|step| Step {
            route: name(step.route),
            request: step.text.clone(),
            tools: step.tools.clone(),
        });
        let action = plan.action;
        let calculation = plan.calculation;
        Some(PlanView {
            goal: plan.goal.clone(),
            action,
            calculation,
            steps: steps.collect(),
            fallback: plan.fallback.map(name),
        })
    }

    pub fn explain(&self, request: &Request, caller: &Caller, decision: &Decision) -> Explanation {
        let name = |route: usize| self.config.routes[route].name.clone();
        let route = decision.label(&self.config);
        let (others, guards) = decision.scores.as_ref().map_or_else(Default::default, |scores| {
            (scores.candidates(|route| caller.allows(route)).collect::<Vec<_>>(), scores.guards().collect::<Vec<_>>())
        });
        // The automatic threshold is on the evidence, which confidence shares with the route's rivals.
        let threshold = |best: &Candidate, route: RouteId| {
            let share = best.confidence / probability(best.evidence).max(f32::MIN_POSITIVE);
            let automatic = match best.is_preset {
                true => best.otherwise * self.evidence_needed(route).exp(),
                false => share * probability(decision.penalty + self.evidence_needed(route)),
            };
            rounded(self.config.routes[route].min_confidence.unwrap_or(automatic.min(1.0)))
        };
        let ranked = |candidate: &Candidate, best: &Candidate| Ranked {
            route: name(candidate.route),
            confidence: rounded(candidate.confidence),
            threshold: threshold(best, candidate.route),
        };
        let mut candidates: Vec<Ranked> =
            others.iter().take(SHOWN_CANDIDATES).map(|it| ranked(it, &others[0])).collect();
        for guard in guards.iter().filter(|guard| caller.allows(guard.route)) {
            let is_chosen = decision.route() == Some(guard.route);
            let lower = candidates.iter().skip(1).position(|other| other.confidence < rounded(guard.confidence));
            candidates
                .insert(if is_chosen { 0 } else { lower.map_or(candidates.len(), |at| at + 1) }, ranked(guard, guard));
        }
        candidates.truncate(SHOWN_CANDIDATES);
        let nearest =
            decision.scores.iter().flat_map(|scores| self.nearest(scores)).filter(|(example, _)| {
                caller.allows(example.route) && (caller.is_admin || !example.source.is_private())
            });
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
            intents.push(Part { route: route.clone(), text: request.latest_user_text().into() });
        }
        Explanation {
            route,
            stage: decision.stage.name(),
            confidence: rounded(decision.confidence),
            backend: decision.backend(&self.config).map(|backend| backend.name.clone()),
            cached: decision.cached,
            reason: decision.reason.clone(),
            candidates,
            nearest: nearest.take(SHOWN_NEAREST).collect(),
            intents,
            reasoning: decision.verdict.as_ref().map(|verdict| verdict.reasoning.clone()),
            plan: self.plan_of(decision),
            question: decision.question.clone(),
            choice: decision.choice.as_ref().map(|choice| choice.expected.clone()),
        }
    }
}
