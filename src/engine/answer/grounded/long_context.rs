//! Chooses the whole documents that fit a backend's context window.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexSet;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_config::{Flavor, Grounding, Model};
use pointsman_knowledge::{Corpus, Document};
use pointsman_wire::{Request, estimate_tokens};

use super::{prompts, wordings};
use crate::answer::{composer::Composer, job::Job};

/// Ollama cuts a longer prompt without a word, so its usual window is assumed where none is set.
const OLLAMA_WINDOW: usize = 4096;
const RANKED_PASSAGES: usize = 100;
const MAX_REPORTED: usize = 100;

pub struct Chosen {
    pub quoted: String,
    pub tokens: usize,
    /// Each source that was sent, and whether it was sent whole.
    sent: Vec<(Arc<str>, bool)>,
    /// The most relevant first.
    omitted: Vec<Arc<str>>,
}

/// The tokens that are left for documents, beside the conversation and the answer.
pub fn room(usage: &Grounding, model: &Model, request: &Request) -> usize {
    let backend = model.backend();
    let Some(window) = backend.context_window.or((backend.flavor == Flavor::Ollama).then_some(OLLAMA_WINDOW)) else {
        return usize::MAX;
    };
    let mut request = request.clone();
    request.add_system_prompt(&prompts::for_documents(usage, ""));
    model.apply_to(&mut request);
    let answer = request.output_limit().map_or(4096.min(window / 8), |limit| limit as usize);
    // Tokens are only estimated, so a part of the window stays free.
    (window.saturating_sub(answer) / 100 * 85).saturating_sub(request.estimated_tokens())
}

pub fn cost(document: &Document) -> usize {
    document.tokens + markup(document)
}

fn markup(document: &Document) -> usize {
    estimate_tokens(&document.source) + 12
}

impl Job {
    pub(super) async fn choose_documents(
        &self,
        usage: &Grounding,
        corpus: &Corpus,
        request: &Request,
        room: usize,
    ) -> Result<Chosen, ApiError> {
        let all_fit = corpus.documents.iter().map(|document| cost(document)).sum::<usize>() <= room;
        let passages =
            if all_fit { Vec::new() } else { self.search(corpus, wordings(request), RANKED_PASSAGES).await? };
        let relevant = passages.iter().map(|passage| &passage.source);
        let ranked: IndexSet<&Arc<str>> =
            relevant.chain(corpus.documents.iter().map(|document| &document.source)).collect();
        // Sorted by source, so that the same documents always make the same prompt, which providers cache.
        let mut texts = BTreeMap::new();
        let mut omitted = Vec::new();
        let mut left = room;
        for document in ranked.into_iter().filter_map(|source| corpus.document(source)) {
            let source = format!("source={}", json!(document.source));
            if cost(document) <= left {
                left -= cost(document);
                texts.insert(document.source.clone(), (prompts::quote("document", &source, &document.text), true));
                continue;
            }
            omitted.push(document.source.clone());
            // The best document may be larger than the window. Its best passages then stand in for it.
            let mut excerpts = Vec::new();
            let own = passages.iter().filter(|passage| passage.source == document.source);
            for passage in own.take(if texts.is_empty() { RANKED_PASSAGES } else { 0 }) {
                if let Some(rest) = left.checked_sub(estimate_tokens(&passage.text) + markup(document)) {
                    left = rest;
                    excerpts.push(passage.text.as_str());
                }
            }
            if !excerpts.is_empty() {
                let quoted =
                    prompts::quote("document", &format!("{source} excerpts=\"true\""), &excerpts.join("\n…\n"));
                texts.insert(document.source.clone(), (quoted, false));
            }
        }
        if texts.is_empty() && !omitted.is_empty() {
            let message = format!(
                "The conversation leaves no room for the documents of `{}` in the context window.",
                usage.source.name
            );
            return Err(ApiError { code: "context_length_exceeded", ..ApiError::invalid("messages", message) });
        }
        let quoted = texts.values().map(|(text, _)| text.as_str()).collect();
        Ok(Chosen {
            quoted,
            tokens: room - left,
            sent: texts.into_iter().map(|(source, (_, whole))| (source, whole)).collect(),
            omitted,
        })
    }
}

impl Chosen {
    pub fn report(self, composer: &mut Composer) {
        composer
            .add_to_list("sources", self.sent.iter().map(|(source, whole)| json!({"source": source, "whole": whole})));
        if !self.omitted.is_empty() {
            let named = &self.omitted[..self.omitted.len().min(MAX_REPORTED)];
            composer.set_extra("omitted", json!({"count": self.omitted.len(), "sources": named}));
        }
    }
}
