//! Follows a table's newest version with few requests.

use std::time::Duration;

use lance::Dataset;
use lancedb::{Connection, Table};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::open_if_present;

/// On S3 a listing costs twelve times as much as asking whether the next version exists. That question can be trusted
/// only while the next version cannot have come and gone again.
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(6);
const LONGEST_BETWEEN_LISTINGS: Duration = Duration::from_secs(30);

pub struct Versions {
    database: Connection,
    name: &'static str,
    known: Mutex<Option<Known>>,
}

#[derive(Clone)]
struct Known {
    version: Dataset,
    looked_at: Instant,
    listed_at: Instant,
}

impl Versions {
    pub fn new(database: &Connection, name: &'static str) -> Self {
        Self { database: database.clone(), name, known: Mutex::default() }
    }

    /// `None` if there is no such table.
    pub async fn latest(&self) -> lancedb::Result<Option<Dataset>> {
        let known = self.known.lock().clone();
        let found = Box::pin(self.look(known)).await;
        // After a failure the table is opened afresh.
        *self.known.lock() = found.as_ref().ok().cloned().flatten();
        Ok(found?.map(|known| known.version))
    }

    /// A commit lists the versions itself.
    pub fn note_commit(&self, version: Dataset) {
        let now = Instant::now();
        *self.known.lock() = Some(Known { version, looked_at: now, listed_at: now });
    }

    async fn look(&self, known: Option<Known>) -> lancedb::Result<Option<Known>> {
        let now = Instant::now();
        let listed = |version| Known { version, looked_at: now, listed_at: now };
        let Some(mut known) = known else {
            let table = open_if_present(&self.database, self.name).await?;
            let Some(versions) = table.as_ref().and_then(Table::dataset) else { return Ok(None) };
            return Ok(Some(listed(Dataset::clone(&*versions.get().await?))));
        };
        let is_remote = self.database.uri().contains("://");
        let is_recent =
            now - known.looked_at < LONGEST_BETWEEN_LOOKS && now - known.listed_at < LONGEST_BETWEEN_LISTINGS;
        if is_remote && is_recent && !known.version.has_successor_version().await? {
            return Ok(Some(Known { looked_at: now, ..known }));
        }
        known.version.checkout_latest().await?;
        Ok(Some(listed(known.version)))
    }
}
