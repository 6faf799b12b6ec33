//! From a config's utterances and the learned examples to a fitted scorer.

use std::{collections::HashSet, sync::Arc};

use pointsman_base::error::Fault;
use pointsman_config::Config;
use pointsman_context::storage::Learned;
use pointsman_encoder::Embedder;

use super::teaching::Teaching;
use crate::{Constants, Example, Kinds, Material, Reference, Scorer, on_one_core};

const MAX_WARNINGS: usize = 20;

/// `None` if there is nothing to learn from. As much of `last` as still holds is used again.
pub async fn train(
    config: &Arc<Config>,
    learned: &[Learned],
    embedder: &Embedder,
    last: Option<&Arc<Scorer>>,
    constants: Constants,
) -> Result<Option<Arc<Scorer>>, Fault> {
    let teaching = Teaching::new(learned, config);
    // A correction of one of the config's own utterances takes its place.
    let corrected = teaching.corrected_texts();
    let written = config.routes.iter().enumerate().flat_map(|(route, own)| {
        let kept = own.utterances.iter().filter(|text| !corrected.contains(&text.to_lowercase()));
        kept.map(move |text| Example { text: text.clone(), route, is_learned: false })
    });
    let examples: Vec<Example> = written.collect();
    let has_presets = config.routes.iter().any(|route| !route.presets.is_empty());
    if examples.is_empty() && teaching.is_empty() && !has_presets {
        return Ok(None);
    }
    let of_kinds: Vec<_> = Kinds::texts().filter(|_| has_presets).collect();
    let texts: [Vec<&str>; 3] = [
        examples.iter().map(|example| &*example.text).collect(),
        Reference::texts().collect(),
        of_kinds.iter().map(|text| &**text).collect(),
    ];
    let mut vectors = embedder.stored(texts.concat()).await?;
    let taught = embedder.stored_privately(teaching.texts().collect()).await?;
    if vectors.iter().chain(&taught).any(|vector| vector.len() != vectors[0].len()) {
        return Err(Fault::new("the stored vectors differ in length from the encoder's. Use a new store"));
    }
    let config = config.clone();
    let last = last.cloned();
    let encoder = embedder.encoder.clone();
    let fit = move || {
        let of_kinds = vectors.split_off(vectors.len() - of_kinds.len());
        let reference = Reference::new(&vectors.split_off(examples.len()));
        let kinds = match last.as_ref().and_then(|last| last.kinds()).filter(|it| it.constants == constants.kinds) {
            _ if !has_presets => None,
            Some(kinds) => Some(kinds.clone()),
            None => Some(Arc::new(Kinds::fit(&of_kinds, &reference, &encoder, constants.kinds)?)),
        };
        let mut material = Material { examples, vectors, corrections: Default::default(), reference, kinds, constants };
        teaching.add_to(&mut material, taught);
        if let Some(last) = last.as_ref().filter(|last| last.is_fit_of(&material, &config)) {
            return Ok(last.clone());
        }
        let scorer = Scorer::fit(material, &config)?;
        warn_of_twins(&scorer, last.as_deref(), &config);
        // The fit's matrices are freed, and an idle allocator would keep them.
        mimalloc::collect(true);
        Ok(Arc::new(scorer))
    };
    let fitted: Result<_, String> =
        tokio::task::spawn_blocking(|| on_one_core(fit)).await.unwrap_or_else(|error| Err(error.to_string()));
    fitted.map(Some).map_err(|cause| Fault(format!("cannot fit the scorer: {cause}")))
}

fn warn_of_twins(scorer: &Scorer, last: Option<&Scorer>, config: &Config) {
    let known: HashSet<_> = last.iter().flat_map(|last| last.too_alike()).collect();
    for (first, second) in scorer.too_alike().filter(|pair| !known.contains(pair)).take(MAX_WARNINGS) {
        let first = &config.routes[first].name;
        let second = &config.routes[second].name;
        tracing::warn!(
            "the routes `{first}` and `{second}` are too alike to tell apart. Merge them, or add utterances that differ"
        );
    }
}
