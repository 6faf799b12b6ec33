//! What a route does with a request.

use std::sync::Arc;

use super::{Backend, Gate, Knowledge, Model, Tool, ToolKind, ToolUse};

#[derive(Clone)]
pub enum Action {
    Reply(String),
    Forward(Model),
    Tools(Box<ToolUse>),
    /// One tool, called with no model.
    Service(Arc<Tool>),
    Knowledge(Box<Grounding>),
}

/// How a route answers from documents.
#[derive(Clone)]
pub struct Grounding {
    pub source: Arc<Knowledge>,
    /// `None` returns the passages themselves.
    pub model: Option<Model>,
    pub top_k: usize,
    pub gate: Gate,
    /// Set unless the gate is off.
    pub long_context: Option<Model>,
    pub min_score: f64,
    pub passages_prompt: Option<String>,
    pub documents_prompt: Option<String>,
    pub evaluate_prompt: Option<String>,
}

impl Action {
    pub fn model(&self) -> Option<&Model> {
        match self {
            Self::Reply(_) | Self::Service(_) => None,
            Self::Knowledge(grounding) => grounding.model.as_ref(),
            Self::Forward(model) => Some(model),
            Self::Tools(usage) => Some(&usage.model),
        }
    }

    /// The models that write its answers.
    pub fn answering_models(&self) -> impl Iterator<Item = &Model> {
        let long_context = if let Self::Knowledge(grounding) = self { grounding.long_context.as_ref() } else { None };
        self.model().into_iter().chain(long_context)
    }

    /// Those, and its agents.
    pub fn all_models(&self) -> impl Iterator<Item = &Model> {
        self.answering_models().chain(self.tools().iter().filter_map(|tool| tool.agent()))
    }

    pub fn tools(&self) -> &[Arc<Tool>] {
        match self {
            Self::Tools(usage) => &usage.tools,
            Self::Service(tool) => std::slice::from_ref(tool),
            _ => &[],
        }
    }

    /// The same, with other backends to answer.
    pub(super) fn with_backends(&self, backends: &[Arc<Backend>]) -> Self {
        let mut action = self.clone();
        let models = match &mut action {
            Self::Forward(model) => [Some(model), None],
            Self::Tools(usage) => [Some(&mut usage.model), usage.writer.as_mut()],
            Self::Knowledge(grounding) => [grounding.model.as_mut(), None],
            Self::Reply(_) | Self::Service(_) => [None, None],
        };
        for model in models.into_iter().flatten() {
            model.backends = backends.into();
        }
        action
    }

    /// Whether it looks things up by the meaning of a request.
    pub fn searches(&self) -> bool {
        match self {
            Self::Tools(usage) if usage.max_tools.is_some() || !usage.examples.is_empty() => true,
            _ => self.knowledge().iter().any(|source| !source.roots.is_empty()),
        }
    }

    /// The knowledge bases that it reads. One may be listed more than once.
    pub fn knowledge(&self) -> Vec<&Arc<Knowledge>> {
        match self {
            Self::Knowledge(grounding) => vec![&grounding.source],
            Self::Tools(usage) => {
                let sources = usage.tools.iter().filter_map(|tool| match &tool.kind {
                    ToolKind::Knowledge(source, _) => Some(source),
                    _ => None,
                });
                sources.collect()
            }
            _ => Vec::new(),
        }
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Reply(_) => out.write_str("a fixed reply"),
            Self::Forward(model) => out.write_str(&model.backend().name),
            Self::Tools(usage) => write!(out, "{} with tools", usage.model.backend().name),
            Self::Knowledge(grounding) => match &grounding.model {
                Some(model) => write!(out, "{} with {}", model.backend().name, grounding.source.name),
                None => write!(out, "passages of {}", grounding.source.name),
            },
            Self::Service(tool) => write!(out, "the tool {}", tool.name),
        }
    }
}
