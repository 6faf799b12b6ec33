//! What a route would work with, without running it.

use std::sync::Arc;

use serde::Serialize;

use pointsman_base::error::ApiError;
use pointsman_config::Action;
use pointsman_context::RequestContext;
use pointsman_knowledge::Passage;
use pointsman_routing::{Caller, Decision, Explanation};
use pointsman_wire::Request;

use super::{Answerer, grounded::wordings, job::Job};

#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub decision: Explanation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passages: Option<Vec<Passage>>,
}

impl Answerer {
    pub async fn preview(
        self: &Arc<Self>,
        decision: &Decision,
        explanation: Explanation,
        request: &Request,
        caller: &Caller,
        context: &Arc<RequestContext>,
    ) -> Result<Preview, ApiError> {
        let mut preview = Preview { decision: explanation, tools: None, passages: None };
        let Some(id) = decision.route() else { return Ok(preview) };
        match &self.config.routes[id].action {
            Action::Tools(usage) => {
                // A server that is down offers nothing, and the decision is still worth showing.
                let offer = self.catalog(id)?.offer(usage, request, self.embedder.as_deref(), context).await;
                preview.tools = Some(
                    offer.iter().flat_map(|offer| &offer.functions).map(|function| function.name.clone()).collect(),
                );
            }
            Action::Service(tool) => preview.tools = Some(vec![tool.name.to_string()]),
            // A retriever is a tool, and a preview runs none.
            Action::Knowledge(usage) if usage.source.retriever.is_none() => {
                let job = Job::new(self.clone(), request.clone(), caller.clone(), context.clone());
                preview.passages = job.retrieve(&usage.source, wordings(request), usage.top_k).await.ok();
            }
            _ => {}
        }
        Ok(preview)
    }
}
