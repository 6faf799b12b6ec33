//! A knowledge base's documents at one moment.

use std::{collections::HashMap, ops::Range, sync::Arc};

use super::{Passage, chunking, formats::Parsed};
use crate::{
    encoder::Encoder,
    store::{Chunks, Key},
    wire::estimate_tokens,
};

pub struct Document {
    pub source: Arc<str>,
    pub text: String,
    pub tokens: usize,
    pub(super) chunks: Vec<Chunk>,
}

pub(super) struct Chunk {
    pub key: Key,
    /// The headings above it, outermost first.
    pub heading: Arc<str>,
    pub range: Range<usize>,
}

impl Document {
    pub(super) fn new(source: Arc<str>, parsed: Parsed, encoder: &Encoder) -> Self {
        let pieces = chunking::split(&source, &parsed, encoder.max_tokens).into_iter();
        let chunks = pieces.map(|(heading, range)| {
            let key = Key::new(encoder.id(), &encoder.passage(&headed(&heading, &parsed.text[range.clone()])));
            Chunk { key, heading, range }
        });
        Self { chunks: chunks.collect(), tokens: estimate_tokens(&parsed.text), source, text: parsed.text }
    }

    /// What a chunk is found by.
    pub(super) fn searchable(&self, chunk: &Chunk) -> String {
        headed(&chunk.heading, &self.text[chunk.range.clone()])
    }
}

fn headed(heading: &str, text: &str) -> String {
    format!("{heading}\n{text}")
}

pub struct Corpus {
    /// In the order of their sources.
    pub documents: Vec<Arc<Document>>,
    /// `None` while there has never been a chunk to store.
    pub(super) chunks: Option<Chunks>,
    /// Each chunk's document, and its position there.
    places: HashMap<Key, (u32, u32)>,
}

impl Corpus {
    pub(super) fn new(documents: Vec<Arc<Document>>, chunks: Option<Chunks>) -> Self {
        let mut places = HashMap::new();
        for (document, number) in documents.iter().zip(0..) {
            for (chunk, position) in document.chunks.iter().zip(0..) {
                places.entry(chunk.key).or_insert((number, position));
            }
        }
        Self { documents, chunks, places }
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
        let chunk = &document.chunks[position as usize];
        let text = document.text[chunk.range.clone()].into();
        Some(Passage { source: document.source.clone(), heading: Some(chunk.heading.clone()), text, score })
    }
}
