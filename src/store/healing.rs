//! What is done about a table that is proven damaged. An index is rebuilt. What exists nowhere else is set aside
//! before anything is changed. Only `serve` repairs: a command names the damage, and touches nothing.

use futures::TryStreamExt;
use lancedb::{Connection, query::ExecutableQuery};
use parking_lot::Mutex;

use pointsman_base::error::{Fault, counted};
use pointsman_context::storage::CHUNK_TABLE_PREFIX;

use super::{
    Chunks, Opener, Place,
    examination::{Depth, Examination, survived},
    examples::{self, Examples},
    feedback, format,
    journal::Ground,
    ledger,
    migrations::{EARLIER_TABLES, VERSION},
    origins, recordings, responses,
    table_files::TableFiles,
};

/// Tables that can be made again from the config and the documents.
const INDEXES: [&str; 2] = ["vectors", "unused"];
/// Tables that exist nowhere else, and are too large to read through at each start.
const JOURNALS: [&str; 6] =
    [ledger::TABLE, feedback::TABLE, feedback::GRADES, origins::TABLE, recordings::TABLE, responses::TABLE];

pub struct Healer {
    pub place: Place,
    /// It has no cache, so that nothing of a table that it removes is remembered.
    pub database: Connection,
    pub opener: Opener,
    /// What this process has mended, for the status.
    pub repairs: Mutex<Vec<String>>,
}

pub struct Damage {
    files: TableFiles,
    /// How closely one must look to see it.
    depth: Depth,
}

impl Healer {
    /// With its version unknown, a store is taken to be of this format only if it has no table that this one lacks.
    pub async fn check_format(&self) -> Result<(), Fault> {
        let unusable = |error| self.place.unusable(&error);
        let Some(Damage { files, .. }) = self.damage_in(format::TABLE).await.map_err(unusable)? else { return Ok(()) };
        let is_known = |name: &String| {
            let mut known =
                [format::TABLE, examples::TABLE].into_iter().chain(INDEXES).chain(JOURNALS).chain(EARLIER_TABLES);
            known.any(|known| known == name) || name.starts_with(CHUNK_TABLE_PREFIX)
        };
        let names = self.database.table_names().execute().await.map_err(unusable)?;
        let examination = Examination::of(&files, Depth::Rows).await.map_err(unusable)?;
        let salvage = examination.salvage().await.map_err(unusable)?;
        let version = salvage.and_then(|salvage| format::highest(&salvage.batches).ok()?);
        if !names.iter().all(is_known) || version > Some(VERSION) {
            return Err(Fault(format!(
                "the table `format` of the store {} is damaged, and a newer Pointsman has used the store. It was left \
                 untouched. Start that version, or restore the table from a backup",
                self.place.uri
            )));
        }
        match self.opener {
            Opener::Server(_) => self.drop_index(&files).await.map_err(unusable),
            Opener::Command => Err(Fault(self.left_to_serve(format::TABLE))),
        }
    }

    pub async fn check_tables(&self) -> Result<(), Fault> {
        let unusable = |error| self.place.unusable(&error);
        for table in INDEXES.into_iter().chain(JOURNALS) {
            let Some(damage) = self.damage_in(table).await.map_err(unusable)? else { continue };
            match self.opener {
                Opener::Server(_) if INDEXES.contains(&table) => {
                    self.drop_index(&damage.files).await.map_err(unusable)?
                }
                Opener::Server(_) => self.mend_journal(damage).await.map_err(unusable)?,
                // It would pass for an empty table.
                Opener::Command if damage.files.manifests().is_empty() => return Err(Fault(self.left_to_serve(table))),
                Opener::Command => tracing::warn!("{}", self.left_to_serve(table)),
            }
        }
        self.check_examples().await
    }

    /// Removes a table of chunks whose rows or indexes are damaged.
    pub async fn check_chunks(&self, table: &str) -> lancedb::Result<()> {
        if self.opener == Opener::Command {
            return Ok(());
        }
        if let Some(damage) = self.damage_in(table).await? {
            return self.drop_index(&damage.files).await;
        }
        if survived(Chunks::try_out(&self.database, table)).await.is_some() {
            return Ok(());
        }
        let files = TableFiles::list(&self.place, table).await?;
        if Examination::of(&files, Depth::Rows).await?.finds_broken_index().await? && !files.have_changed().await? {
            self.drop_index(&files).await?;
        }
        Ok(())
    }

    /// `None` if the table is sound or absent.
    async fn damage_in(&self, table: &str) -> lancedb::Result<Option<Damage>> {
        let files = TableFiles::list(&self.place, table).await?;
        let depth =
            if files.manifests().is_empty() || self.seems_readable(table).await { Depth::Sizes } else { Depth::Rows };
        Self::damage_at(files, depth).await
    }

    pub async fn damage_in_journal(&self, table: &str, depth: Depth) -> lancedb::Result<Option<Damage>> {
        let files = TableFiles::list(&self.place, table).await?;
        Self::damage_at(files, depth).await
    }

    async fn damage_at(files: TableFiles, depth: Depth) -> lancedb::Result<Option<Damage>> {
        let is_damaged = Examination::of(&files, depth).await?.finds_damage().await?;
        // A table that another gateway is writing to or pruning cannot be judged by an earlier listing.
        Ok((is_damaged && !files.have_changed().await?).then_some(Damage { files, depth }))
    }

    /// A failure here proves nothing. It only earns the table a closer look.
    async fn seems_readable(&self, table: &str) -> bool {
        let is_read_whole = [format::TABLE, examples::TABLE].contains(&table);
        if !is_read_whole && (self.opener == Opener::Command || JOURNALS.contains(&table)) {
            return true;
        }
        let reading = async {
            let table = self.database.open_table(table).execute().await?;
            table.query().execute().await?.try_for_each(async |_| Ok(())).await
        };
        survived(reading).await.is_some()
    }

    async fn drop_index(&self, files: &TableFiles) -> lancedb::Result<()> {
        files.delete().await?;
        self.report(format!(
            "the store's table `{}` was damaged. It is only an index, and is being rebuilt",
            files.name
        ));
        Ok(())
    }

    async fn check_examples(&self) -> Result<(), Fault> {
        let unusable = |error| self.place.unusable(&error);
        let Some(Damage { files, .. }) = self.damage_in(examples::TABLE).await.map_err(unusable)? else {
            return Ok(());
        };
        let examination = Examination::of(&files, Depth::Rows).await.map_err(unusable)?;
        let salvage = examination.salvage().await.map_err(unusable)?;
        if salvage.is_none() && files.has_rows() {
            return Err(Fault(format!(
                "the table `examples` of the store {} holds learned examples, but no version of it can be read. Restore \
                 examples.lance from a backup, or move that folder away to start without them",
                self.place.uri
            )));
        }
        if self.opener == Opener::Command {
            return Err(Fault(self.left_to_serve(examples::TABLE)));
        }
        let Some(salvage) = salvage else { return files.delete().await.map_err(unusable) };
        let recovered = examples::in_batches(&salvage.batches).map_err(unusable)?;
        let copy = files.set_aside(&[]).await.map_err(unusable)?;
        files.go_back_to(salvage.version).await.map_err(unusable)?;
        let table =
            Examples::open(&self.database, &Ground::new(&self.database, &self.place)).await.map_err(unusable)?;
        table.replace_all(&recovered).await?;
        self.report(format!(
            "the store's table `examples` was damaged. {} could be recovered, and the latest changes may be lost: check \
             them with `pointsman examples list`. The table as it was found is kept in {copy}",
            counted(recovered.len(), "learned example")
        ));
        Ok(())
    }

    /// Goes on with all of the journal that was written whole.
    pub async fn mend_journal(&self, Damage { files, depth }: Damage) -> lancedb::Result<()> {
        let table = &files.name;
        let soundest = Examination::of(&files, depth).await?.soundest_version().await?;
        match soundest {
            Some(version) => {
                let copy = files.set_aside(&version.sound).await?;
                files.go_back_to(version.number).await?;
                files.drop_fragments(version.number, version.damaged).await?;
                self.report(format!(
                    "the store's table `{table}` was damaged. Rows that were not written whole are lost, and what is \
                     left of them is kept in {copy}"
                ));
            }
            None if files.has_rows() => {
                let copy = files.set_aside(&[]).await?;
                files.delete().await?;
                self.report(format!("no version of the store's table `{table}` can be read. It was moved to {copy}"));
            }
            None => files.go_back_to(0).await?,
        }
        Ok(())
    }

    fn left_to_serve(&self, table: &str) -> String {
        format!(
            "the table `{table}` of the store {} is damaged. Start `pointsman serve`, which mends it",
            self.place.uri
        )
    }

    fn report(&self, repair: String) {
        tracing::warn!("{repair}");
        self.repairs.lock().push(repair);
    }
}
