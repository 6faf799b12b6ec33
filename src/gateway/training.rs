//! From a config's utterances and the learned examples to a fitted scorer.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    config::Config,
    encoder::Vector,
    error::Fault,
    routing::{Example, Scorer, gist},
    similarity::matrix::Rows,
    store::{Embedder, Learned, Teacher},
};

/// The judge's example is left out if a person has put one this like it on another route.
const CONTRADICTING: f32 = 0.85;
const MAX_WARNINGS: usize = 20;

/// `None` if there is nothing to learn from. `last` is used again if it has the same examples.
pub async fn train(
    config: &Arc<Config>,
    learned: &[Learned],
    embedder: &Embedder,
    last: Option<&Arc<Scorer>>,
) -> Result<Option<Arc<Scorer>>, Fault> {
    let routes: HashMap<&str, usize> = config.route_names().zip(0..).collect();
    let taught_by = |teacher: Teacher| {
        let own = learned.iter().filter(|example| example.source == teacher);
        let examples = own.filter_map(|example| {
            Some(Example { route: *routes.get(&*example.route)?, text: gist(&example.text, config), is_learned: true })
        });
        examples.collect::<Vec<_>>()
    };
    let (corrections, verdicts) = (taught_by(Teacher::Person), taught_by(Teacher::Judge));
    // A correction of one of the config's own utterances takes its place.
    let corrected: HashSet<String> = corrections.iter().map(|example| example.text.to_lowercase()).collect();
    let written = config.routes.iter().enumerate().flat_map(|(route, own)| {
        let kept = own.utterances.iter().filter(|text| !corrected.contains(&text.to_lowercase()));
        kept.map(move |text| Example { text: text.clone(), route, is_learned: false })
    });
    let mut examples: Vec<Example> = written.collect();
    if examples.is_empty() && corrections.is_empty() && verdicts.is_empty() {
        return Ok(None);
    }
    let mut vectors = embedder.stored(Scorer::texts(&examples).collect()).await?;
    let mut taught = embedder
        .stored_privately(corrections.iter().chain(&verdicts).map(|example| example.text.as_str()).collect())
        .await?;
    let (config, last, encoder) = (config.clone(), last.cloned(), embedder.encoder.clone());
    let fitting = tokio::task::spawn_blocking(move || {
        let (reference, judged) = (vectors.split_off(examples.len()), taught.split_off(corrections.len()));
        let rows = Rows::collect(taught.first().map_or(0, |vector| vector.len()), &taught);
        let stands = |(example, vector): &(Example, Vector)| {
            rows.times(vector)
                .iter()
                .zip(&corrections)
                .all(|(cosine, other)| other.route == example.route || *cosine < CONTRADICTING)
        };
        let (verdicts, judged): (Vec<_>, Vec<_>) = verdicts.into_iter().zip(judged).filter(stands).unzip();
        examples.extend(corrections.into_iter().chain(verdicts));
        vectors.extend(taught.into_iter().chain(judged).chain(reference));
        if let Some(last) = last.as_ref().filter(|last| last.examples == examples) {
            return Ok(last.clone());
        }
        let (scorer, known): (_, HashSet<_>) =
            (Scorer::fit(examples, &vectors, &encoder)?, last.iter().flat_map(|last| last.too_alike()).collect());
        for (first, second) in scorer.too_alike().filter(|pair| !known.contains(pair)).take(MAX_WARNINGS) {
            let (first, second) = (&config.routes[first].name, &config.routes[second].name);
            tracing::warn!(
                "the routes `{first}` and `{second}` are too alike to tell apart. Merge them, or add utterances that differ"
            );
        }
        // The fit's matrices are freed, and an idle allocator would keep them.
        mimalloc::collect(true);
        Ok(Arc::new(scorer))
    });
    let fitted: Result<_, String> = fitting.await.unwrap_or_else(|error| Err(error.to_string()));
    fitted.map(Some).map_err(|cause| Fault(format!("cannot fit the scorer: {cause}")))
}
