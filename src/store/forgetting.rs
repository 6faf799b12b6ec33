//! Takes a key's, a user's or a request's text out of every table, out of their old versions, and out of the files.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use lancedb::expr::{DfExpr, col, lit};
use object_store::{ObjectMeta, path::Path};

use pointsman_base::error::Fault;
use pointsman_config::pseudonym;
use pointsman_context::storage::{ExampleTable, Extent, Forgotten, Learned, Whose};

use super::{
    LanceStore,
    conversation::{Conversation, conversation_of},
    examples, failed,
    filters::is_one_of,
    format, ledger,
    migrations::EARLIER_TABLES,
    origins, recordings, responses,
    table_files::{TableFiles, age_of, set_aside_of},
    versions::Versions,
};

/// A file that no version has named for this long is left from a write that failed.
const LONGEST_COMMIT: Duration = Duration::from_secs(30);

/// The tables that hold users' text.
const TABLES: [&str; 3] = [examples::TABLE, responses::TABLE, recordings::TABLE];
/// The others that hold their names.
const NAMING_TABLES: [&str; 2] = [ledger::TABLE, origins::TABLE];

/// For the column `key`.
fn is_of(key: Option<&str>) -> DfExpr {
    key.map_or(col("key").is_null(), |key| col("key").eq(lit(key)))
}

/// A gateway that was not set up for people has stored an address under its pseudonym.
fn forms_of(user: &str) -> [Arc<str>; 2] {
    [user.into(), pseudonym(user)]
}

impl LanceStore {
    /// It can be run again after a failure: the rows that lead to the others go last, and every run clears the files.
    pub(super) async fn erase(&self, whose: &Whose) -> Result<Forgotten, Fault> {
        let preparing = async {
            self.migrate(format::read(&self.ground.database).await?).await?;
            self.responses.journal.empty_whole_inbox().await
        };
        Box::pin(preparing).await.map_err(failed("erase from"))?;
        let (filter, of_responses, doubtful) = match whose {
            Whose::Key(name) => (is_of(Some(name)), responses::is_owned_by(name), Vec::new()),
            Whose::User(name) => {
                let is_theirs = is_one_of("user", &forms_of(name));
                (is_theirs.clone(), is_theirs, Vec::new())
            }
            Whose::Request { id, key } => {
                let key = if key.is_some() { key.clone() } else { self.key_of(id).await? };
                let Conversation { request_ids, serials, doubtful } = self.conversation(key.as_deref(), id).await?;
                let of_requests = is_of(key.as_deref()).and(is_one_of("request_id", &Vec::from_iter(request_ids)));
                let of_responses = match serials.is_empty() {
                    true => lit(false),
                    false => col("serial").in_list(serials.into_iter().map(lit).collect(), false),
                };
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
            self.examples.erase(&examples).await?;
            let responses = self.responses.count(of_responses.clone()).await?;
            self.responses.journal.erase(of_responses).await?;
            self.responses.journal.remove_unfinished_notes().await?;
            self.recordings.journal.erase(filter).await?;
            self.recordings.journal.remove_unfinished_notes().await.map(|()| responses)
        };
        let responses = Box::pin(erasing).await.map_err(failed("erase from"))?;
        // The old versions are all that a power cut would otherwise leave of the examples.
        self.examples.sync().await?;
        for table in TABLES {
            Box::pin(self.drop_history(table)).await.map_err(failed("erase from"))?;
        }
        let mut searched = [&TABLES[..], &EARLIER_TABLES].concat();
        let mut ledger_rows = 0;
        if let Whose::User(name) = whose {
            ledger_rows = Box::pin(self.erase_name(name)).await.map_err(failed("erase from"))?;
            searched.extend(NAMING_TABLES);
        }
        let set_aside = Box::pin(set_aside_of(&self.ground.place, &searched)).await.map_err(failed("read"))?;
        Ok(Forgotten {
            recordings: recordings.len(),
            responses,
            examples: examples.len(),
            ledger_rows,
            doubtful,
            damaged_copies: set_aside.into_iter().map(|(name, _)| name).collect(),
        })
    }

    /// The amounts stay, because they still count against the key's budget and the team's.
    async fn erase_name(&self, user: &str) -> lancedb::Result<usize> {
        let mut rows = 0;
        for name in forms_of(user) {
            rows += self.ledger.journal.blank("user", &name).await?;
            self.examples.origins.0.blank("user", &name).await?;
        }
        self.ledger.journal.remove_unfinished_notes().await?;
        for table in NAMING_TABLES {
            self.drop_history(table).await?;
        }
        Ok(rows)
    }

    /// `None` for a request that came with no key, or of which nothing is stored.
    async fn key_of(&self, request_id: &str) -> Result<Option<String>, Fault> {
        let own = col("request_id").eq(lit(request_id));
        let recordings = self.recordings.find(own.clone(), Extent::Gist).await?;
        let mut keys: BTreeSet<Option<String>> = recordings.into_iter().map(|row| row.key).collect();
        keys.extend(self.examples.origins.examples(own).await?.into_iter().map(|(key, _)| key));
        let owners = Box::pin(self.responses.keys_of(request_id)).await.map_err(failed("read"))?;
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
        let mut turns = Box::pin(self.responses.turns(key.unwrap_or_default())).await.map_err(failed("read"))?;
        // Only recordings that open as one of these does can be turns of it, so only their bodies are read.
        let known = Vec::from_iter(conversation_of(request_id, &turns).request_ids);
        let is_known = is_one_of("request_id", &known);
        let recorded = self.recordings.find(is_of(key).and(is_known.clone()), Extent::Gist).await?;
        let openings: BTreeSet<i64> = recorded.iter().filter_map(|row| row.conversation).collect();
        let is_akin = openings.into_iter().fold(is_known, |all, opening| all.or(col("conversation").eq(lit(opening))));
        turns.extend(self.recordings.turns(is_of(key).and(is_akin)).await?);
        Ok(conversation_of(request_id, &turns))
    }

    /// Removes every file of rows that the table's latest version does not name.
    async fn drop_history(&self, table: &'static str) -> lancedb::Result<()> {
        let versions = Versions::new(&self.ground.database, table);
        let mut suspects = None::<BTreeSet<Path>>;
        loop {
            // Listed first, so that a file which is committed meanwhile is seen to be in use.
            let files = TableFiles::list(&self.ground.place, table).await?;
            let Some(latest) = versions.latest().await? else { return Ok(()) };
            let mut unused: Vec<_> = files.unused_by(&latest).collect();
            unused.retain(|file| suspects.as_ref().is_none_or(|all| all.contains(&file.location)));
            let is_young = |file: &&ObjectMeta| age_of(file) < LONGEST_COMMIT;
            let once_used = if unused.iter().any(is_young) { files.once_used(&latest).await } else { BTreeSet::new() };
            let (unsure, gone): (Vec<_>, Vec<_>) =
                unused.into_iter().partition(|file| is_young(file) && !once_used.contains(&file.location));
            self.ground.place.remove(gone.into_iter().map(|file| file.location.clone()).collect()).await?;
            if unsure.is_empty() {
                return Ok(());
            }
            suspects = Some(unsure.into_iter().map(|file| file.location.clone()).collect());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
