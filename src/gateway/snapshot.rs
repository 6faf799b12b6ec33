//! A config with everything that is derived from it. It is built aside and swapped in as one.

use std::sync::Arc;

use super::{
    Services,
    embedding::{Embedder, Known},
};
use crate::{
    config::Config,
    encoder::Encoder,
    error::Fault,
    routing::{Example, Reader, Router, Scorer},
};

pub struct Snapshot {
    pub config: Arc<Config>,
    pub router: Router,
    /// 1 at start-up, and one more for each reload.
    pub version: u64,
    encoder: Option<Arc<Encoder>>,
    scorer: Option<Arc<Scorer>>,
    pub(super) vectors: Known,
}

impl Snapshot {
    pub(super) async fn build(
        config: Arc<Config>,
        services: &Services,
        previous: Option<&Self>,
    ) -> Result<Self, Fault> {
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let examples = config
            .routes
            .iter()
            .enumerate()
            .flat_map(|(route, own)| own.utterances.iter().map(move |text| Example { text: text.clone(), route }));
        let examples: Vec<Example> = examples.collect();
        let same_encoder = previous.filter(|previous| previous.config.encoder == config.encoder);
        let encoder = match same_encoder.and_then(|previous| previous.encoder.clone()) {
            _ if examples.is_empty() => None,
            Some(encoder) => Some(encoder),
            None => Some(Arc::new(Encoder::load(&config.encoder, &services.upstream, &services.metrics).await?)),
        };
        let (mut scorer, mut vectors) = (None, Known::new());
        if let Some(encoder) = &encoder {
            let mut embedder = Embedder {
                services,
                encoder,
                previous: previous.map(|previous| &previous.vectors),
                used: Known::new(),
            };
            let embedded = embedder.vectors(Scorer::texts(&examples).collect()).await?;
            let unchanged =
                same_encoder.and_then(|previous| previous.scorer.clone()).filter(|scorer| scorer.examples == examples);
            scorer = Some(match unchanged {
                Some(scorer) => scorer,
                None => fit(config.clone(), examples, embedded).await?,
            });
            vectors = embedder.used;
        }
        let reader = scorer
            .clone()
            .zip(encoder.clone())
            .map(|(scorer, encoder)| Reader::new(scorer, encoder, config.routing.cache_size));
        let router = Router::new(config.clone(), reader, services.metrics.clone());
        Ok(Self {
            config,
            router,
            version: previous.map_or(1, |previous| previous.version + 1),
            encoder,
            scorer,
            vectors,
        })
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
