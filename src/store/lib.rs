//! The LanceDB store. This is the only crate that imports LanceDB and Arrow, and it never knows about HTTP.

// Proving that a future is `Send` goes through LanceDB's deeply nested types.
#![recursion_limit = "256"]

mod cells;
mod changes;
mod chunks;
mod claims;
mod conversation;
mod environment;
mod examination;
mod examples;
mod expiry;
mod feedback;
mod filters;
mod forgetting;
mod format;
mod healing;
mod health;
mod journal;
mod ledger;
mod migrations;
mod opening;
mod origins;
mod permissions;
mod place;
#[cfg(test)]
mod races;
mod recordings;
mod responses;
mod retry;
mod table_files;
mod tending;
mod turns;
mod upkeep;
mod vectors;
mod versions;

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use arrow::array::{Array, RecordBatch};
use async_trait::async_trait;
use futures::future::{BoxFuture, join_all, try_join_all};
use lance_core::utils::tokio::{get_num_compute_intensive_cpus, spawn_cpu};
use lancedb::{Connection, ObjectStoreRegistry, Session};

use pointsman_base::error::Fault;
use pointsman_context::storage::{Forgotten, Growing, Holding, Retention, Store, Trouble, Upkeep, Whose};

use changes::Changes;
use chunks::Chunks;
pub use claims::Holder;
pub use environment::withhold_foreign_variables;
use examples::Examples;
use feedback::FeedbackTable;
use healing::Healer;
use journal::Ground;
use ledger::Ledger;
use opening::{open_if_present, open_or_create};
use place::Place;
use recordings::Recordings;
use responses::Responses;
use vectors::Vectors;

/// LanceDB's own defaults are 6 GiB and 1 GiB.
const INDEX_CACHE_SIZE: usize = 128 << 20;
const METADATA_CACHE_SIZE: usize = 8 << 20;
/// A journal's files come and go, and what is cached of them keeps about eight times its stated size in use.
const JOURNALS_CACHE_SIZE: usize = 1 << 20;

/// What the tables share, for the work that needs more than one of them.
struct LanceStore {
    examples: Arc<Examples>,
    ledger: Arc<Ledger>,
    feedback: Arc<FeedbackTable>,
    grades: Arc<FeedbackTable>,
    recordings: Arc<Recordings>,
    responses: Arc<Responses>,
    /// Of tending the responses, in a row.
    failed_rounds: AtomicUsize,
    ground: Arc<Ground>,
    database: Connection,
    /// Does not look for other processes' writes before each read, which would cost a search more than the search.
    searching: Connection,
    sessions: [Arc<Session>; 2],
    healer: Healer,
}

/// Who has the store open.
#[derive(Clone, PartialEq)]
pub enum Opener {
    /// `serve`, which alone repairs and prunes it.
    Server(Holder),
    Command,
}

/// Checks the store's format and its tables, and makes it if there is none.
pub fn open(opener: Opener, config: &pointsman_config::Store) -> BoxFuture<'_, Result<Arc<Store>, Fault>> {
    Box::pin(LanceStore::connect(opener, config))
}

impl LanceStore {
    async fn connect(opener: Opener, config: &pointsman_config::Store) -> Result<Arc<Store>, Fault> {
        let place = Place::of(config)?;
        let uri = &place.uri;
        let unusable = |error| place.unusable(&error);
        let session = Session::new(INDEX_CACHE_SIZE, METADATA_CACHE_SIZE, Arc::new(ObjectStoreRegistry::default()));
        let session = Arc::new(session);
        let connecting = || lancedb::connect(uri).session(session.clone()).storage_options(place.options());
        // Otherwise the writes of other processes stay invisible.
        let database = connecting().read_consistency_interval(Duration::ZERO).execute().await.map_err(unusable)?;
        let uncached = Arc::new(Session::new(0, 0, Arc::default()));
        let inspecting = connecting().session(uncached).execute().await.map_err(unusable)?;
        let healer = Healer { place: place.clone(), database: inspecting, opener, repairs: Default::default() };
        Box::pin(healer.check_format()).await?;
        let version = format::read(&database).await.map_err(unusable)?;
        if let Some(version) = version.filter(|version| *version > migrations::VERSION) {
            return Err(Fault(format!(
                "the store {uri} has format version {version}, and this Pointsman reads up to {}. It was left untouched. \
                 Upgrade Pointsman, or choose another store",
                migrations::VERSION
            )));
        }
        place.check_writable()?;
        Box::pin(healer.check_tables()).await?;
        let of_journals = Arc::new(Session::new(0, JOURNALS_CACHE_SIZE, session.store_registry()));
        let journals = connecting().session(of_journals.clone()).execute().await.map_err(unusable)?;
        let ground = Ground::new(&journals, &place);
        let shared = Arc::new(Self {
            examples: Arc::new(Examples::open(&database, &ground).await.map_err(unusable)?),
            ledger: Arc::new(Ledger::new(&ground)),
            feedback: Arc::new(FeedbackTable::of_clients(&ground)),
            grades: Arc::new(FeedbackTable::new(&ground, feedback::GRADES)),
            recordings: Arc::new(Recordings::new(&ground)),
            responses: Arc::new(Responses::new(&ground)),
            failed_rounds: AtomicUsize::new(0),
            searching: connecting().execute().await.map_err(unusable)?,
            database: database.clone(),
            sessions: [session.clone(), of_journals],
            ground,
            healer,
        });
        // A command leaves an older store as it is, because older gateways may still have to start on it.
        if version.is_none() || shared.healer.opener != Opener::Command {
            Box::pin(shared.migrate(version)).await.map_err(unusable)?;
        }
        let changes = Changes(place.clone());
        // A gateway empties the inboxes in its upkeep.
        if shared.healer.opener == Opener::Command {
            let journals = [&shared.ledger.journal, &shared.recordings.journal];
            try_join_all(journals.map(|journal| Box::pin(journal.empty_whole_inbox()))).await.map_err(unusable)?;
        } else {
            changes.prepare();
        }
        Ok(Arc::new(Store {
            vectors: Arc::new(Vectors::open(&database).await.map_err(unusable)?),
            examples: shared.examples.clone(),
            chunks: shared.clone(),
            ledger: shared.ledger.clone(),
            feedback: shared.feedback.clone(),
            grades: shared.grades.clone(),
            recordings: shared.recordings.clone(),
            responses: shared.responses.clone(),
            changes: Arc::new(changes),
            upkeep: shared,
        }))
    }
}

#[async_trait]
impl Upkeep for LanceStore {
    fn is_remote(&self) -> bool {
        self.ground.place.is_remote()
    }

    fn trouble(&self) -> Option<Trouble> {
        self.ground.health.trouble()
    }

    fn holding(&self, table: Growing) -> Holding {
        self.journal(table).holding()
    }

    fn repairs(&self) -> Vec<String> {
        self.healer.repairs.lock().clone()
    }

    async fn agree_on(&self, table: &str, own: Retention) -> Result<Retention, Fault> {
        self.claim(table, own).await.map_err(failed("tidy"))
    }

    async fn take_turn(&self, name: &str) -> Result<bool, Fault> {
        self.take_or_renew_turn(name).await
    }

    async fn end_turn(&self, name: &str) -> Result<(), Fault> {
        self.give_up_turn(name).await
    }

    async fn tend(&self, table: Growing, own: Option<Retention>) -> Result<(), Fault> {
        self.tend_table(table, own).await
    }

    async fn until_due(&self, table: Growing) {
        self.journal(table).until_due().await;
    }

    async fn empty_caches(&self) {
        for session in &self.sessions {
            session.file_metadata_cache().clear().await;
        }
    }

    async fn on_each_thread(&self, work: fn()) {
        let run = move || {
            work();
            Ok::<_, lance::Error>(())
        };
        join_all((0..get_num_compute_intensive_cpus()).map(|_| spawn_cpu(run))).await;
    }

    async fn forget(&self, whose: &Whose) -> Result<Forgotten, Fault> {
        self.erase(whose).await
    }
}

fn failed(action: &str) -> impl Fn(lancedb::Error) -> Fault {
    move |error| Fault(format!("cannot {action} the store: {}", without_source_paths(&error)))
}

/// Lance ends each cause with a place in its own source.
fn without_source_paths(error: &dyn std::fmt::Display) -> String {
    let text = error.to_string();
    text.split(", ").filter(|part| !part.contains(".rs:")).collect::<Vec<_>>().join(", ")
}

fn column<'a, T: Array + 'static>(batch: &'a RecordBatch, name: &str) -> lancedb::Result<&'a T> {
    let column = batch.column_by_name(name).and_then(|column| column.as_any().downcast_ref());
    column
        .ok_or_else(|| lancedb::Error::Schema { message: format!("the column `{name}` is missing or of another type") })
}
