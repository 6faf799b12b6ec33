//! The guards, for requests that are no conversations. No guard can answer one, so it can only narrow where it goes.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Action, Backend, Route, Scope};
use pointsman_context::RequestContext;
use pointsman_wire::{Message, Request, embeddings, relay};

use super::{Caller, Decider, Mode, Prefetch, Query, Router, rules::Subject};

const SCOPES: [Scope; 3] = [Scope::All, Scope::Latest, Scope::Conversation];

struct NoPrefetch;

impl Prefetch for NoPrefetch {
    fn prepare_for<'a>(&'a self, _: &'a Request, _: &'a Arc<RequestContext>) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

impl Router {
    /// Tells the gate which guards apply to a request for embeddings. Only their `contains` does.
    pub fn watch_embeddings(&self, request: &embeddings::Request, caller: &Caller, context: &RequestContext) {
        if self.gate.has_seals() {
            let mut stand_in = Request::new(vec![Message::user(&request.leaving().text)]);
            stand_in.set_model(&request.model());
            context.clearance.watch(Subject::new(&stand_in, caller, &self.gate).watches(&self.config, &SCOPES), None);
        }
    }

    /// Those of `backends` that the guards leave to the request. The gate then applies their `contains`.
    pub fn guard_relayed<'a>(
        &'a self,
        request: &'a relay::Request,
        mut backends: Vec<Arc<Backend>>,
        caller: &'a Caller,
        context: &'a Arc<RequestContext>,
    ) -> BoxFuture<'a, Result<Vec<Arc<Backend>>, ApiError>> {
        Box::pin(async move {
            if !self.has_guards {
                return Ok(backends);
            }
            if request.has_token_ids() {
                return Err(ApiError::invalid(
                    "prompt",
                    "This gateway has guards, which cannot read token ids. Send text.",
                ));
            }
            // The user's own words are the latest message, and all else, such as documents, comes before it.
            let messages = vec![Message::assistant(&request.leaving().text), Message::user(&request.text())];
            let mut stand_in = Request::new(messages);
            stand_in.set_model(&request.model);
            let subject = Subject::new(&stand_in, caller, &self.gate);
            context.clearance.watch(subject.watches(&self.config, &SCOPES), None);
            let query = Query { request: &stand_in, caller, context, prefetch: &NoPrefetch };
            let caught = Decider::new(self, query, Mode::Full, subject).guard_or_refuse().await?;
            let Some(id) = caught.and_then(|decision| decision.route()) else { return Ok(backends) };
            let guard = &self.config.routes[id];
            context.clearance.enter(guard, true);
            if guard.seal.is_none() {
                let own = || guard.actions().into_iter().flat_map(Action::answering_models).flat_map(|it| &it.backends);
                backends.retain(|backend| own().any(|own| own.name == backend.name));
            }
            if backends.is_empty() { Err(stopped_by(guard)) } else { Ok(backends) }
        })
    }
}

pub fn stopped_by(guard: &Route) -> ApiError {
    let reply = if let Action::Reply(text) = &guard.action { text } else { "" };
    let message = format!("The guard `{}` has stopped this request. {reply}", guard.name);
    ApiError::new(StatusCode::FORBIDDEN, "guarded", message.trim_end())
}
