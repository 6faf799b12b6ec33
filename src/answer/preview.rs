//! What a route would work with, without running it.

use serde::Serialize;

use super::Answerer;
use crate::{
    config::Action,
    error::ApiError,
    openai::ChatRequest,
    routing::{Decision, Explanation},
};

#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub decision: Explanation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
}

impl Answerer {
    pub async fn preview(
        &self,
        decision: &Decision,
        explanation: Explanation,
        request: &ChatRequest,
    ) -> Result<Preview, ApiError> {
        let mut preview = Preview { decision: explanation, tools: None };
        let Some(id) = decision.route() else { return Ok(preview) };
        match &self.config.routes[id].action {
            Action::Tools(usage) => {
                // A server that is down offers nothing, and the decision is still worth showing.
                let offer = self.catalog(id)?.offer(usage, request, self.embedder.as_deref()).await;
                preview.tools = Some(
                    offer.iter().flat_map(|offer| &offer.functions).map(|function| function.name.clone()).collect(),
                );
            }
            Action::Service(tool) => preview.tools = Some(vec![tool.name.to_string()]),
            _ => {}
        }
        Ok(preview)
    }
}
