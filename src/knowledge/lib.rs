//! Ingests and retrieves documents. Never knows about routing.

mod chunking;
mod corpus;
mod files;
mod ingest;
mod search;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use pointsman_base::error::ApiError;
use pointsman_config::{Knowledge, Root};
use pointsman_context::{
    storage::{Store, chunk_table_name},
    telemetry::Metrics,
};
use pointsman_documents::Parsed;
use pointsman_encoder::Encoder;

pub use corpus::{Corpus, Document, Passage};
use ingest::Ingestion;

/// How long a request waits for documents that are being read for the first time.
const FIRST_WAIT: Duration = Duration::from_secs(15);

#[derive(Clone, Default, Serialize)]
pub struct Status {
    pub ready: bool,
    pub documents: usize,
    pub chunks: usize,
    /// Chunks that have yet to be embedded.
    pub pending: usize,
    pub skipped: Vec<Skipped>,
    /// Files that are in use, but of which something is missing.
    pub partial: Vec<Skipped>,
    /// How many more these two lists would have.
    pub unlisted: usize,
    /// Why the last change has not been taken in.
    pub error: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Skipped {
    pub source: String,
    pub reason: String,
}

#[derive(Clone, Default)]
struct BaseState {
    corpus: Option<Arc<Corpus>>,
    status: Status,
}

/// A knowledge base. It keeps up with its files for as long as some snapshot uses it.
pub struct Base {
    name: Arc<str>,
    encoder: Arc<Encoder>,
    roots: watch::Sender<Arc<[Root]>>,
    state: watch::Receiver<BaseState>,
    _task: AbortOnDropHandle<()>,
}

/// The bases in use. It outlives reloads, so that an edit does not start an ingestion again.
pub struct Library {
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    bases: Mutex<Vec<Weak<Base>>>,
}

impl Library {
    pub fn new(store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        Self { store, metrics, bases: Mutex::default() }
    }

    pub fn open(&self, config: &Knowledge, encoder: &Arc<Encoder>) -> Arc<Base> {
        let mut bases = self.bases.lock();
        bases.retain(|base| base.strong_count() > 0);
        let is_same = |base: &Arc<Base>| base.name == config.name && Arc::ptr_eq(&base.encoder, encoder);
        if let Some(base) = bases.iter().filter_map(Weak::upgrade).find(is_same) {
            base.roots.send_replace(config.roots.clone());
            return base;
        }
        // Under a new encoder, the earlier index serves until all is embedded again.
        let earlier = bases.iter().rev().filter_map(Weak::upgrade).find(|base| base.name == config.name);
        let earlier = earlier.map(|base| base.state.borrow().clone()).unwrap_or_default();
        let roots = watch::Sender::new(config.roots.clone());
        let (publish, state) = watch::channel(earlier);
        let name = config.name.clone();
        let encoder = encoder.clone();
        let store = self.store.clone();
        let metrics = self.metrics.clone();
        let ingestion = Ingestion { name: name.clone(), encoder: encoder.clone(), store, metrics, state: publish };
        let task = AbortOnDropHandle::new(tokio::spawn(ingestion.keep_up(roots.subscribe())));
        let base = Arc::new(Base { name, encoder, roots, state, _task: task });
        bases.push(Arc::downgrade(&base));
        base
    }

    /// Removes what no gateway has used for `grace`. Only `serve` does this.
    pub async fn tidy(&self, grace: Duration) -> Result<(), pointsman_base::error::Fault> {
        let bases: Vec<Arc<Base>> = self.bases.lock().iter().filter_map(Weak::upgrade).collect();
        for base in &bases {
            let corpus = Some(base.state.borrow())
                .filter(|state| state.status.pending == 0)
                .and_then(|state| state.corpus.clone());
            let Some((corpus, chunks)) = corpus.as_ref().and_then(|corpus| Some((corpus, corpus.chunks.as_ref()?)))
            else {
                continue;
            };
            let stored = chunks.keys().await?;
            // Rows have gone, as they do if this gateway was cut off from the store for the whole grace period.
            if corpus.keys().any(|key| !stored.contains(key)) {
                base.roots.send_modify(|_| ());
            }
            let unused: Vec<_> = stored.into_iter().filter(|key| !corpus.holds(key)).collect();
            chunks.expire(&unused, grace).await?;
            chunks.tidy().await?;
        }
        let tables = bases.iter().flat_map(|base| {
            let serving = base.state.borrow().corpus.as_ref().map(|corpus| corpus.encoder.clone());
            serving.into_iter().chain([base.encoder.clone()]).map(|encoder| chunk_table_name(&base.name, encoder.id()))
        });
        let tables: Vec<String> = tables.collect();
        self.store.chunks.expire_others(&tables, grace).await
    }
}

/// Each file of a knowledge base by its source name, with a way to read it now. No encoder or store is needed.
pub fn files_of(config: &Knowledge) -> impl Iterator<Item = (Arc<str>, impl FnOnce() -> Result<Parsed, String>)> {
    files::list(&config.roots)
        .into_iter()
        .map(|(source, file)| (source, move || pointsman_documents::read(&file?.path)))
}

impl Base {
    pub fn status(&self) -> Status {
        self.state.borrow().status.clone()
    }

    /// Returns once the first ingestion has ended, well or badly.
    pub async fn settled(&self) {
        let _ = self.state.clone().wait_for(|state| state.corpus.is_some() || state.status.error.is_some()).await;
    }

    /// The documents as they were at the end of the last ingestion.
    pub async fn corpus(&self) -> Result<Arc<Corpus>, ApiError> {
        let _ = tokio::time::timeout(FIRST_WAIT, self.settled()).await;
        let state = self.state.borrow();
        state.corpus.clone().ok_or_else(|| {
            let why = match state.status.error {
                Some(_) => "could not be indexed. The gateway's log says why".into(),
                None => format!("are still being indexed, with {} chunks to go", state.status.pending),
            };
            ApiError::unavailable("knowledge_unavailable", format!("The documents of `{}` {why}.", self.name))
        })
    }
}
