//! From a `Decision` to a reply, or to a preview of one. Never knows about sockets.

mod grounded;
mod job;
mod preview;
mod relay;
mod steps;
mod tool_use;
mod writer;

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};

use crate::{
    config::{Action, Backend, Config, Knowledge, Model, RouteId},
    error::ApiError,
    knowledge::{Base, Library},
    openai::{ChatRequest, Completion},
    routing::{Ahead, Caller, Decision, Target},
    store::Embedder,
    telemetry::Trace,
    tools::{Catalog, Connections},
    upstream::{Link, Reply, Wait},
};
use grounded::Source;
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
    pub link: Link,
    embedder: Option<Arc<Embedder>>,
    catalogs: HashMap<RouteId, Catalog>,
    sources: HashMap<Arc<str>, Source>,
}

impl Answerer {
    pub fn new(
        config: Arc<Config>,
        link: Link,
        embedder: Option<Arc<Embedder>>,
        connections: &Connections,
        library: &Library,
    ) -> Self {
        let catalogs = config.routes.iter().enumerate().filter_map(|(id, route)| match &route.action {
            Action::Tools(usage) => Some((id, Catalog::new(&usage.tools, connections))),
            Action::Service(tool) => Some((id, Catalog::new(std::slice::from_ref(tool), connections))),
            _ => None,
        });
        let mut sources = HashMap::new();
        for knowledge in config.routes.iter().flat_map(|route| route.action.knowledge()) {
            sources.entry(knowledge.name.clone()).or_insert_with(|| Source {
                base: embedder
                    .as_ref()
                    .filter(|_| !knowledge.roots.is_empty())
                    .map(|embedder| library.open(knowledge, &embedder.encoder)),
                retriever: knowledge
                    .retriever
                    .as_ref()
                    .map(|tool| Catalog::new(std::slice::from_ref(tool), connections)),
            });
        }
        Self { catalogs: catalogs.collect(), sources, config, link, embedder }
    }

    /// The knowledge bases that have documents of their own.
    pub fn bases(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<Base>)> {
        self.sources.iter().filter_map(|(name, source)| Some((name, source.base.as_ref()?)))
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
        let model = match &route.action {
            Action::Forward(model) if decision.intents.is_empty() && decision.question.is_none() => model,
            _ => return Box::pin(job(request).carry_out(decision, id)).await,
        };
        let rescue = self.rescue_for(id, decision.plan().and_then(|plan| plan.fallback));
        let Some(rescue) = rescue else { return self.forward_to(model, request, Wait::ForHeaders, trace).await };
        match self.forward_to(model, request.clone(), Wait::ForOutput, trace).await {
            Err(error) => Box::pin(job(request).rescue(rescue, error)).await,
            answer => answer,
        }
    }

    /// The plan's fallback, and else the route's own.
    fn rescue_for(&self, route: RouteId, fallback: Option<RouteId>) -> Option<RouteId> {
        fallback.filter(|fallback| *fallback != route).or(self.config.routes[route].on_error)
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

    fn source(&self, knowledge: &Knowledge) -> Result<&Source, ApiError> {
        self.sources
            .get(&knowledge.name)
            .ok_or_else(|| ApiError::bad_gateway("knowledge_unavailable", "The route has no documents."))
    }

    fn catalog(&self, route: RouteId) -> Result<&Catalog, ApiError> {
        self.catalogs.get(&route).ok_or_else(|| ApiError::bad_gateway("tools_unavailable", "The route has no tools."))
    }
}

impl Ahead for Answerer {
    /// Embeds what tools and passages would be found by.
    fn prepare_for<'a>(&'a self, request: &'a ChatRequest) -> BoxFuture<'a, ()> {
        let embedder =
            self.embedder.as_ref().filter(|_| self.config.routes.iter().any(|route| route.action.searches()));
        let embedding = async move {
            let questions = [request.last_questions(), grounded::wordings(request)].concat();
            embedder?.live(&questions.iter().map(String::as_str).collect::<Vec<_>>()).await.ok()
        };
        embedding.map(drop).boxed()
    }
}
