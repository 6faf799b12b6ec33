//! A config with everything that is derived from it. It is built aside and swapped in as one.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::Config;
use pointsman_context::{RequestContext, gate::Gate, storage::Learned};
use pointsman_encoder::{Embedder, Encoder};
use pointsman_routing::{
    Caller, Constants, Decision, Mode, Query, Reader, Router, Scorer, Syllabus,
    choice::{Choosers, side_for},
    train,
};
use pointsman_upstream::Dispatcher;
use pointsman_wire::Request;

use super::Services;
use crate::{
    answer::{Answerer, Preview},
    people::Keyring,
};

pub struct Snapshot {
    pub config: Arc<Config>,
    pub router: Router,
    pub answerer: Arc<Answerer>,
    /// Not part of the snapshot: it follows the store.
    pub keyring: Arc<Keyring>,
    /// 1 at start-up, and one more for each reload.
    pub version: u64,
    /// Differs between any two snapshots, so that the console knows when to look again.
    pub revision: u64,
    pub(super) embedder: Option<Arc<Embedder>>,
    pub scorer: Option<Arc<Scorer>>,
    /// Every row of the table, in use or not.
    pub learned: Arc<[Learned]>,
    preparing: Arc<AbortOnDropHandle<()>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SnapshotUse {
    Serving,
    Rehearsing,
}

impl Snapshot {
    /// One that decides and cannot answer. Building it writes nothing, and starts no tool server.
    pub async fn for_rehearsal(config: Config, services: &Services, like: Option<&Self>) -> Result<Self, Fault> {
        let learned = services.store.examples.all().await?.into();
        Self::build(Arc::new(config), learned, services, like, SnapshotUse::Rehearsing).await
    }

    // Boxed, so that loading and fitting are compiled in this crate alone, and not again in each caller.
    pub(super) fn build<'a>(
        config: Arc<Config>,
        learned: Arc<[Learned]>,
        services: &'a Services,
        previous: Option<&'a Self>,
        used_for: SnapshotUse,
    ) -> BoxFuture<'a, Result<Self, Fault>> {
        Box::pin(Self::assemble(config, learned, services, previous, used_for))
    }

    async fn assemble(
        config: Arc<Config>,
        learned: Arc<[Learned]>,
        services: &Services,
        previous: Option<&Self>,
        used_for: SnapshotUse,
    ) -> Result<Self, Fault> {
        if used_for == SnapshotUse::Serving {
            for warning in &config.warnings {
                tracing::warn!("{warning}");
            }
        }
        let dispatcher = Dispatcher::new(services.upstream.clone(), &config);
        let syllabus = Syllabus::of(&config);
        let has_learned = learned.iter().any(|row| syllabus.route_of(row).is_some());
        let same_encoder = previous.filter(|previous| previous.config.encoder == config.encoder);
        let last_embedder = same_encoder.and_then(|previous| previous.embedder.as_deref());
        let encoder = match last_embedder {
            _ if !config.needs_encoder() && !has_learned => None,
            Some(embedder) => Some(embedder.encoder.clone()),
            None => Some(Arc::new(Encoder::load(&config.encoder, &dispatcher, &services.metrics).await?)),
        };
        if let Some(encoder) = encoder.as_ref().filter(|_| used_for == SnapshotUse::Serving) {
            encoder.follow(&dispatcher);
        }
        let embedder = encoder.clone().map(|encoder| {
            let mut embedder =
                Embedder::new(encoder, Some(services.store.vectors.clone()), services.metrics.clone(), last_embedder);
            embedder.stores_new = used_for == SnapshotUse::Serving;
            Arc::new(embedder)
        });
        let scorer = match &embedder {
            Some(embedder) => {
                let last = same_encoder.and_then(|previous| previous.scorer.as_ref());
                train(&config, &learned, embedder, last, Constants::default()).await?
            }
            None => None,
        };
        // A replay's texts must not push the clients' vectors out.
        let last_reader =
            previous.filter(|_| used_for == SnapshotUse::Serving).and_then(|previous| previous.router.reader());
        let reader = scorer
            .clone()
            .zip(encoder)
            .map(|(scorer, encoder)| Reader::new(scorer, encoder, config.routing.cache_size, last_reader));
        let choosers = match embedder.as_ref().filter(|_| config.routes.iter().any(|route| route.choose.is_some())) {
            Some(embedder) => {
                let last = previous.and_then(|previous| previous.answerer.choosers.as_ref());
                Some(Box::pin(Choosers::fit(&config, embedder, &services.store, last)).await?)
            }
            None => None,
        };
        let answerer = Arc::new(match used_for {
            SnapshotUse::Serving => Answerer::new(
                config.clone(),
                dispatcher.clone(),
                embedder.clone(),
                choosers,
                &services.mcp,
                &services.library,
            ),
            SnapshotUse::Rehearsing => Answerer::idle(config.clone(), dispatcher.clone(), choosers),
        });
        Ok(Self {
            router: Router::new(config.clone(), reader, dispatcher),
            version: previous.map_or(1, |previous| previous.version + 1),
            revision: fastrand::u64(..),
            keyring: services.keyring.clone(),
            preparing: Arc::new(AbortOnDropHandle::new(tokio::spawn(answerer.clone().prepare()))),
            learned,
            config,
            answerer,
            embedder,
            scorer,
        })
    }

    /// The same config with other learned examples.
    pub async fn having_learned(&self, learned: Arc<[Learned]>, services: &Services) -> Result<Self, Fault> {
        let config = self.config.clone();
        let Some(embedder) = self.embedder.clone() else {
            let built = Self::build(config, learned, services, Some(self), SnapshotUse::Serving).await?;
            return Ok(Self { version: self.version, ..built });
        };
        let scorer = train(&config, &learned, &embedder, self.scorer.as_ref(), Constants::default()).await?;
        let reader = scorer.clone().map(|scorer| {
            Reader::new(scorer, embedder.encoder.clone(), config.routing.cache_size, self.router.reader())
        });
        let answerer = self.answerer.clone();
        let preparing = self.preparing.clone();
        Ok(Self {
            router: self.router.with_reader(reader),
            version: self.version,
            revision: fastrand::u64(..),
            keyring: services.keyring.clone(),
            embedder: Some(embedder),
            config,
            answerer,
            scorer,
            learned,
            preparing,
        })
    }

    /// The same with more examples, to try them out before they are stored.
    pub async fn also_having(&self, more: &[Learned], services: &Services) -> Result<Self, Fault> {
        let mut all = [&self.learned[..], more].concat();
        all.sort_by(|a, b| a.id.cmp(&b.id));
        self.having_learned(all.into(), services).await
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.answerer.dispatcher.gate
    }

    pub async fn decide(
        &self,
        request: &Request,
        caller: &Caller,
        context: &Arc<RequestContext>,
    ) -> Result<Decision, ApiError> {
        self.decide_as(Mode::Full, request, caller, context).await
    }

    pub async fn decide_as(
        &self,
        mode: Mode,
        request: &Request,
        caller: &Caller,
        context: &Arc<RequestContext>,
    ) -> Result<Decision, ApiError> {
        let mut decision =
            self.router.decide(Query { request, caller, context, prefetch: &*self.answerer }, mode).await?;
        let is_whole = decision.question.is_none() && decision.intents.is_empty();
        let Some(route) = decision.route().filter(|_| is_whole) else { return Ok(decision) };
        let choice = match (&self.config.routes[route].split, &self.answerer.choosers) {
            (Some(split), _) => Some(side_for(split, request)),
            (None, Some(choosers)) => choosers.choose(route, request, context).await,
            (None, None) => None,
        };
        if let Some(choice) = choice {
            tracing::debug!(request_id = context.trace.id_text(), "choice: {}", choice.reason);
            decision.reason = format!("{}; {}", decision.reason, choice.reason);
            decision.choice = Some(choice.into());
        }
        Ok(decision)
    }

    /// For a request that no client has sent.
    pub async fn rehearse(
        &self,
        request: &Request,
        mode: Mode,
        context: &Arc<RequestContext>,
    ) -> Result<Decision, Fault> {
        let query = Query { request, caller: &Caller::default(), context, prefetch: &*self.answerer };
        let decision = self.router.decide(query, mode).await?;
        if decision.degraded { Err(Fault(decision.reason)) } else { Ok(decision) }
    }

    /// The decision, with all that can be said of it without answering.
    pub async fn preview(
        &self,
        decision: &Decision,
        request: &Request,
        caller: &Caller,
        context: &Arc<RequestContext>,
    ) -> Result<Preview, ApiError> {
        self.answerer.preview(decision, self.router.explain(request, caller, decision), request, caller, context).await
    }
}
