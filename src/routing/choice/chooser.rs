//! One route's estimates: fitted to its outcomes, and corrected by its feedback.

use std::sync::Arc;

use moka::sync::Cache;

use pointsman_base::error::Fault;
use pointsman_config::{Choose, Config, Outcome};
use pointsman_context::{
    RequestContext,
    storage::{Feedback, Vector},
};
use pointsman_encoder::{Embedder, EncodeError, Urgency};

use super::{
    estimator::{Correction, Estimator, Graded},
    features::{Extractor, Features, Reliance, encoder_input, judged_text},
    opinions::Opinions,
};
use crate::on_one_core;

/// For each backend, the latest this many scores that stand alone are fitted.
pub const MAX_SINGLE_SCORES: usize = 1000;
const REMEMBERED_TEXTS: u64 = 4096;

/// What is fitted to an outcomes file. It outlives a reload that does not change it.
pub struct Fit {
    pub estimator: Estimator,
    /// For each backend, the scores that the estimator does not use.
    singles: Vec<Vec<(Features, f32)>>,
    pub digest: blake3::Hash,
}

impl Fit {
    /// Equal for two fits only if they are the same, given one encoder.
    pub fn digest_of(Choose { outcomes, candidates, .. }: &Choose, config: &Config) -> blake3::Hash {
        let scores = |it: &Outcome| candidates.backends.iter().map(|backend| it.score_of(&backend.name)).collect();
        let rows: Vec<(_, Vec<_>)> = outcomes.iter().map(|outcome| (outcome.id, scores(outcome))).collect();
        blake3::hash(format!("{} {:?} {rows:?}", candidates.backends.len(), config.routing.ignore_tags).as_bytes())
    }

    pub async fn of(
        Choose { outcomes, candidates, .. }: &Choose,
        digest: blake3::Hash,
        config: &Config,
        extractor: &Extractor,
        embedder: &Embedder,
    ) -> Result<Self, Fault> {
        let (mut complete, mut others): (Vec<_>, Vec<_>) =
            outcomes.iter().partition(|it| candidates.scores_in(it).is_some());
        if complete.len() < Choose::MIN_OUTCOMES {
            others.append(&mut complete);
        }
        let complete = latest(&complete, Choose::MAX_OUTCOMES);
        let features = features_of(complete, config, extractor, embedder).await?;
        let graded = complete.iter().zip(features).filter_map(|(outcome, features)| {
            Some(Graded { id: outcome.id, features, scores: candidates.scores_in(outcome)? })
        });
        let graded: Vec<Graded> = graded.collect();
        let mut singles = Vec::new();
        for backend in &candidates.backends {
            let (own, scores): (Vec<_>, Vec<_>) =
                others.iter().filter_map(|it| Some((*it, it.score_of(&backend.name)?))).unzip();
            let features = features_of(latest(&own, MAX_SINGLE_SCORES), config, extractor, embedder).await?;
            singles.push(features.into_iter().zip(latest(&scores, MAX_SINGLE_SCORES).iter().copied()).collect());
        }
        let backends = candidates.backends.len();
        let estimator = apart(move || Estimator::fit(&graded, backends)).await?;
        Ok(Self { estimator, singles, digest })
    }
}

fn latest<T>(all: &[T], count: usize) -> &[T] {
    &all[all.len().saturating_sub(count)..]
}

pub async fn features_of(
    outcomes: &[&Outcome],
    config: &Config,
    extractor: &Extractor,
    embedder: &Embedder,
) -> Result<Vec<Features>, Fault> {
    let embedded = embedded(outcomes, config, embedder).await?;
    Ok(embedded.iter().map(|(text, vector)| extractor.features(text, vector)).collect())
}

/// The judged text of each, and its vector.
pub async fn embedded(
    outcomes: &[&Outcome],
    config: &Config,
    embedder: &Embedder,
) -> Result<Vec<(String, Vector)>, Fault> {
    let texts: Vec<String> = outcomes.iter().map(|outcome| judged_text(&outcome.text, config)).collect();
    let inputs: Vec<String> = texts.iter().map(|text| encoder_input(text)).collect();
    let vectors = embedder.stored_privately(inputs.iter().map(String::as_str).collect()).await?;
    Ok(texts.into_iter().zip(vectors).collect())
}

/// Off the async threads, and leaving the other cores to requests.
async fn apart<T: Send + 'static>(fit: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, Fault> {
    let fitting = tokio::task::spawn_blocking(|| on_one_core(|| fit().inspect(|_| mimalloc::collect(true))));
    let fitted = fitting.await.unwrap_or_else(|error| Err(error.to_string()));
    fitted.map_err(|cause| Fault(format!("cannot fit `choose`: {cause}")))
}

/// What is expected of one user message.
pub struct Estimate {
    pub scores: Vec<f32>,
    pub reliance: Reliance,
    pub features: Arc<[u8]>,
}

pub struct Chooser {
    pub fit: Arc<Fit>,
    pub margin: f32,
    pub feedback_count: usize,
    /// For each backend: by its single outcomes, and by feedback.
    corrections: Vec<(Option<Correction>, Opinions)>,
    extractor: Arc<Extractor>,
    /// By the text, and by the key if that has feedback of its own.
    estimates: Cache<(blake3::Hash, Option<KeyName>), Arc<Estimate>>,
}

/// `None` on a gateway with no keys.
type KeyName = Option<Arc<str>>;

impl Chooser {
    /// `feedback` is that of the route.
    pub async fn new(
        fit: Arc<Fit>,
        choose: &Choose,
        feedback: &[&Feedback],
        extractor: &Arc<Extractor>,
    ) -> Result<Self, Fault> {
        let mut heard = vec![Vec::new(); choose.candidates.backends.len()];
        for row in feedback {
            let backend = row.backend.as_deref().and_then(|name| choose.candidates.position_of(name));
            if let Some((backend, features)) =
                backend.zip(row.features.as_deref().and_then(|it| extractor.unpacked(it)))
            {
                heard[backend].push((row.key.clone(), features, row.score));
            }
        }
        let costs = choose.candidates.costs.clone();
        let quality = choose.quality;
        let extractor = extractor.clone();
        apart(move || {
            let corrections = fit.singles.iter().zip(&heard).enumerate().map(|(backend, (singles, heard))| {
                let scored: Vec<_> = singles.iter().map(|(features, score)| (features, *score)).collect();
                let prior = Correction::fit(&fit.estimator, backend, &scored)?;
                Opinions::fit(&fit.estimator, backend, prior.as_ref(), heard).map(|opinions| (prior, opinions))
            });
            let corrections = corrections.collect::<Result<_, _>>()?;
            let margin = fit.estimator.margin(&costs, quality);
            let feedback_count = heard.iter().map(Vec::len).sum();
            let estimates = Cache::new(REMEMBERED_TEXTS);
            Ok(Self { fit, margin, feedback_count, corrections, extractor, estimates })
        })
        .await
    }

    /// `scores` are the main estimate's.
    pub fn corrected(&self, scores: &[f32], features: &Features, key: Option<&str>) -> Vec<f32> {
        let each = scores.iter().zip(&self.corrections).map(|(score, (prior, opinions))| {
            score + prior.as_ref().map_or(0.0, |prior| prior.at(features)) + opinions.at(features, key)
        });
        each.collect()
    }

    /// `owner` is the name of the client's key.
    pub async fn estimate(
        self: &Arc<Self>,
        text: String,
        owner: Option<Arc<str>>,
        embedder: &Embedder,
        context: &Arc<RequestContext>,
    ) -> Result<Arc<Estimate>, EncodeError> {
        let has_own = self.corrections.iter().any(|(_, opinions)| opinions.has_own(owner.as_deref()));
        let key = (blake3::hash(text.as_bytes()), has_own.then(|| owner.clone()));
        if let Some(estimate) = self.estimates.get(&key) {
            return Ok(estimate);
        }
        let vector = embedder.live(&[&encoder_input(&text)], context).await?.pop();
        let this = self.clone();
        let unusable = || EncodeError::Failed("the encoder's vectors differ in length from the stored ones".into());
        let vector = vector.filter(|vector| vector.len() == self.extractor.dimensions()).ok_or_else(unusable)?;
        let estimating = embedder.encoder.compute(Urgency::default(), move || {
            let features = this.extractor.features(&text, &vector);
            Arc::new(Estimate {
                scores: this.corrected(&this.fit.estimator.predict(&features), &features, owner.as_deref()),
                reliance: this.extractor.reliance(&text, &features),
                features: this.extractor.packed(&features),
            })
        });
        estimating.await.inspect(|estimate| self.estimates.insert(key, estimate.clone()))
    }
}
