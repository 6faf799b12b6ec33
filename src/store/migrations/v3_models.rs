//! Format 3 adds `model` and `units` to the ledger. Earlier rows have neither, and their files stay as they are.

use async_trait::async_trait;

use super::Migration;
use crate::LanceStore;

pub struct LedgerWithModels;

#[async_trait]
impl Migration for LedgerWithModels {
    async fn build(&self, store: &LanceStore) -> lancedb::Result<()> {
        store.ledger.journal.add_lacking_columns().await
    }

    /// A gateway of an earlier format that was still running may have made the table since.
    async fn clear_away(&self, store: &LanceStore) -> lancedb::Result<()> {
        self.build(store).await
    }
}
