//! A table that any number of gateways add to, and whose rows expire. The ledger, the scores, the recordings and the
//! responses are journals, so there is one way to append, to merge and to expire.
//!
//! It goes to Lance itself. LanceDB would plan a query for each write, and would rewrite a large file at each
//! compaction.

mod backlog;
mod blanking;
mod by_age;
mod files;
mod handover;
mod inbox;
mod merging;
mod removal;
mod scan;
mod shedding;
mod sweeping;
mod tending;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use lance::{Dataset, dataset::transaction::Operation};
use lancedb::{Connection, expr::DfExpr};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use pointsman_context::storage::Holding;

use super::{
    Place,
    cells::{Cells, each_row},
    health::Health,
    open_or_create,
    retry::retry_if_pruned,
    versions::Versions,
};
use backlog::Backlog;
pub use by_age::ByAge;
pub use files::{Precondition, in_parts, rows_in};
use inbox::Inbox;
pub use inbox::Note;
pub use removal::{Doomed, Expiry};
pub use scan::{PerFile, Scan, Span, Summary, fragment_of, present_in, within};
pub use tending::Claim;

/// What all the journals of a store share.
pub struct Ground {
    pub database: Connection,
    pub place: Place,
    pub health: Health,
}

impl Ground {
    pub fn new(database: &Connection, place: &Place) -> Arc<Self> {
        Arc::new(Self { database: database.clone(), place: place.clone(), health: Health::default() })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    /// Small rows. A removed one is only marked, and a replaced file stays a while for long readings.
    Figures,
    /// Users' text, under a cap against which its column `bytes` counts. A removed row leaves the files at once.
    Texts,
}

pub struct Journal {
    ground: Arc<Ground>,
    name: &'static str,
    schema: SchemaRef,
    holds: Holds,
    versions: Versions,
    inbox: Option<Inbox>,
    /// Set if the inbox is only for the rows that a stopping process hands over.
    identity: Option<handover::Identity>,
    backlog: Backlog,
    weights: PerFile<merging::Weight>,
    rounds: tokio::sync::Mutex<tending::Rounds>,
    /// When it last gave up rows for a full disk.
    shed_at: watch::Sender<Option<Instant>>,
    holding: Mutex<Holding>,
}

impl Journal {
    pub fn new(ground: &Arc<Ground>, name: &'static str, schema: SchemaRef, holds: Holds) -> Self {
        Self {
            ground: ground.clone(),
            name,
            schema,
            holds,
            versions: Versions::new(&ground.database, name),
            inbox: None,
            identity: None,
            backlog: Backlog::default(),
            weights: PerFile::default(),
            rounds: Default::default(),
            shed_at: Default::default(),
            holding: Mutex::default(),
        }
    }

    /// For rows that a client waits for. Its readers must read `notes` too, and bear with a row that they meet twice.
    pub fn with_inbox(self) -> Self {
        Self { inbox: Some(Inbox::new(&self.ground.place, self.name)), ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn holding(&self) -> Holding {
        *self.holding.lock()
    }

    /// The newest version. `None` until the first write.
    pub async fn latest(&self) -> lancedb::Result<Option<Dataset>> {
        self.versions.latest().await
    }

    /// The rows that are still in the inbox. Ask before `latest`, so that a row which moves meanwhile is in either.
    pub async fn notes(&self) -> lancedb::Result<Vec<Arc<Note>>> {
        match &self.inbox {
            Some(inbox) => inbox.notes().await,
            None => Ok(Vec::new()),
        }
    }

    /// Divides rows so that each part makes a file of the usual size at most, unless one row is larger.
    pub fn in_parts<'a, T>(&self, rows: &'a [T], size: impl Fn(&T) -> usize) -> Vec<&'a [T]> {
        in_parts(rows, self.backlog.file_size(), |row| size(row) as u64)
    }

    /// Once this returns, every gateway can read the rows. It waits while tending is far behind.
    pub async fn append(&self, batch: RecordBatch) -> lancedb::Result<()> {
        let mut outcome = self.append_once(&batch).await;
        if self.has_made_room_after(&outcome).await {
            outcome = self.append_once(&batch).await;
        }
        outcome
    }

    async fn append_once(&self, batch: &RecordBatch) -> lancedb::Result<()> {
        let writing = async {
            let inbox = self.inbox.as_ref().filter(|_| self.identity.is_none());
            if self.holds == Holds::Texts || inbox.is_some() {
                self.backlog.wait_for_room().await?;
            }
            match inbox {
                Some(inbox) => inbox.put(batch).await,
                None => self.append_to_table(vec![batch.clone()]).await,
            }
        };
        let outcome = Box::pin(writing).await;
        self.ground.health.note_write(self.name, &outcome);
        outcome.inspect(|()| self.backlog.add(batch.get_array_memory_size() as u64))
    }

    pub async fn append_to_table(&self, batches: Vec<RecordBatch>) -> lancedb::Result<()> {
        let latest = self.latest_or_new().await?;
        let fragments = self.write_files(&latest, files::fitted_to(&latest, &batches)?).await?;
        self.commit(latest, Operation::Append { fragments }, None).await.map(drop)
    }

    async fn latest_or_new(&self) -> lancedb::Result<Dataset> {
        if let Some(latest) = self.latest().await? {
            return Ok(latest);
        }
        open_or_create(&self.ground.database, self.name, self.schema.clone()).await?;
        self.latest().await?.ok_or_else(|| self.failure("is gone"))
    }

    fn failure(&self, what: &str) -> lancedb::Error {
        lancedb::Error::Runtime { message: format!("the table `{}` {what}", self.name) }
    }

    /// The table's rows that pass the filter, all in memory.
    pub async fn find<T>(
        &self,
        columns: &[&str],
        filter: DfExpr,
        read: impl Fn(Cells) -> lancedb::Result<T>,
    ) -> lancedb::Result<Vec<T>> {
        let finding = || async {
            let mut rows = Vec::new();
            if let Some(latest) = self.latest().await? {
                let columns = &present_in(&latest, columns);
                let scan = Scan { columns, filter: Some(filter.clone()), fragments: latest.fragments() };
                let take = |batch: &RecordBatch| each_row(batch).try_for_each(|it| read(it).map(|row| rows.push(row)));
                scan.run(&latest, take).await?;
            }
            Ok(rows)
        };
        retry_if_pruned(|_| finding()).await
    }
}
