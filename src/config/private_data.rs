//! `private_data`, and where each guard lets what it catches go.

use std::sync::Arc;

use pointsman_sensitive::Exceptions;

use super::{Backend, RouteId, Tool};

#[derive(Default)]
pub struct PrivateData {
    pub except: Exceptions,
    /// What the config's own prompts, descriptions and utterances hold. The operator wrote those to be sent.
    pub written_in_config: Exceptions,
}

/// All that a guard with `contains` lets a request reach.
pub struct Seal {
    pub route: RouteId,
    pub name: Arc<str>,
    /// The guard has a fixed reply.
    pub blocks: bool,
    pub(super) backends: Vec<Arc<str>>,
    pub(super) tools: Vec<Arc<str>>,
}

impl Seal {
    pub fn admits(&self, backend: &Backend) -> bool {
        self.backends.contains(&backend.name)
    }

    pub fn admits_tool(&self, tool: &Tool) -> bool {
        self.tools.contains(&tool.name)
    }
}
