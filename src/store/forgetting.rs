//! Takes a key's or a request's text out of every table, out of their old versions, and out of the files.

use std::{collections::BTreeSet, time::Duration};

use lance::Dataset;
use lancedb::expr::{DfExpr, col, lit};

use super::{
    Extent, Learned, Store, examples, failed, filters::is_one_of, journal::Merging, now_ms, open_if_present,
    recordings, repair::TableFiles, responses,
};
use crate::error::Fault;

/// Other gateways may merge the same files meanwhile.
const MAX_REWRITES: usize = 10;
/// A file that no version has named for this long is left from a write that failed.
const LONGEST_COMMIT_MS: i64 = 30_000;

pub enum Whose {
    Key(String),
    /// With the rest of its conversation, whose later turns repeat its text.
    Request(String),
}

pub struct Forgotten {
    pub recordings: usize,
    pub responses: usize,
    pub examples: usize,
    /// Folders of the store that hold copies of damaged examples. They cannot be searched.
    pub damaged_copies: Vec<String>,
}

impl Store {
    /// It can be run again after a failure: the rows that lead to the others go last, and every run clears the files.
    pub async fn forget(&self, whose: &Whose) -> Result<Forgotten, Fault> {
        let filter = match whose {
            Whose::Key(name) => col("key").eq(lit(name.as_str())),
            Whose::Request(id) => {
                let own = col("request_id").eq(lit(id.as_str()));
                let found = self.recordings.find(own.clone(), Extent::Gist).await?;
                found
                    .iter()
                    .filter_map(|row| row.conversation)
                    .fold(own, |all, it| all.or(col("conversation").eq(lit(it))))
            }
        };
        let recordings = self.recordings.find(filter.clone(), Extent::Gist).await?;
        let (of_origins, of_responses) = match whose {
            Whose::Key(name) => (filter.clone(), col("owner").eq(lit(name.as_str()))),
            Whose::Request(id) => {
                let ids: Vec<&str> = recordings.iter().map(|row| &*row.request_id).chain([&**id]).collect();
                let responses = Box::pin(self.responses_that_hold(&ids)).await.map_err(failed("read"))?;
                (is_one_of("request_id", &ids), responses)
            }
        };
        let mut ids: BTreeSet<String> = self.origins.examples(of_origins).await?.into_iter().collect();
        ids.extend(recordings.iter().map(|row| Learned::id_of(&row.text)));
        let examples = self.examples.all().await?.into_iter().map(|it| it.id).filter(|id| ids.contains(id));
        let examples: Vec<String> = examples.collect();

        let erasing = async {
            self.delete_from_files(examples::TABLE, is_one_of("id", &examples)).await?;
            let responses = self.count_responses(of_responses.clone()).await?;
            self.delete_from_files(responses::TABLE, of_responses).await?;
            self.delete_from_files(recordings::TABLE, filter).await.map(|()| responses)
        };
        let responses = Box::pin(erasing).await.map_err(failed("erase from"))?;
        // The old versions are all that a power cut would otherwise leave of the examples.
        self.examples.sync().await?;
        for table in [examples::TABLE, responses::TABLE, recordings::TABLE] {
            Box::pin(self.drop_history(table)).await.map_err(failed("erase from"))?;
        }
        let damaged_copies = Box::pin(self.damaged_copies()).await.map_err(failed("read"))?;
        Ok(Forgotten { recordings: recordings.len(), responses, examples: examples.len(), damaged_copies })
    }

    async fn latest_version(&self, table: &str) -> lancedb::Result<Option<Dataset>> {
        let table = open_if_present(&self.database, table).await?;
        let Some(versions) = table.as_ref().and_then(|table| table.dataset()) else { return Ok(None) };
        Ok(Some(Dataset::clone(&*versions.get().await?)))
    }

    async fn delete_from_files(&self, name: &str, filter: DfExpr) -> lancedb::Result<()> {
        let Some(table) = open_if_present(&self.database, name).await? else { return Ok(()) };
        table.delete(&filter).await?;
        for _ in 0..MAX_REWRITES {
            let has_deleted = |latest: &Dataset| latest.fragments().iter().any(|it| it.deletion_file.is_some());
            let Some(mut latest) = self.latest_version(name).await?.filter(has_deleted) else { return Ok(()) };
            Merging::OnlyDeleted.apply_to(&mut latest).await?;
        }
        Err(lancedb::Error::Runtime { message: format!("others keep changing `{name}`. Run the command again") })
    }

    async fn drop_history(&self, table: &str) -> lancedb::Result<()> {
        let mut strays = None::<BTreeSet<_>>;
        loop {
            // Listed first, so that a file which is committed meanwhile is seen to be in use.
            let files = TableFiles::list(&self.healer.settings, table).await?;
            let Some(latest) = self.latest_version(table).await? else { return Ok(()) };
            let unused =
                files.unused_by(&latest).filter(|it| strays.as_ref().is_none_or(|all| all.contains(&it.location)));
            let (old, young): (Vec<_>, Vec<_>) =
                unused.partition(|file| file.last_modified.timestamp_millis() < now_ms() - LONGEST_COMMIT_MS);
            latest.cleanup_old_versions(chrono::Duration::zero(), Some(false), Some(false)).await?;
            files.delete_where(|path| old.iter().any(|file| file.location == *path)).await?;
            if young.is_empty() {
                return Ok(());
            }
            strays = Some(young.into_iter().map(|file| file.location.clone()).collect());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn damaged_copies(&self) -> lancedb::Result<Vec<String>> {
        let (store, root) = self.healer.settings.object_store().await?;
        let start = format!("{}.damaged-", examples::TABLE);
        Ok(store.read_dir(root).await?.into_iter().filter(|name| name.starts_with(&start)).collect())
    }
}
