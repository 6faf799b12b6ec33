//! Where a request goes, and why.

use std::{collections::BTreeSet, sync::Arc};

use pointsman_config::{Backend, Config, RouteId};

use super::{
    judge::Verdict,
    plan::{Intent, Plan},
    scorer::Scores,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Guard,
    Pin,
    Continuation,
    Rule,
    Semantic,
    Context,
    Judge,
    Clarify,
    Default,
    Budget,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Guard => "guard",
            Self::Pin => "pin",
            Self::Continuation => "continuation",
            Self::Rule => "rule",
            Self::Semantic => "semantic",
            Self::Context => "context",
            Self::Judge => "judge",
            Self::Clarify => "clarify",
            Self::Default => "default",
            Self::Budget => "budget",
        }
    }
}

#[derive(Clone)]
pub enum Target {
    Route(RouteId),
    /// A backend, and then any fallbacks.
    Backends(Vec<Arc<Backend>>),
}

/// Which of its backends a route with `choose` or `split` takes.
#[derive(Clone)]
pub struct Choice {
    /// A position among the route's candidates, and in `expected`.
    pub candidate: usize,
    pub expected: Vec<Expectation>,
    pub reason: String,
    /// The user's turn that it holds for.
    pub turn: Option<u64>,
    /// What was seen of the request, for feedback to learn from.
    pub features: Option<Arc<[u8]>>,
}

#[derive(Clone, serde::Serialize)]
pub struct Expectation {
    pub backend: Arc<str>,
    /// `None` if the request has no text, or the encoder failed.
    pub score: Option<f64>,
    /// `None` if the backend has no price.
    pub cost: Option<f64>,
    /// Of a `split`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
}

#[derive(Clone)]
pub struct Decision {
    pub target: Target,
    pub stage: Stage,
    pub confidence: f32,
    /// Never holds the user's text, so it can be logged.
    pub reason: String,
    /// Texts were scored, and the cache had them all.
    pub cached: bool,
    /// The encoder failed, so this is not the decision that the config asks for.
    pub degraded: bool,
    /// The scores of the latest message, if it was scored.
    pub scores: Option<Arc<Scores>>,
    /// The evidence that the scored part of the message had to show.
    pub penalty: f32,
    /// Empty unless the message holds several requests.
    pub intents: Vec<Intent>,
    /// It was put to the judge, whatever came of that.
    pub was_judged: bool,
    pub verdict: Option<Arc<Verdict>>,
    /// What the user is asked, in place of an answer.
    pub question: Option<String>,
    pub choice: Option<Box<Choice>>,
}

impl Decision {
    pub(super) fn new(target: Target, stage: Stage, confidence: f32, reason: impl Into<String>) -> Self {
        Self {
            target,
            stage,
            confidence,
            reason: reason.into(),
            cached: false,
            degraded: false,
            scores: None,
            penalty: 0.0,
            intents: Vec::new(),
            was_judged: false,
            verdict: None,
            question: None,
            choice: None,
        }
    }

    pub fn route(&self) -> Option<RouteId> {
        match self.target {
            Target::Route(route) => Some(route),
            Target::Backends(_) => None,
        }
    }

    /// The routes that the message is most like, the best first.
    pub fn candidates(&self, most: usize) -> Vec<RouteId> {
        self.scores.iter().flat_map(|scores| scores.candidates(|_| true)).take(most).map(|it| it.route).collect()
    }

    /// The judge's plan, if it is to be carried out.
    pub fn plan(&self) -> Option<&Plan> {
        self.verdict.as_ref().filter(|_| self.stage == Stage::Judge)?.plan.as_ref()
    }

    /// The one that is tried first.
    pub fn backend<'a>(&'a self, config: &'a Config) -> Option<&'a Arc<Backend>> {
        let candidate = self.choice.as_ref().map(|choice| choice.candidate);
        match &self.target {
            Target::Route(route) => Some(config.routes[*route].action_with(candidate).model()?.backend()),
            Target::Backends(backends) => backends.first(),
        }
    }

    /// Sorted. One, unless the message holds several requests.
    pub fn routes(&self) -> Vec<RouteId> {
        let routes = self.intents.iter().map(|intent| intent.route).chain(self.route());
        routes.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The label, or the names of several routes in an order that the config's does not change.
    pub fn full_label(&self, config: &Config) -> String {
        let mut names: Vec<&str> = self.routes().into_iter().map(|route| &*config.routes[route].name).collect();
        names.sort_unstable();
        if names.is_empty() { self.label(config).to_string() } else { names.join(" + ") }
    }

    /// The route's name, or `backend/NAME` for a backend that the client chose.
    pub fn label(&self, config: &Config) -> Arc<str> {
        match &self.target {
            Target::Route(route) => config.routes[*route].name.clone(),
            Target::Backends(backends) => format!("backend/{}", backends[0].name).into(),
        }
    }
}
