//! A decision as users read it, from `POST /v1/route` and `pointsman route`.

use std::sync::Arc;

use serde::Serialize;

use super::{Caller, Decision, Router, Target, scorer::probability};
use crate::{similarity::rounded, wire::Request};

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
        let (plan, name) = (decision.plan()?, |route: usize| self.config.routes[route].name.clone());
        let steps = plan.steps.iter().map(|step| Step {
            route: name(step.route),
            request: step.text.clone(),
            tools: step.tools.clone(),
        });
        let (action, calculation) = (plan.action, plan.calculation);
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
        let candidates = decision.scores.iter().flat_map(|scores| scores.candidates(|route| caller.allows(route)));
        let mut candidates = candidates.peekable();
        // The automatic threshold is on the evidence, which confidence shares with the route's rivals.
        let share =
            candidates.peek().map_or(1.0, |best| best.confidence / probability(best.evidence).max(f32::MIN_POSITIVE));
        let candidates = candidates.map(|candidate| Ranked {
            route: name(candidate.route),
            confidence: rounded(candidate.confidence),
            threshold: rounded(
                self.config.routes[candidate.route].min_confidence.unwrap_or(share * probability(decision.penalty)),
            ),
        });
        let nearest = decision
            .scores
            .iter()
            .flat_map(|scores| self.nearest(scores))
            .filter(|(example, _)| caller.allows(example.route) && (caller.is_admin || !example.is_learned));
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
            reasoning: decision.verdict.as_ref().map(|verdict| verdict.reasoning.clone()),
            plan: self.plan_of(decision),
            question: decision.question.clone(),
        }
    }
}
