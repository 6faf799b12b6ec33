//! Keeps a knowledge base's table in step with its files.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::watch, task::spawn_blocking};

use pointsman_base::error::Fault;
use pointsman_config::Root;
use pointsman_context::{
    storage::{ChunkRow, ChunkTable, Store, chunk_table_name},
    telemetry::{Metrics, progress},
};
use pointsman_encoder::Encoder;

use super::{
    BaseState, Corpus, Document, Skipped, Status,
    corpus::Chunk,
    files::{self, File, Listing},
};

const POLL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(10);
/// Rows are stored this often, which is all the work that a kill can cost.
const SAVE_EVERY: Duration = Duration::from_secs(2);
const REPORT_EVERY: Duration = Duration::from_secs(30);
const BATCH: usize = 64;
/// In the log and in the status.
const MAX_NAMED: usize = 500;

pub struct Ingestion {
    pub name: Arc<str>,
    pub encoder: Arc<Encoder>,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub(super) state: watch::Sender<BaseState>,
}

/// Each source's file, and what came of reading it.
type Read = HashMap<Arc<str>, (Option<File>, Result<Arc<Document>, String>)>;

impl Ingestion {
    /// Runs until dropped. Files are polled, which also works where there are no events.
    pub async fn keep_up(self, mut roots: watch::Receiver<Arc<[Root]>>) {
        let mut taken_in = None::<Listing>;
        let mut read = Read::new();
        if let Err(fault) = self.store.chunks.check(&chunk_table_name(&self.name, self.encoder.id())).await {
            tracing::warn!(knowledge = &*self.name, "{fault}");
        }
        loop {
            let started = Instant::now();
            let wanted = roots.borrow_and_update().clone();
            let Ok(listing) = spawn_blocking(move || files::list(&wanted)).await else { return };
            // A large tree is looked at less often, so that looking never takes more than a twentieth of a core.
            let mut pause = POLL.max(started.elapsed() * 20);
            if taken_in.as_ref() != Some(&listing) {
                match self.take_in(&listing, &mut read).await {
                    Ok(()) => taken_in = Some(listing),
                    Err(fault) => {
                        tracing::warn!(knowledge = &*self.name, "documents cannot be indexed now: {fault}");
                        self.state.send_modify(|state| state.status.error = Some(fault.0));
                        taken_in = None;
                        pause = RETRY;
                    }
                }
            }
            match tokio::time::timeout(pause, roots.changed()).await {
                Ok(Ok(())) => taken_in = None,
                Ok(Err(_)) => return,
                Err(_) => {}
            }
        }
    }

    async fn take_in(&self, listing: &Listing, read: &mut Read) -> Result<(), Fault> {
        read.retain(|source, (file, _)| listing.get(source).is_some_and(|now| now.as_ref().ok() == file.as_ref()));
        let mut documents = Vec::new();
        let mut skipped = Vec::new();
        let mut partial = Vec::new();
        let mut warnings = 0;
        for (source, file) in listing {
            let is_new = !read.contains_key(source);
            if is_new {
                read.insert(source.clone(), (file.clone().ok(), self.read(source, file).await));
            }
            let (list, what, reason) = match &read[source].1 {
                Ok(document) => {
                    documents.push(document.clone());
                    (&mut partial, "only partly read", document.losses.join("; "))
                }
                Err(reason) => (&mut skipped, "skipped", reason.clone()),
            };
            if !reason.is_empty() {
                warnings += usize::from(is_new);
                if is_new && warnings <= MAX_NAMED {
                    tracing::warn!(knowledge = &*self.name, source = &**source, "a document is {what}: {reason}");
                }
                list.push(Skipped { source: source.to_string(), reason });
            }
        }
        if warnings > MAX_NAMED {
            let more = warnings - MAX_NAMED;
            tracing::warn!(
                knowledge = &*self.name,
                more,
                "more files are not read whole. `pointsman documents` names them"
            );
        }
        let unlisted =
            [&mut skipped, &mut partial].map(|list| list.drain(MAX_NAMED.min(list.len())..).count()).iter().sum();
        let chunks = self.store_missing(&documents).await?;
        if let Some(chunks) = &chunks {
            chunks.index().await?;
        }
        let corpus = Corpus::new(documents, chunks, self.encoder.clone());
        let documents = corpus.documents.len();
        let chunks = corpus.keys().len();
        let status = Status { ready: true, documents, chunks, pending: 0, skipped, partial, unlisted, error: None };
        self.state.send_replace(BaseState { corpus: Some(Arc::new(corpus)), status });
        tracing::info!(knowledge = &*self.name, documents, chunks, "documents are indexed");
        Ok(())
    }

    async fn read(&self, source: &Arc<str>, file: &Result<File, String>) -> Result<Arc<Document>, String> {
        let source = source.clone();
        let path = file.clone()?.path;
        let encoder = self.encoder.clone();
        let reading =
            spawn_blocking(move || Ok(Arc::new(Document::new(source, pointsman_documents::read(&path)?, &encoder))));
        match reading.await {
            Ok(read) => read,
            // The process is ending, which says nothing about the file.
            Err(error) if error.is_cancelled() => std::future::pending().await,
            Err(_) => Err("it is damaged, or uses a feature that cannot be read".into()),
        }
    }

    async fn store_missing(&self, documents: &[Arc<Document>]) -> Result<Option<Arc<dyn ChunkTable>>, Fault> {
        let name = chunk_table_name(&self.name, self.encoder.id());
        let mut table = self.store.chunks.open(&name).await?;
        let mut known = match &table {
            Some(table) => table.keys().await?,
            None => Default::default(),
        };
        let mut missing: Vec<(&Document, &Chunk)> = Vec::new();
        for document in documents {
            missing.extend(
                document.chunks.iter().filter(|chunk| known.insert(chunk.key)).map(|chunk| (&**document, chunk)),
            );
        }
        let bar = progress("embedding documents", missing.len());
        let mut pending = missing.len();
        let mut embedded = Vec::new();
        let mut saved = Instant::now();
        let mut reported = Instant::now();
        for batch in missing.chunks(BATCH.min(self.encoder.batch_size())) {
            self.state.send_modify(|state| state.status.pending = pending);
            let texts: Vec<String> = batch.iter().map(|(document, chunk)| document.searchable(chunk)).collect();
            let vectors =
                self.encoder.embed_in_bulk(texts.iter().map(|text| self.encoder.passage(text)).collect()).await;
            embedded.extend(batch.iter().zip(texts).zip(vectors.iter().flatten().cloned()));
            self.metrics.embedded.inc_by(vectors.as_ref().map_or(0, Vec::len) as u64);
            bar.inc(batch.len() as u64);
            pending -= batch.len();
            // Also after a failure, because the earlier vectors may have been paid for.
            if !embedded.is_empty() && (pending == 0 || vectors.is_err() || saved.elapsed() > SAVE_EVERY) {
                let mut rows = Vec::with_capacity(embedded.len());
                for (((document, chunk), text), vector) in &embedded {
                    rows.push(ChunkRow {
                        key: chunk.key,
                        source: &document.source,
                        heading: &chunk.cut.heading,
                        text,
                        vector: vector.clone(),
                    });
                }
                let opened = match table.take() {
                    Some(table) => table,
                    None => self.store.chunks.create(&name, rows.first().map_or(1, |row| row.vector.len())).await?,
                };
                table.insert(opened).add(&rows).await?;
                drop(rows);
                embedded = Vec::new();
                saved = Instant::now();
            }
            vectors.map_err(|error| Fault(error.to_string()))?;
            if reported.elapsed() > REPORT_EVERY {
                tracing::info!(knowledge = &*self.name, pending, "still embedding documents");
                reported = Instant::now();
            }
        }
        bar.finish_and_clear();
        Ok(table)
    }
}
