//! `POST /v1/responses/compact`. It is routed like the conversation that it shortens.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::StatusCode;

use pointsman_base::{clock::unix_time, error::ApiError};
use pointsman_config::{Action, Backend, Config, Model, Route};
use pointsman_context::accounts::Purpose;
use pointsman_routing::{Caller, Decision, Stage, Target, stopped_by};
use pointsman_upstream::{Reply, Terms};
use pointsman_wire::{ClientApi, Request, Stop};

use super::{Conversation, Decided, Origin};

impl Conversation {
    /// The protocol requires a model here.
    pub(super) fn parse_to_compact(body: &Bytes, origin: &mut Origin) -> Result<Self, ApiError> {
        let conversation = Self::parse(ClientApi::Responses, body, origin)?;
        if conversation.request.model().is_none() {
            return Err(ApiError::invalid("model", "Name a `model`, such as `auto`."));
        }
        Ok(conversation)
    }
}

impl Decided {
    pub fn compact(self) -> BoxFuture<'static, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let Self { request, decision, origin: Origin { caller, snapshot, context } } = self;
            let config = snapshot.config.clone();
            let dispatcher = snapshot.answerer.dispatcher.clone();
            // A slow backend must not keep an old scorer in memory.
            drop(snapshot);
            let backends = backends_for(&decision, &caller, &config)?;
            if can_be_read_later(&backends, &request, &config) {
                let relayed = Arc::new(request.to_compact());
                let terms = Terms { relays: true, ..Terms::read_for(Purpose::Answer) };
                match dispatcher.chat(&backends, |_| relayed.clone(), terms, &context).await {
                    Ok((_, Reply::Relayed(body))) => return Ok(body),
                    Err(error) if !is_unserved(&error) => return Err(error),
                    _ => {}
                }
            }
            let summary =
                dispatcher.ask(&Model::plain(backends), request.to_summarise(), Purpose::Answer, &context).await?;
            // The client throws its history away for this, so half of a summary will not do.
            if summary.stop != Stop::Done || summary.text().trim().is_empty() {
                return Err(ApiError::bad_gateway("backend_invalid_reply", "The model did not write a whole summary."));
            }
            Ok(request.compacted(&summary.text(), summary.usage, unix_time()).into_bytes())
        })
    }
}

/// Those of the route's model. For a route that has none, those of the default route.
fn backends_for(decision: &Decision, caller: &Caller, config: &Config) -> Result<Vec<Arc<Backend>>, ApiError> {
    let route = match &decision.target {
        Target::Backends(backends) => return Ok(backends.clone()),
        Target::Route(route) => &config.routes[*route],
    };
    if let Some(model) = route.action_with(decision.choice.as_ref().map(|choice| choice.candidate)).model() {
        return Ok(model.backends.clone());
    }
    if decision.stage == Stage::Guard {
        return Err(stopped_by(route));
    }
    // A route that was pinned, or that a spent budget or private data led to, must not be left.
    let may_leave = !matches!(decision.stage, Stage::Pin | Stage::Budget) && !route.finds_private_data();
    let default =
        Some(config.routing.default).filter(|id| may_leave && caller.allows(*id) && caller.diverted_to.is_none());
    let model = default.and_then(|id| config.routes[id].model());
    let message = || format!("The route `{}` has no model that could write a summary.", route.name);
    model.map(|model| model.backends.clone()).ok_or_else(|| ApiError::invalid("model", message()))
}

/// A provider encrypts its compaction. So it is asked for one only if every later turn under this name must reach it.
fn can_be_read_later(backends: &[Arc<Backend>], request: &Request, config: &Config) -> bool {
    let entry = request.model().and_then(|asked| config.models.find(&asked));
    let is_for_backends = entry.is_some_and(|entry| !entry.backends().is_empty());
    let routes = config.routes.iter().filter(|route| route.guard || !is_for_backends);
    let of_routes =
        routes.flat_map(Route::actions).flat_map(Action::answering_models).flat_map(|model| &model.backends);
    let host = |backend: &Backend| backend.replicas[0].url.origin();
    let is_alike =
        |other: &Arc<Backend>| other.dialect.speaks(ClientApi::Responses) && host(other) == host(&backends[0]);
    backends.iter().chain(of_routes).all(is_alike)
}

/// Most servers that speak Responses do not compact.
fn is_unserved(error: &ApiError) -> bool {
    matches!(error.status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED)
}
