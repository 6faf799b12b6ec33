//! A config with everything that is derived from it. It is built aside and swapped in as one.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::Services;
use crate::{
    answer::{Answerer, Preview},
    config::Config,
    encoder::Encoder,
    error::{ApiError, Fault},
    openai::ChatRequest,
    routing::{Caller, Decision, Example, Query, Reader, Router, Scorer},
    store::Embedder,
    telemetry::Trace,
    upstream::Link,
};

pub struct Snapshot {
    pub config: Arc<Config>,
    pub router: Router,
    pub answerer: Arc<Answerer>,
    /// 1 at start-up, and one more for each reload.
    pub version: u64,
    pub(super) embedder: Option<Arc<Embedder>>,
    scorer: Option<Arc<Scorer>>,
    _preparing: AbortOnDropHandle<()>,
}

impl Snapshot {
    pub(super) async fn build(
        config: Arc<Config>,
        services: &Services,
        previous: Option<&Self>,
    ) -> Result<Self, Fault> {
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let link = Link { upstream: services.upstream.clone(), policy: config.routing.failover };
        let examples = config
            .routes
            .iter()
            .enumerate()
            .flat_map(|(route, own)| own.utterances.iter().map(move |text| Example { text: text.clone(), route }));
        let examples: Vec<Example> = examples.collect();
        let same_encoder = previous.filter(|previous| previous.config.encoder == config.encoder);
        let last_embedder = same_encoder.and_then(|previous| previous.embedder.as_deref());
        let encoder = match last_embedder {
            _ if !config.needs_encoder() => None,
            Some(embedder) => Some(embedder.encoder.clone()),
            None => Some(Arc::new(Encoder::load(&config.encoder, &link, &services.metrics).await?)),
        };
        let embedder = encoder.clone().map(|encoder| {
            Arc::new(Embedder::new(encoder, services.store.clone(), services.metrics.clone(), last_embedder))
        });
        let mut scorer = None;
        if let Some(embedder) = embedder.as_ref().filter(|_| !examples.is_empty()) {
            let vectors = embedder.stored(Scorer::texts(&examples).collect()).await?;
            scorer = match same_encoder.and_then(|previous| previous.scorer.clone()) {
                Some(scorer) if scorer.examples == examples => Some(scorer),
                _ => Some(fit(config.clone(), examples, vectors).await?),
            };
        }
        let reader = scorer
            .clone()
            .zip(encoder)
            .map(|(scorer, encoder)| Reader::new(scorer, encoder, config.routing.cache_size));
        let answerer =
            Arc::new(Answerer::new(config.clone(), link.clone(), embedder.clone(), &services.mcp, &services.library));
        Ok(Self {
            router: Router::new(config.clone(), reader, link),
            version: previous.map_or(1, |previous| previous.version + 1),
            _preparing: AbortOnDropHandle::new(tokio::spawn(answerer.clone().prepare())),
            config,
            answerer,
            embedder,
            scorer,
        })
    }

    pub async fn decide(
        &self,
        request: &ChatRequest,
        caller: &Caller,
        trace: &Arc<Trace>,
    ) -> Result<Decision, ApiError> {
        self.router.decide(Query { request, caller, trace, ahead: Some(&*self.answerer) }).await
    }

    /// The decision, with all that can be said of it without answering.
    pub async fn preview(
        &self,
        request: &ChatRequest,
        caller: &Caller,
        trace: &Arc<Trace>,
    ) -> Result<Preview, ApiError> {
        let decision = self.decide(request, caller, trace).await?;
        self.answerer.preview(&decision, self.router.explain(request, caller, &decision), request, caller, trace).await
    }
}

async fn fit(
    config: Arc<Config>,
    examples: Vec<Example>,
    vectors: Vec<crate::encoder::Vector>,
) -> Result<Arc<Scorer>, Fault> {
    const MAX_WARNINGS: usize = 20;
    let fitting = tokio::task::spawn_blocking(move || {
        let scorer = Scorer::fit(examples, &vectors)?;
        for (first, second) in scorer.too_alike().take(MAX_WARNINGS) {
            let (first, second) = (&config.routes[first].name, &config.routes[second].name);
            tracing::warn!(
                "the routes `{first}` and `{second}` are too alike to tell apart. Merge them, or add utterances that differ"
            );
        }
        Ok(Arc::new(scorer))
    });
    let fitted: Result<_, String> = fitting.await.unwrap_or_else(|error| Err(error.to_string()));
    fitted.map_err(|cause| Fault(format!("cannot fit the scorer: {cause}")))
}
