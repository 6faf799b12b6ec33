//! Chooses the tools and the worked examples to show a model for one request.

use std::{collections::BTreeSet, sync::Arc};

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::{ToolUse, WorkedExample};
use pointsman_context::{RequestContext, storage::Vector};
use pointsman_encoder::{Embedder, EncodeError};
use pointsman_similarity::{Wording, best, matrix::Rows};
use pointsman_wire::Request;

use super::{
    Catalog, Function,
    catalog::{Index, ToolSet},
};

const SHOWN_EXAMPLES: usize = 3;
/// The weight of the user's previous message, which a follow-up leans on.
const EARLIER_WEIGHT: f32 = 0.7;

pub struct Offer<'a> {
    pub functions: Vec<Arc<Function>>,
    pub examples: Vec<&'a WorkedExample>,
}

impl Catalog {
    /// Does ahead of the first request what `offer` would do then.
    pub async fn prepare(&self, usage: &ToolUse, embedder: Option<&Embedder>) {
        if let (Ok(tool_set), Some(embedder)) = (self.tool_set().await, embedder)
            && let Err(fault) = tool_set.index(usage, embedder).await
        {
            tracing::warn!("{fault}");
        }
    }

    pub async fn offer<'a>(
        &self,
        usage: &'a ToolUse,
        request: &Request,
        embedder: Option<&Embedder>,
        context: &Arc<RequestContext>,
    ) -> Result<Offer<'a>, ApiError> {
        let tool_set = self.tool_set().await?;
        let limit = tool_set.limit(usage);
        let mut offer = Offer { functions: tool_set.functions.clone(), examples: Vec::new() };
        let Some(embedder) = embedder.filter(|_| limit.is_some() || !usage.examples.is_empty()) else {
            return Ok(offer);
        };
        let said = request.last_questions();
        let said: Vec<&str> = said.iter().map(String::as_str).collect();
        let failed = |cause: String| {
            ApiError::unavailable("encoder_failed", format!("The route's tools cannot be chosen: {cause}."))
        };
        let index = tool_set.index(usage, embedder).await.map_err(|fault| failed(fault.0))?;
        let vectors = match embedder.live(&said, context).await {
            Ok(vectors) => vectors,
            Err(EncodeError::Overloaded) => return Err(ApiError::overloaded("requests waiting for the encoder")),
            // Examples only help, so the model can do without them.
            Err(EncodeError::Failed(_)) if limit.is_none() => Vec::new(),
            Err(EncodeError::Failed(cause)) => return Err(failed(cause)),
        };
        if let Some(limit) = limit {
            let mut scores = vec![0.0_f32; tool_set.functions.len()];
            for ((text, vector), weight) in said.iter().zip(&vectors).zip([1.0, EARLIER_WEIGHT]) {
                let each = index.tools.times(vector).into_iter().zip(index.wording.similarities(text));
                for (score, (meaning, wording)) in scores.iter_mut().zip(each) {
                    *score = score.max(weight * (meaning + wording));
                }
            }
            offer.functions =
                best(&scores, limit).into_iter().map(|position| tool_set.functions[position].clone()).collect();
        }
        if let Some(vector) = vectors.first() {
            let nearest = best(&index.examples.times(vector), usize::MAX)
                .into_iter()
                .map(|position| &usage.examples[index.usable[position]]);
            offer.examples = nearest
                .filter(|example| missing(example, &offer.functions).next().is_none())
                .take(SHOWN_EXAMPLES)
                .collect();
        }
        Ok(offer)
    }
}

impl Offer<'_> {
    /// By the name that it was offered under, or else by its own.
    pub fn function(&self, name: &str) -> Option<&Arc<Function>> {
        named(&self.functions, name)
    }
}

impl ToolSet {
    fn limit(&self, usage: &ToolUse) -> Option<usize> {
        usage.max_tools.filter(|limit| *limit < self.functions.len())
    }

    async fn index(&self, usage: &ToolUse, embedder: &Embedder) -> Result<&Index, Fault> {
        let building = async {
            let lost: BTreeSet<&str> =
                usage.examples.iter().flat_map(|example| missing(example, &self.functions)).collect();
            for name in lost {
                tracing::warn!(
                    "worked examples that call `{}` are skipped: their route has no such tool",
                    name.escape_debug()
                );
            }
            let usable = (0..usage.examples.len())
                .filter(|position| missing(&usage.examples[*position], &self.functions).next().is_none());
            let usable: Vec<usize> = usable.collect();
            let summaries: Vec<String> = self
                .functions
                .iter()
                .filter(|_| self.limit(usage).is_some())
                .map(|function| function.summary())
                .collect();
            let rows = |vectors: Vec<Vector>| Rows::collect(vectors.first().map_or(0, |vector| vector.len()), vectors);
            let tools = embedder.stored(summaries.iter().map(String::as_str).collect()).await?;
            let examples = embedder
                .stored(usable.iter().map(|position| usage.examples[*position].message.as_str()).collect())
                .await?;
            Ok(Index {
                tools: rows(tools),
                wording: Wording::new(summaries.iter().map(String::as_str)),
                usable,
                examples: rows(examples),
            })
        };
        self.index.get_or_try_init(|| building).await
    }
}

fn named<'a>(functions: &'a [Arc<Function>], name: &str) -> Option<&'a Arc<Function>> {
    functions
        .iter()
        .find(|function| function.name == name)
        .or_else(|| functions.iter().find(|function| function.own_name == name))
}

fn missing<'a>(example: &'a WorkedExample, functions: &[Arc<Function>]) -> impl Iterator<Item = &'a str> {
    example.calls.iter().map(|(name, _)| name.as_str()).filter(|name| named(functions, name).is_none())
}
