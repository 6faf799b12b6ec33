//! Where a request goes, and why.

use std::sync::Arc;

use super::{
    judge::{Plan, Verdict},
    scorer::Scores,
};
use crate::config::{Backend, Config, RouteId};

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
        }
    }
}

#[derive(Clone)]
pub enum Target {
    Route(RouteId),
    Backend(Arc<Backend>),
}

/// One of several requests in a message.
#[derive(Clone)]
pub struct Intent {
    pub route: RouteId,
    pub text: String,
    /// The route's tools that a plan recommends.
    pub tools: Vec<String>,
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
        }
    }

    pub fn route(&self) -> Option<RouteId> {
        match self.target {
            Target::Route(route) => Some(route),
            Target::Backend(_) => None,
        }
    }

    /// The judge's plan, if it is to be carried out.
    pub fn plan(&self) -> Option<&Plan> {
        self.verdict.as_ref().filter(|_| self.stage == Stage::Judge)?.plan.as_ref()
    }

    /// The route's name, or `backend/NAME` for a pinned backend.
    pub fn label(&self, config: &Config) -> Arc<str> {
        match &self.target {
            Target::Route(route) => config.routes[*route].name.clone(),
            Target::Backend(backend) => format!("backend/{}", backend.name).into(),
        }
    }
}
