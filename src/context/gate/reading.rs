//! Finds private data in all that would leave. What cannot be read, or not in time, counts as a match.

use std::time::Duration;

use moka::sync::Cache;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use pointsman_documents::read_attachment;
use pointsman_sensitive::KindSet;
use pointsman_wire::Leaving;

use super::Gate;

/// For all of one request's documents, the wait for a reader included.
const DOCUMENT_TIME: Duration = Duration::from_secs(10);
/// Each reader is a process, which may take a gigabyte.
static READERS: Semaphore = Semaphore::const_new(2);
const REMEMBERED_DOCUMENTS: u64 = 10_000;

#[derive(Clone, Copy, Default)]
pub struct Finding {
    pub kinds: KindSet,
    /// Something could not be read, so it may hold any kind.
    pub is_unread: bool,
}

impl Finding {
    pub fn matches(self, wanted: KindSet) -> bool {
        self.named(wanted).is_some()
    }

    /// What was found, for a decision's reason.
    pub fn named(self, wanted: KindSet) -> Option<&'static str> {
        let kind = self.kinds.and(wanted).first().map(|kind| kind.name());
        kind.or(self.is_unread.then_some("a file that cannot be read"))
    }
}

/// What each document was found to hold, because every later turn of its conversation brings it again.
pub(super) struct Documents(Cache<blake3::Hash, Finding>);

impl Default for Documents {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED_DOCUMENTS))
    }
}

impl Documents {
    pub fn known(&self, document: &[u8]) -> Option<Finding> {
        self.0.get(&blake3::hash(document))
    }
}

impl Gate {
    /// `is_composed` says that the gateway put it together, partly from the config's own words.
    pub(super) async fn read(&self, leaving: Leaving, wanted: KindSet, is_composed: bool) -> Finding {
        let mut search = self.search();
        if is_composed {
            search = search.also_except(&self.private_data.written_in_config);
        }
        let mut found = Finding { kinds: search.kinds_in(wanted, [&*leaving.text]), is_unread: leaving.has_unreadable };
        let deadline = Instant::now() + DOCUMENT_TIME;
        for document in &leaving.documents {
            match timeout_at(deadline, self.read_document(document)).await {
                Ok(Some(own)) => {
                    found.kinds = found.kinds.or(own.kinds);
                    found.is_unread |= own.is_unread;
                }
                _ => return Finding { is_unread: true, ..found },
            }
        }
        found
    }

    /// `None` if no reader could be started, which says nothing about the document.
    async fn read_document(&self, document: &[u8]) -> Option<Finding> {
        let hash = blake3::hash(document);
        if let Some(known) = self.documents.0.get(&hash) {
            return Some(known);
        }
        let _reader = READERS.acquire().await.ok()?;
        // Another request may have read it meanwhile.
        if let Some(known) = self.documents.0.get(&hash) {
            return Some(known);
        }
        let failed =
            |error: &_| tracing::warn!("the process that reads an attached document cannot be started: {error}");
        let found = match read_attachment(document).await.inspect_err(failed).ok()? {
            Some(parsed) => Finding {
                kinds: self.search().kinds_in(KindSet::ALL, [&*parsed.text]),
                is_unread: !parsed.losses.is_empty(),
            },
            None => Finding { is_unread: true, ..Finding::default() },
        };
        self.documents.0.insert(hash, found);
        Some(found)
    }
}
