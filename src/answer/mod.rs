//! From a `Decision` to a reply, or to a preview of one. Never knows about sockets.

mod job;
mod preview;
mod relay;
mod tool_use;
mod writer;

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};

use crate::{
    config::{Action, Backend, Config, Model, RouteId},
    error::ApiError,
    openai::{ChatRequest, Completion},
    routing::{Caller, Decision, Target},
    store::Embedder,
    telemetry::Trace,
    tools::{Catalog, Connections},
    upstream::{Link, Reply, Wait},
};
use job::Job;
pub use preview::Preview;

pub enum Answer {
    Whole(Bytes),
    /// Server-sent events. The last is `[DONE]` or an error.
    Stream(BoxStream<'static, Bytes>),
}

/// What one config's routes answer with.
pub struct Answerer {
    pub config: Arc<Config>,
    link: Link,
    embedder: Option<Arc<Embedder>>,
    catalogs: HashMap<RouteId, Catalog>,
}

impl Answerer {
    pub fn new(config: Arc<Config>, link: Link, embedder: Option<Arc<Embedder>>, connections: &Connections) -> Self {
        let catalogs = config.routes.iter().enumerate().filter_map(|(id, route)| match &route.action {
            Action::Tools(usage) => Some((id, Catalog::new(&usage.tools, connections))),
            Action::Service(tool) => Some((id, Catalog::new(std::slice::from_ref(tool), connections))),
            _ => None,
        });
        Self { catalogs: catalogs.collect(), config, link, embedder }
    }

    /// Lists and indexes the routes' tools, which the first request would otherwise wait for.
    pub async fn prepare(self: Arc<Self>) {
        for (id, catalog) in &self.catalogs {
            if let Action::Tools(usage) = &self.config.routes[*id].action {
                catalog.prepare(usage, self.embedder.as_deref()).await;
            }
        }
    }

    pub async fn answer(
        self: &Arc<Self>,
        decision: Decision,
        request: ChatRequest,
        caller: Caller,
        trace: &Arc<Trace>,
    ) -> Result<Answer, ApiError> {
        let id = match &decision.target {
            Target::Backend(backend) => {
                return self.forward(std::slice::from_ref(backend), request, Wait::ForHeaders, trace).await;
            }
            Target::Route(id) => *id,
        };
        let route = &self.config.routes[id];
        let job = |request| Job::new(self.clone(), request, caller, trace.clone());
        let Action::Forward(model) = &route.action else { return Box::pin(job(request).carry_out(decision, id)).await };
        let Some(rescue) = route.on_error else {
            return self.forward_to(model, request, Wait::ForHeaders, trace).await;
        };
        match self.forward_to(model, request.clone(), Wait::ForOutput, trace).await {
            Err(error) => Box::pin(job(request).rescue(rescue, error)).await,
            answer => answer,
        }
    }

    async fn forward_to(
        &self,
        model: &Model,
        mut request: ChatRequest,
        wait: Wait,
        trace: &Arc<Trace>,
    ) -> Result<Answer, ApiError> {
        model.apply_to(&mut request);
        self.forward(&model.backends, request, wait, trace).await
    }

    /// Passes the backend's reply on as it is.
    async fn forward(
        &self,
        backends: &[Arc<Backend>],
        request: ChatRequest,
        wait: Wait,
        trace: &Arc<Trace>,
    ) -> Result<Answer, ApiError> {
        let request_for = |backend: &Arc<Backend>| {
            trace.answering_with(&backend.name);
            request.clone()
        };
        match self.link.chat(backends, request_for, wait, trace).await?.1 {
            Reply::Stream(events) => Ok(Answer::Stream(relay::relay(events, trace.clone()))),
            Reply::Whole(body) => {
                trace.succeeded();
                let restreamed = request.streams().then(|| Completion::restream(&body)).flatten();
                Ok(restreamed
                    .map_or(Answer::Whole(body), |events| Answer::Stream(futures::stream::iter([events]).boxed())))
            }
        }
    }

    fn catalog(&self, route: RouteId) -> Result<&Catalog, ApiError> {
        self.catalogs.get(&route).ok_or_else(|| ApiError::bad_gateway("tools_unavailable", "The route has no tools."))
    }
}
