//! A knowledge base's documents at one moment.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

use pointsman_context::storage::{ChunkTable, Key};
use pointsman_documents::Parsed;
use pointsman_encoder::Encoder;
use pointsman_wire::estimate_tokens;

use super::chunking::{self, Cut};

pub struct Document {
    pub source: Arc<str>,
    pub text: String,
    pub tokens: usize,
    pub(super) losses: Vec<String>,
    pub(super) chunks: Vec<Chunk>,
}

pub(super) struct Chunk {
    pub key: Key,
    pub cut: Cut,
}

impl Document {
    pub(super) fn new(source: Arc<str>, parsed: Parsed, encoder: &Encoder) -> Self {
        let cuts = chunking::split(&source, &parsed, encoder.max_tokens).into_iter();
        let chunks = cuts
            .map(|cut| Chunk { key: Key::new(encoder.id(), &encoder.passage(&searchable(&parsed.text, &cut))), cut });
        let chunks = chunks.collect();
        let tokens = estimate_tokens(&parsed.text);
        Self { chunks, tokens, source, text: parsed.text, losses: parsed.losses }
    }

    /// What a chunk is found by.
    pub(super) fn searchable(&self, chunk: &Chunk) -> String {
        searchable(&self.text, &chunk.cut)
    }
}

/// A table's header comes last, so that it is what the encoder cuts off if it is very long.
fn searchable(text: &str, Cut { heading, header, range }: &Cut) -> String {
    [&**heading, "\n", &text[range.clone()], if header.is_empty() { "" } else { "\n" }, &text[header.clone()]].concat()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Passage {
    pub source: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heading: Option<Arc<str>>,
    pub text: String,
    /// The cosine with the question, or a retriever's own score. `None` for one that only its words found.
    pub score: Option<f64>,
}

pub struct Corpus {
    /// In the order of their sources.
    pub documents: Vec<Arc<Document>>,
    /// The one that made its vectors. After a reload it may not be the config's.
    pub encoder: Arc<Encoder>,
    /// `None` while there has never been a chunk to store.
    pub(super) chunks: Option<Arc<dyn ChunkTable>>,
    /// Each chunk's document, and its position there.
    places: HashMap<Key, (u32, u32)>,
    revision: u64,
}

impl Corpus {
    pub(super) fn new(
        documents: Vec<Arc<Document>>,
        chunks: Option<Arc<dyn ChunkTable>>,
        encoder: Arc<Encoder>,
    ) -> Self {
        let mut places = HashMap::new();
        for (document, number) in documents.iter().zip(0..) {
            for (chunk, position) in document.chunks.iter().zip(0..) {
                places.entry(chunk.key).or_insert((number, position));
            }
        }
        Self { documents, encoder, chunks, places, revision: fastrand::u64(..) }
    }

    /// Differs once any document has changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn document(&self, source: &str) -> Option<&Arc<Document>> {
        self.documents.get(self.documents.binary_search_by(|document| (*document.source).cmp(source)).ok()?)
    }

    pub(super) fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.places.keys()
    }

    pub(super) fn holds(&self, key: &Key) -> bool {
        self.places.contains_key(key)
    }

    pub(super) fn passage(&self, key: &Key, score: Option<f64>) -> Option<Passage> {
        let (number, position) = *self.places.get(key)?;
        let document = &self.documents[number as usize];
        let Cut { heading, header, range } = &document.chunks[position as usize].cut;
        let header = &document.text[header.clone()];
        let own = &document.text[range.clone()];
        let text = if header.is_empty() { own.into() } else { format!("{header}\n{own}") };
        Some(Passage { source: document.source.clone(), heading: Some(heading.clone()), text, score })
    }
}
