//! Brings a store up to this program's format, one numbered migration after another.
//!
//! A migration has two halves. `build` adds what the new format needs, and leaves the old whole. The new number is then
//! written, and `clear_away` removes what only the old format used. A kill can end either half anywhere, and other
//! gateways can run them at the same time, so each must bear being run again and beside itself.

mod v2_turns;
mod v3_columns;

use std::time::Duration;

use async_trait::async_trait;

use super::{LanceStore, format, table_files::expire_set_aside};

#[async_trait]
trait Migration: Sync {
    async fn build(&self, store: &LanceStore) -> lancedb::Result<()>;

    /// It runs at each start and every few minutes, so it must be cheap when there is nothing to do.
    async fn clear_away(&self, store: &LanceStore) -> lancedb::Result<()>;
}

/// The first leads from format 1 to format 2. Released ones never change their places.
const ALL: [&dyn Migration; 2] = [&v2_turns::ResponsesAsTurns, &v3_columns::ModelsAndPeople];

pub const VERSION: u32 = ALL.len() as u32 + 1;
/// The tables that only earlier formats have.
pub const EARLIER_TABLES: [&str; 1] = [v2_turns::OLD_TABLE];

impl LanceStore {
    /// `found` is `None` for a store that is new, or that has lost its number.
    pub(super) async fn migrate(&self, found: Option<u32>) -> lancedb::Result<()> {
        for (version, migration) in (2..).zip(ALL) {
            if found < Some(version) {
                if found.is_some() {
                    tracing::info!("upgrading the store to format version {version}");
                }
                migration.build(self).await?;
                format::write(&self.ground.database, version).await?;
            }
            migration.clear_away(self).await?;
        }
        Ok(())
    }

    /// During a rolling upgrade an older gateway goes on writing in its own format, and that text must expire too.
    pub(super) async fn clear_away_earlier_formats(&self, keep: Duration) -> lancedb::Result<()> {
        for table in EARLIER_TABLES {
            expire_set_aside(&self.ground.place, table, keep).await?;
        }
        self.migrate(Some(VERSION)).await
    }
}
