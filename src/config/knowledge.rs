//! Knowledge bases, and the routes that answer from them, as they are resolved.

use std::{path::PathBuf, sync::Arc};

use globset::GlobMatcher;

use super::{Gate, Model, Tool};

pub struct Knowledge {
    pub name: Arc<str>,
    pub roots: Arc<[Root]>,
    pub retriever: Option<Arc<Tool>>,
}

/// One entry of `paths`: a file, or a folder with the glob that its files must match.
pub struct Root {
    /// As it is written in the config.
    pub named: String,
    pub path: PathBuf,
    pub glob: Option<GlobMatcher>,
}

/// How a route answers from documents.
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

/// What a model can do with a knowledge base that is among its tools.
#[derive(Clone, Copy)]
pub enum Lookup {
    Search,
    List,
    Get,
}
