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
    /// They give way to the client's own values.
    pub defaults: Arc<Map<String, Value>>,
}

impl Model {
    /// With no prompt and no params, for the gateway's own questions.
    pub fn plain(backends: Vec<Arc<Backend>>) -> Self {
        Self { backends, prompt: None, params: Map::new(), defaults: Arc::default() }
    }

    pub fn backend(&self) -> &Arc<Backend> {
        &self.backends[0]
    }

    /// The limit on output of a request whose client asked for `own`.
    pub fn output_limit(&self, own: Option<u64>) -> Option<u64> {
        let limit_in = |fields: &Map<String, Value>| {
            ["max_completion_tokens", "max_tokens"].iter().find_map(|key| fields.get(*key)?.as_u64())
        };
        limit_in(&self.params).or(own).or_else(|| limit_in(&self.defaults))
    }

    pub fn apply_to(&self, request: &mut Request) {
        if let Some(prompt) = &self.prompt {
            request.add_system_prompt(prompt);
        }
        request.set_params(&self.params);
        request.set_defaults(&self.defaults);
    }
}
