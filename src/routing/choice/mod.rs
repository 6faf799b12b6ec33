//! Which of a route's backends answers: the cheapest that is good enough, or a side of a split. Never calls a model.

mod chooser;
mod estimator;
mod features;
mod margin;
mod opinions;
mod regression;
mod split;
mod turns;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use arc_swap::ArcSwap;

use pointsman_base::error::Fault;
use pointsman_config::{Choose, Config, Outcome, RouteId};
use pointsman_context::{
    RequestContext,
    storage::{Feedback, Store},
};
use pointsman_encoder::Embedder;
use pointsman_wire::Request;

use crate::Choice;
use chooser::{Chooser, Fit, MAX_SINGLE_SCORES, embedded, features_of};
use features::Extractor;
pub use margin::cheapest_within;
pub use split::side_for;
use turns::{Choosing, ServedTurns};

/// One config's choosers. There are none unless a route has `choose`.
pub struct Choosers {
    config: Arc<Config>,
    embedder: Arc<Embedder>,
    extractor: Arc<Extractor>,
    by_route: HashMap<RouteId, ArcSwap<Chooser>>,
    served: ServedTurns,
    /// Of the feedback that they were fitted to.
    feedback_version: AtomicU64,
}

impl Choosers {
    /// As much of `last` as still holds is used again.
    pub async fn fit(
        config: &Arc<Config>,
        embedder: &Arc<Embedder>,
        store: &Store,
        last: Option<&Self>,
    ) -> Result<Self, Fault> {
        let extractor = Arc::new(Extractor::new(embedder).await?);
        let mut by_route = HashMap::new();
        let same_encoder = last.filter(|last| last.embedder.encoder.id() == embedder.encoder.id());
        let earlier = same_encoder.iter().flat_map(|last| last.by_route.values());
        let mut fits: Vec<Arc<Fit>> = earlier.map(|chooser| chooser.load().fit.clone()).collect();
        for (id, choose) in config.routes.iter().enumerate().filter_map(|(id, it)| Some((id, it.choose.as_ref()?))) {
            let digest = Fit::digest_of(choose, config);
            let fit = match fits.iter().find(|fit| fit.digest == digest) {
                Some(fit) => {
                    // Asked for all the same, so that the store keeps their vectors.
                    let latest: Vec<_> = choose.outcomes.iter().rev().take(Choose::MAX_OUTCOMES).collect();
                    embedded(&latest, config, embedder).await?;
                    fit.clone()
                }
                None => Arc::new(Fit::of(choose, digest, config, &extractor, embedder).await?),
            };
            fits.push(fit.clone());
            by_route.insert(id, ArcSwap::from_pointee(Chooser::new(fit, choose, &[], &extractor).await?));
        }
        let served = last.map(|last| last.served.clone()).unwrap_or_default();
        let feedback_version = AtomicU64::new(0);
        let choosers =
            Self { config: config.clone(), embedder: embedder.clone(), extractor, by_route, served, feedback_version };
        choosers
            .learn(store)
            .await
            .unwrap_or_else(|fault| tracing::warn!("`choose` goes without feedback for now: {fault}"));
        Ok(choosers)
    }

    /// Refits to the store's feedback, if there is any that is new.
    pub async fn learn(&self, store: &Store) -> Result<(), Fault> {
        let known = self.feedback_version.load(Ordering::Relaxed);
        let Some((version, feedback)) = store.feedback.lessons_after(known, MAX_SINGLE_SCORES).await? else {
            return Ok(());
        };
        for (id, chooser) in &self.by_route {
            let route = &self.config.routes[*id];
            let own: Vec<&Feedback> = feedback.iter().filter(|row| row.route.as_deref() == Some(&route.name)).collect();
            if let Some(choose) = &route.choose {
                let fit = chooser.load().fit.clone();
                chooser.store(Arc::new(Chooser::new(fit, choose, &own, &self.extractor).await?));
            }
        }
        self.feedback_version.store(version, Ordering::Relaxed);
        Ok(())
    }

    /// `None` for a route without `choose`.
    pub async fn choose(&self, route: RouteId, request: &Request, context: &Arc<RequestContext>) -> Option<Choice> {
        let config = &*self.config;
        let embedder = &*self.embedder;
        let served = &self.served;
        let chooser = self.by_route.get(&route)?.load_full();
        let candidates = &config.routes[route].choose.as_ref()?.candidates;
        let fits = candidates.backends.iter().map(|backend| backend.fits(request).is_ok()).collect();
        Some(
            Box::pin(Choosing { chooser, candidates, fits, config, embedder, served, request, context }.choose()).await,
        )
    }

    /// For a choice that is being carried out, and not only shown.
    pub fn commit(&self, choice: &Choice, context: &RequestContext) {
        self.served.note(choice);
        context.trace.attribute(|attribution| attribution.features.clone_from(&choice.features));
    }

    /// What the route expects each candidate to score on these prompts. One that it was fitted to is left out of its own
    /// estimate.
    pub async fn forecast(&self, route: RouteId, outcomes: &[&Outcome]) -> Result<Forecast, Fault> {
        let chooser = self.by_route.get(&route).ok_or_else(|| Fault::new("the route has no `choose`"))?.load_full();
        let features = features_of(outcomes, &self.config, &self.extractor, &self.embedder).await?;
        let estimator = &chooser.fit.estimator;
        let expected =
            outcomes.iter().zip(&features).map(|(outcome, features)| match estimator.held_out(&outcome.id) {
                Some(scores) => chooser.corrected(scores, features, None),
                None => chooser.corrected(&estimator.predict(features), features, None),
            });
        let held_out = outcomes.iter().filter(|outcome| estimator.held_out(&outcome.id).is_some()).count();
        Ok(Forecast { expected: expected.collect(), held_out, fit: chooser.fit.clone() })
    }
}

pub struct Forecast {
    /// For each prompt, each candidate's score.
    pub expected: Vec<Vec<f32>>,
    /// How many of the prompts are among the route's own outcomes.
    pub held_out: usize,
    fit: Arc<Fit>,
}

impl Forecast {
    pub fn learned_from(&self) -> usize {
        self.fit.estimator.prompt_count()
    }

    pub fn margin(&self, costs: &[f64], quality: f32) -> f32 {
        self.fit.estimator.margin(costs, quality)
    }
}
