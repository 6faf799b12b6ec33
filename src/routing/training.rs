//! From a config's descriptions and utterances, and the stored examples, to a fitted scorer.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use pointsman_base::error::Fault;
use pointsman_config::{Config, RouteId};
use pointsman_context::storage::{Learned, Vector};
use pointsman_encoder::Embedder;

use crate::{
    Constants, Example, Kinds, Material, Reference, Scorer, Source, Themes, on_one_core,
    scorer::{Description, Role, facets, widths},
    teaching::Teaching,
    vetting::add_proposed,
};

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
    let has_presets = config.routes.iter().any(|route| !route.presets.is_empty());
    if !config.routes.iter().any(|route| route.has_examples()) && teaching.is_empty() {
        return Ok(None);
    }
    let reference = Arc::new(Reference::new(&embedder.stored(Reference::texts().collect()).await?));
    let source = VectorSource { embedder, dimensions: reference.dimensions() };
    let mut material = of_config(config, &teaching, reference, constants, &source).await?;
    if has_presets {
        material.kinds = Some(kinds(&material, last, &source).await?);
    }
    let taught = source.checked(embedder.stored_privately(teaching.texts().collect()).await?)?;
    let roles = Role::all_in(config);
    let (mut material, proposed, broad) = fitting(move || {
        let proposed = teaching.add_to(&mut material, taught);
        let broad = widths(&material, &roles);
        Ok((material, proposed, broad))
    })
    .await?;
    let broad: BTreeSet<RouteId> = broad.into_keys().chain(proposed.iter().map(|it| it.example.route)).collect();
    if !broad.is_empty() {
        material.descriptions = descriptions(config, &broad, &source).await?;
        let vectors = source.of(Themes::texts().collect()).await?;
        material.themes = Some(Arc::new(Themes::new(&vectors, &material.reference)));
    }
    let config = config.clone();
    let last = last.cloned();
    let encoder = embedder.encoder.clone();
    let fitted = fitting(move || {
        add_proposed(&mut material, proposed, &config, &encoder)?;
        if let Some(last) = last.as_ref().filter(|last| last.is_fit_of(&material, &config)) {
            return Ok(last.clone());
        }
        let scorer = Scorer::fit(material, &config)?;
        warn_of_twins(&scorer, last.as_deref(), &config);
        Ok(Arc::new(scorer))
    });
    fitted.await.map(Some)
}

/// Off the async threads.
async fn fitting<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, Fault> {
    let work = || {
        let result = work();
        // The fit's matrices are freed, and an idle allocator would keep them.
        mimalloc::collect(true);
        result
    };
    let result = tokio::task::spawn_blocking(|| on_one_core(work)).await;
    result.unwrap_or_else(|error| Err(error.to_string())).map_err(|it| Fault(format!("cannot fit the scorer: {it}")))
}

struct VectorSource<'a> {
    embedder: &'a Embedder,
    dimensions: usize,
}

impl VectorSource<'_> {
    async fn of(&self, texts: Vec<&str>) -> Result<Vec<Vector>, Fault> {
        self.checked(self.embedder.stored(texts).await?)
    }

    fn checked(&self, vectors: Vec<Vector>) -> Result<Vec<Vector>, Fault> {
        match vectors.iter().all(|vector| vector.len() == self.dimensions) {
            true => Ok(vectors),
            false => Err(Fault::new("the stored vectors differ in length from the encoder's. Use a new store")),
        }
    }
}

/// The routes' own utterances.
async fn of_config(
    config: &Config,
    teaching: &Teaching,
    reference: Arc<Reference>,
    constants: Constants,
    source: &VectorSource<'_>,
) -> Result<Material, Fault> {
    // A correction of one of the config's own utterances takes its place.
    let corrected = teaching.corrected_texts();
    let mut examples = Vec::new();
    for (route, own) in config.routes.iter().enumerate() {
        let kept = own.utterances.iter().filter(|text| !corrected.contains(&text.to_lowercase()));
        examples.extend(kept.map(|text| Example { text: text.clone(), route, source: Source::Config }));
    }
    let vectors = source.of(examples.iter().map(|example| &*example.text).collect()).await?;
    Ok(Material {
        examples,
        vectors,
        side_examples: Vec::new(),
        descriptions: Vec::new(),
        corrections: Default::default(),
        reference,
        kinds: None,
        themes: None,
        constants,
    })
}

async fn descriptions(
    config: &Config,
    routes: &BTreeSet<RouteId>,
    source: &VectorSource<'_>,
) -> Result<Vec<Description>, Fault> {
    let each = routes.iter().filter(|id| config.goes_by_own_words(**id)).map(|id| {
        let route = &config.routes[*id];
        (*id, facets(&route.description.clone().unwrap_or_else(|| route.name.replace(['_', '-', '.'], " "))))
    });
    let each: Vec<(RouteId, Vec<String>)> = each.collect();
    let texts = each.iter().flat_map(|(_, facets)| facets).map(String::as_str);
    let mut vectors = source.of(texts.collect()).await?.into_iter();
    let described = |(route, facets): &(RouteId, Vec<String>)| Description {
        route: *route,
        facets: vectors.by_ref().take(facets.len()).collect(),
    };
    Ok(each.iter().map(described).collect())
}

async fn kinds(
    material: &Material,
    last: Option<&Arc<Scorer>>,
    source: &VectorSource<'_>,
) -> Result<Arc<Kinds>, Fault> {
    let constants = material.constants.kinds;
    let texts: Vec<_> = Kinds::texts().collect();
    // Also where the last fit serves, so that the store goes on counting these vectors as in use.
    let vectors = source.of(texts.iter().map(|text| &**text).collect()).await?;
    if let Some(kinds) = last.and_then(|last| last.kinds()).filter(|kinds| kinds.constants == constants) {
        return Ok(kinds.clone());
    }
    let reference = material.reference.clone();
    let encoder = source.embedder.encoder.clone();
    fitting(move || Kinds::fit(&vectors, &reference, &encoder, constants).map(Arc::new)).await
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
