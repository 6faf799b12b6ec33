//! Tends each growing table by its own rule of expiry.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::FutureExt;

use pointsman_base::error::Fault;
use pointsman_context::storage::{Growing, Retention};

use super::{
    LanceStore, Opener,
    examination::Depth,
    failed,
    journal::{Claim, Journal},
    responses::ResponseExpiry,
};

/// After this many failed rounds in a row, the responses' files are read through, in case one is damaged.
const FAILURES_BEFORE_A_CLOSE_LOOK: usize = 5;

impl LanceStore {
    pub(super) fn journal(&self, table: Growing) -> &Journal {
        match table {
            Growing::Ledger => &self.ledger.journal,
            Growing::Feedback => &self.feedback.journal,
            Growing::Grades => &self.grades.journal,
            Growing::Recordings => &self.recordings.journal,
            Growing::Responses => &self.responses.journal,
        }
    }

    pub(super) async fn tend_table(&self, table: Growing, own: Option<Retention>) -> Result<(), Fault> {
        let journal = self.journal(table);
        let claim = Claimed(self, table);
        let tended = match table {
            _ if self.healer.opener == Opener::Command => journal.tidy().await,
            Growing::Ledger => journal.tend(own, &claim, &self.ledger.expiry()).await,
            Growing::Feedback => journal.tend(own, &claim, &self.feedback.expiry()).await,
            Growing::Grades => journal.tend(own, &claim, &self.grades.expiry()).await,
            Growing::Recordings => journal.tend(own, &claim, &*self.recordings).await,
            Growing::Responses => self.tend_responses(own, &claim).await,
        };
        tended.map_err(failed("tidy"))
    }

    async fn tend_responses(&self, own: Option<Retention>, claim: &dyn Claim) -> lancedb::Result<()> {
        let journal = &self.responses.journal;
        let expiry = ResponseExpiry::new(&self.responses);
        // Lance's decoders panic on some kinds of damage.
        let tended = Box::pin(std::panic::AssertUnwindSafe(journal.tend(own, claim, &expiry)).catch_unwind()).await;
        let tended = tended.unwrap_or_else(|_| Err(lancedb::Error::Runtime { message: "a file is unreadable".into() }));
        if tended.is_ok() {
            self.failed_rounds.store(0, Ordering::Relaxed);
        } else if self.failed_rounds.fetch_add(1, Ordering::Relaxed) + 1 == FAILURES_BEFORE_A_CLOSE_LOOK
            && let Some(damage) = self.healer.damage_in_journal(journal.name(), Depth::Rows).await?
        {
            self.healer.mend_journal(damage).await?;
        }
        tended?;
        self.responses.trim().await
    }
}

/// A gateway's claim on one table.
struct Claimed<'a>(&'a LanceStore, Growing);

#[async_trait]
impl Claim for Claimed<'_> {
    async fn agree(&self, own: Retention) -> lancedb::Result<Retention> {
        let Self(store, table) = self;
        // The scores are kept as long as the ledger.
        let table = if matches!(table, Growing::Feedback | Growing::Grades) { Growing::Ledger } else { *table };
        let agreed = store.claim(table.name(), own).await?;
        if table == Growing::Responses {
            Box::pin(store.clear_away_earlier_formats(agreed.keep)).await?;
        }
        Ok(agreed)
    }
}
