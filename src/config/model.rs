//! A backend together with the prompt and params with which a route asks it.

use std::sync::Arc;

use serde_json::{Map, Value};

use pointsman_wire::Request;

use super::Backend;

/// A backend, and how a route asks it.
#[derive(Clone)]
pub struct Model {
    /// The backend, and then its fallbacks.
    pub backends: Vec<Arc<Backend>>,
    pub prompt: Option<String>,
    pub params: Map<String, Value>,
}

impl Model {
    /// With no prompt and no params, for the gateway's own questions.
    pub fn plain(backends: Vec<Arc<Backend>>) -> Self {
        Self { backends, prompt: None, params: Map::new() }
    }

    pub fn backend(&self) -> &Arc<Backend> {
        &self.backends[0]
    }

    /// The limit that its `params` set.
    pub fn output_limit(&self) -> Option<u64> {
        ["max_completion_tokens", "max_tokens"].iter().find_map(|key| self.params.get(*key)?.as_u64())
    }

    pub fn apply_to(&self, request: &mut Request) {
        if let Some(prompt) = &self.prompt {
            request.add_system_prompt(prompt);
        }
        request.set_params(&self.params);
    }
}
