//! Takes a key's or a request's text out of every table, out of their old versions, and out of the files.

use std::{collections::BTreeSet, time::Duration};

use lance::Dataset;
use lancedb::expr::{DfExpr, col, lit};

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_context::storage::{ExampleTable, Extent, Forgotten, Learned, Whose};

use super::{
    LanceStore,
    conversation::{Conversation, conversation_of},
    examples, failed,
    filters::is_one_of,
    journal::Merging,
    open_if_present, recordings, responses,
    table_files::{TableFiles, set_aside_of},
};

/// Other gateways may merge the same files meanwhile.
const MAX_REWRITES: usize = 10;
/// A file that no version has named for this long is left from a write that failed.
const LONGEST_COMMIT_MS: i64 = 30_000;

/// The tables that hold users' text.
const TABLES: [&str; 3] = [examples::TABLE, responses::TABLE, recordings::TABLE];

/// For the column `key`.
fn is_of(key: Option<&str>) -> DfExpr {
    key.map_or(col("key").is_null(), |key| col("key").eq(lit(key)))
}

impl LanceStore {
    /// It can be run again after a failure: the rows that lead to the others go last, and every run clears the files.
    pub(super) async fn erase(&self, whose: &Whose) -> Result<Forgotten, Fault> {
        let (filter, of_responses, doubtful) = match whose {
            Whose::Key(name) => (is_of(Some(name)), responses::is_owned_by(name), Vec::new()),
            Whose::Request { id, key } => {
                let key = if key.is_some() { key.clone() } else { self.key_of(id).await? };
                let Conversation { request_ids, response_ids, doubtful } =
                    self.conversation(key.as_deref(), id).await?;
                let of_requests = is_of(key.as_deref()).and(is_one_of("request_id", &Vec::from_iter(request_ids)));
                let of_responses = responses::is_owned_by(&key.unwrap_or_default())
                    .and(is_one_of("response_id", &Vec::from_iter(response_ids)));
                (of_requests, of_responses, Vec::from_iter(doubtful))
            }
        };
        let recordings = self.recordings.find(filter.clone(), Extent::Gist).await?;
        let origins = self.examples.origins.examples(filter.clone()).await?;
        let mut ids: BTreeSet<String> = origins.into_iter().map(|(_, example)| example).collect();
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
        for table in TABLES {
            Box::pin(self.drop_history(table)).await.map_err(failed("erase from"))?;
        }
        let set_aside = Box::pin(set_aside_of(&self.healer.settings, &TABLES)).await.map_err(failed("read"))?;
        let damaged_copies = set_aside.into_iter().map(|(name, _)| name).collect();
        Ok(Forgotten { recordings: recordings.len(), responses, examples: examples.len(), doubtful, damaged_copies })
    }

    /// `None` for a request that came with no key, or of which nothing is stored.
    async fn key_of(&self, request_id: &str) -> Result<Option<String>, Fault> {
        let own = col("request_id").eq(lit(request_id));
        let recordings = self.recordings.find(own.clone(), Extent::Gist).await?;
        let mut keys: BTreeSet<Option<String>> = recordings.into_iter().map(|row| row.key).collect();
        keys.extend(self.examples.origins.examples(own).await?.into_iter().map(|(key, _)| key));
        let owners = Box::pin(self.owners_of_responses_to(request_id)).await.map_err(failed("read"))?;
        keys.extend(owners.into_iter().map(|owner| Some(owner).filter(|owner| !owner.is_empty())));
        if keys.len() > 1 {
            let names = Vec::from_iter(keys.into_iter().flatten()).join(", ");
            return Err(Fault(format!(
                "requests of several keys have that id, so nothing was erased. Add `--key` with one of: {names}"
            )));
        }
        Ok(keys.pop_first().flatten())
    }

    async fn conversation(&self, key: Option<&str>, request_id: &str) -> Result<Conversation, Fault> {
        let mut turns = Box::pin(self.response_turns(key.unwrap_or_default())).await.map_err(failed("read"))?;
        // Only recordings that open as one of these does can be turns of it, so only their bodies are read.
        let known = Vec::from_iter(conversation_of(request_id, &turns).request_ids);
        let is_known = is_one_of("request_id", &known);
        let recorded = self.recordings.find(is_of(key).and(is_known.clone()), Extent::Gist).await?;
        let openings: BTreeSet<i64> = recorded.iter().filter_map(|row| row.conversation).collect();
        let is_akin = openings.into_iter().fold(is_known, |all, opening| all.or(col("conversation").eq(lit(opening))));
        turns.extend(self.recordings.turns(is_of(key).and(is_akin)).await?);
        Ok(conversation_of(request_id, &turns))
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
                unused.partition(|file| file.last_modified.timestamp_millis() < unix_time_ms() - LONGEST_COMMIT_MS);
            latest.cleanup_old_versions(chrono::Duration::zero(), Some(false), Some(false)).await?;
            files.delete_where(|path| old.iter().any(|file| file.location == *path)).await?;
            if young.is_empty() {
                return Ok(());
            }
            strays = Some(young.into_iter().map(|file| file.location.clone()).collect());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
