//! Format 3 adds `model`, `units`, `team` and `user` to the ledger, and says whose each stored text is. Earlier rows have
//! none of these, and their files stay as they are.

use async_trait::async_trait;
use futures::future::try_join_all;

use super::Migration;
use crate::LanceStore;

pub struct ModelsAndPeople;

#[async_trait]
impl Migration for ModelsAndPeople {
    async fn build(&self, store: &LanceStore) -> lancedb::Result<()> {
        let journals =
            [&store.ledger.journal, &store.recordings.journal, &store.responses.journal, &store.examples.origins.0];
        try_join_all(journals.map(|journal| Box::pin(journal.add_lacking_columns()))).await.map(drop)
    }

    /// A gateway of an earlier format that was still running may have made a table since.
    async fn clear_away(&self, store: &LanceStore) -> lancedb::Result<()> {
        self.build(store).await
    }
}
