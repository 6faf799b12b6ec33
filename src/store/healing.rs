//! What is done about a damaged table. An index is rebuilt. What exists nowhere else is recovered as far as it can
//! be, and never lost in silence.

use std::sync::{Mutex, PoisonError};

use lancedb::Connection;

use super::{
    Settings, chunks, examples, feedback, format, ledger, origins, recordings,
    repair::{self, SoundVersion, TableFiles},
    responses,
};
use crate::error::{Fault, counted};

/// Tables that can be made again from the config and the documents.
pub const INDEXES: [&str; 2] = ["vectors", "unused"];
/// Tables that are only added to, and too large to read through at each start.
pub const JOURNALS: [&str; 5] = [ledger::TABLE, feedback::TABLE, feedback::GRADES, origins::TABLE, recordings::TABLE];

pub struct Healer {
    pub settings: Settings,
    pub database: Connection,
    /// What this process has mended, for the status.
    pub repairs: Mutex<Vec<String>>,
}

impl Healer {
    fn report(&self, repair: String) {
        tracing::warn!("{repair}");
        self.repairs.lock().unwrap_or_else(PoisonError::into_inner).push(repair);
    }

    /// `None` if the table is sound or absent.
    async fn damaged(&self, table: &str) -> lancedb::Result<Option<TableFiles>> {
        let files = TableFiles::list(&self.settings, table).await?;
        Ok(files.is_damaged(&self.database).await?.then_some(files))
    }

    /// Returns whether the table was damaged, and is now gone.
    pub async fn drop_if_damaged(&self, table: &str) -> lancedb::Result<bool> {
        let Some(files) = self.damaged(table).await? else { return Ok(false) };
        self.drop_index(&files, table).await.map(|()| true)
    }

    pub async fn drop_index(&self, files: &TableFiles, table: &str) -> lancedb::Result<()> {
        files.delete().await?;
        self.report(format!("the store's table `{table}` was damaged. It is only an index, and is being rebuilt"));
        Ok(())
    }

    /// With its version unknown, a store is taken to be of this format only if it has no table that this one lacks.
    pub async fn mend_format(&self) -> Result<(), Fault> {
        let Some(files) = self.damaged(format::TABLE).await.map_err(|error| self.settings.unusable(&error))? else {
            return Ok(());
        };
        let is_known = |name: &String| {
            [format::TABLE, examples::TABLE, responses::TABLE]
                .iter()
                .chain(&INDEXES)
                .chain(&JOURNALS)
                .any(|known| known == name)
                || name.starts_with(chunks::PREFIX)
        };
        let names = self.database.table_names().execute().await.map_err(|error| self.settings.unusable(&error))?;
        let salvaged = files.salvage().await.and_then(|salvage| format::highest(&salvage.batches).ok()?);
        if !names.iter().all(is_known) || salvaged > Some(format::VERSION) {
            return Err(Fault(format!(
                "the table `format` of the store {} is damaged, and a newer Pointsman has used the store. It was left \
                 untouched. Start that version, or restore the table from a backup",
                self.settings.uri
            )));
        }
        self.drop_index(&files, format::TABLE).await.map_err(|error| self.settings.unusable(&error))
    }

    /// The examples to write again, if their table was damaged.
    pub async fn salvage_examples(&self) -> Result<Option<Vec<examples::Learned>>, Fault> {
        let unusable = |error| self.settings.unusable(&error);
        let Some(files) = self.damaged(examples::TABLE).await.map_err(unusable)? else { return Ok(None) };
        let Some(salvage) = files.salvage().await else {
            if !files.has_rows() {
                return files.delete().await.map(|()| None).map_err(unusable);
            }
            return Err(Fault(format!(
                "the table `examples` of the store {} holds learned examples, but no version of it can be read. Restore \
                 examples.lance from a backup, or move that folder away to start without them",
                self.settings.uri
            )));
        };
        let recovered = examples::in_batches(&salvage.batches).map_err(unusable)?;
        let copy = files.keep_copy().await.map_err(unusable)?;
        files.go_back_to(salvage.version).await.map_err(unusable)?;
        self.report(format!(
            "the store's table `examples` was damaged. {} could be recovered, and the latest changes may be lost: check \
             them with `pointsman examples list`. The table as it was found is kept in {copy}",
            counted(recovered.len(), "learned example")
        ));
        Ok(Some(recovered))
    }

    /// Keeps all of a journal that was written whole. It never keeps the gateway from starting.
    pub async fn mend_journal(&self, table: &str) -> lancedb::Result<()> {
        let files = TableFiles::list(&self.settings, table).await?;
        let soundest = files.soundest_version().await?;
        if soundest.as_ref().map_or_else(|| files.is_empty(), |it| it.is_latest && it.cut_short.is_empty()) {
            return Ok(());
        }
        files.check_access().await?;
        // A table that another gateway is writing to cannot be judged by an earlier listing.
        if !files.has_versions_of(&TableFiles::list(&self.settings, table).await?) {
            return Ok(());
        }
        match soundest {
            Some(SoundVersion { dataset, cut_short, .. }) => {
                files.go_back_to(dataset.manifest.version).await?;
                repair::drop_fragments(dataset, cut_short).await?;
                self.report(format!(
                    "the store's table `{table}` was damaged. Rows that were not written whole are lost"
                ));
            }
            // Recorded text must not outlive its time in a copy.
            None if files.has_rows() && table == recordings::TABLE => {
                files.delete().await?;
                self.report(format!("no version of the store's table `{table}` can be read, so it starts afresh"));
            }
            None if files.has_rows() => {
                let copy = files.keep_copy().await?;
                files.delete().await?;
                self.report(format!("no version of the store's table `{table}` can be read. It was moved to {copy}"));
            }
            None => files.go_back_to(0).await?,
        }
        Ok(())
    }

    /// Stored responses expire anyway, so the table goes back to its start.
    pub async fn mend_responses(&self) -> lancedb::Result<()> {
        if let Some(files) = self.damaged(responses::TABLE).await? {
            files.delete().await?;
            self.report(
                "the store's table `responses` was damaged, so earlier responses can no longer be referred to".into(),
            );
        }
        Ok(())
    }
}
