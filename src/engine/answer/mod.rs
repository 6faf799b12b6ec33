//! From a `Decision` to a reply, or to a preview of one. Never knows about sockets.

mod cache;
mod composer;
mod grounded;
mod job;
mod preview;
mod rescue;
mod steps;
mod tool_use;
mod transcript;

use std::{collections::HashMap, sync::Arc};

use futures::{FutureExt, future::BoxFuture};

use pointsman_base::error::ApiError;
use pointsman_config::{Action, Backend, Config, Knowledge, Model, RouteId};
use pointsman_context::{RequestContext, accounts::Purpose};
use pointsman_encoder::Embedder;
use pointsman_knowledge::{Base, Library};
use pointsman_routing::{Caller, Choice, Decision, Prefetch, Target, choice::Choosers};
use pointsman_tools::{Catalog, McpClients};
use pointsman_upstream::{Dispatcher, Reply, Terms};
use pointsman_wire::Request;

use cache::ResponseCache;
use grounded::Source;
use job::Job;

pub(crate) use cache::Lookup;
pub use preview::Preview;
pub(crate) use transcript::Transcript;

/// Whether a backend's own bytes may be the reply.
#[derive(Clone, Copy, PartialEq)]
pub enum Relaying {
    WherePossible,
    Never,
}

/// What one config's routes answer with.
pub struct Answerer {
    pub config: Arc<Config>,
    pub dispatcher: Dispatcher,
    pub choosers: Option<Choosers>,
    embedder: Option<Arc<Embedder>>,
    cache: ResponseCache,
    catalogs: HashMap<RouteId, Catalog>,
    sources: HashMap<Arc<str>, Source>,
}

impl Answerer {
    pub fn new(
        config: Arc<Config>,
        dispatcher: Dispatcher,
        embedder: Option<Arc<Embedder>>,
        choosers: Option<Choosers>,
        connections: &McpClients,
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
        Self { catalogs: catalogs.collect(), sources, embedder, ..Self::idle(config.clone(), dispatcher, choosers) }
    }

    /// For a config that is only decided with. It starts no tool server, and reads no document.
    pub fn idle(config: Arc<Config>, dispatcher: Dispatcher, choosers: Option<Choosers>) -> Self {
        Self {
            config,
            dispatcher,
            choosers,
            embedder: None,
            cache: ResponseCache::default(),
            catalogs: HashMap::new(),
            sources: HashMap::new(),
        }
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
        request: Request,
        caller: Caller,
        relaying: Relaying,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, ApiError> {
        let terms = Terms { relays: relaying == Relaying::WherePossible, ..Terms::read_for(Purpose::Answer) };
        let id = match &decision.target {
            Target::Backends(backends) => return self.forward(backends, request, terms, context).await,
            Target::Route(id) => *id,
        };
        let job = |request| Job::new(self.clone(), request, caller, context.clone());
        let model = match self.action_after(id, decision.choice.as_deref(), context) {
            Action::Forward(model) if decision.intents.is_empty() && decision.question.is_none() => model,
            _ => return Box::pin(job(request).carry_out(decision, id)).await,
        };
        let rescue = self.rescue_for(id, decision.plan().and_then(|plan| plan.fallback));
        let Some(rescue) = rescue else { return self.forward_to(model, request, terms, context).await };
        match self.forward_to(model, request.clone(), Terms { awaits_output: true, ..terms }, context).await {
            Err(error) => Box::pin(job(request).answer_after_failure(rescue, error, terms)).await,
            answer => answer,
        }
    }

    fn action_after(&self, route: RouteId, choice: Option<&Choice>, context: &RequestContext) -> &Action {
        if let (Some(choosers), Some(choice)) = (&self.choosers, choice) {
            choosers.commit(choice, context);
        }
        self.config.routes[route].action_with(choice.map(|choice| choice.candidate))
    }

    /// What a route does with a request that its decision made no choice for, such as one of several steps.
    async fn action_for(&self, route: RouteId, request: &Request, context: &Arc<RequestContext>) -> &Action {
        if let Some(split) = &self.config.routes[route].split {
            return &split.actions[split.side_of(request.lot())];
        }
        let Some(choosers) = &self.choosers else { return &self.config.routes[route].action };
        self.action_after(route, choosers.choose(route, request, context).await.as_ref(), context)
    }

    /// The plan's fallback, and else the route's own.
    fn rescue_for(&self, route: RouteId, fallback: Option<RouteId>) -> Option<RouteId> {
        fallback.filter(|fallback| *fallback != route).or(self.config.routes[route].on_error)
    }

    async fn forward_to(
        &self,
        model: &Model,
        mut request: Request,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, ApiError> {
        model.apply_to(&mut request);
        self.forward(&model.backends, request, terms, context).await
    }

    async fn forward(
        &self,
        backends: &[Arc<Backend>],
        request: Request,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, ApiError> {
        let request = Arc::new(request);
        Ok(self.dispatcher.chat(backends, |_| request.clone(), terms, context).await?.1)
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

impl Prefetch for Answerer {
    /// Embeds what tools and passages would be found by.
    fn prepare_for<'a>(&'a self, request: &'a Request, context: &'a Arc<RequestContext>) -> BoxFuture<'a, ()> {
        let embedder =
            self.embedder.as_ref().filter(|_| self.config.routes.iter().any(|route| route.action.searches()));
        let embedding = async move {
            let questions = [request.last_questions(), grounded::wordings(request)].concat();
            embedder?.live(&questions.iter().map(String::as_str).collect::<Vec<_>>(), context).await.ok()
        };
        embedding.map(drop).boxed()
    }
}
