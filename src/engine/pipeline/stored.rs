//! The steps of a request that refers to stored responses, or whose own response is stored.

use pointsman_base::error::ApiError;
use pointsman_config::Config;
use pointsman_routing::Caller;

use super::{Allowance, Conversation, Engine, Origin};
use crate::responses::{History, ResponseSaver};

impl Engine {
    /// `None` if the request refers to nothing. Its key's limits come first, so that a lookup is never free.
    pub async fn find_history(
        &self,
        conversation: &Conversation,
        Origin { caller, snapshot, .. }: &Origin,
        allowance: &mut Allowance,
    ) -> Result<Option<History>, ApiError> {
        let Some(wanted) = conversation.request.references() else { return Ok(None) };
        self.ledger.budgets.refuse_if_spent(caller)?;
        self.count_request(caller, &snapshot.config).await?;
        allowance.is_counted = true;
        let owner = caller.owner().unwrap_or_default();
        Box::pin(self.responses.find(wanted, &owner, &snapshot.config)).await.map(Some)
    }

    pub async fn count_request(&self, caller: &Caller, config: &Config) -> Result<(), ApiError> {
        Box::pin(self.limiter.count_request(&config.server, caller)).await
    }

    pub async fn fill_in(
        &self,
        conversation: &mut Conversation,
        history: History,
        origin: &Origin,
    ) -> Result<(), ApiError> {
        let owner = &origin.caller.owner().unwrap_or_default();
        let config = &origin.snapshot.config;
        let expanding = self.responses.expand(&conversation.request, history, owner, config, &origin.context.clearance);
        let (request, past) = Box::pin(expanding).await?;
        conversation.request = request;
        conversation.complete(past, origin);
        Ok(())
    }

    /// `None` unless later requests can refer to this one's response.
    pub fn saver_for(&self, conversation: &mut Conversation, origin: &Origin) -> Option<ResponseSaver> {
        let asked = conversation.asked.take()?;
        let responses = self.responses.clone();
        let keep = origin.snapshot.config.store.keep_responses;
        let gate = origin.snapshot.gate().clone();
        let context = origin.context.clone();
        Some(Box::new(move |response| {
            Box::pin(async move { responses.keep(asked, response, keep, &gate, &context).await })
        }))
    }
}
