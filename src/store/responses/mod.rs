//! The `exchanges` table: what later requests of the Responses API can refer to. A row is one turn.

mod eviction;
mod expiry;
mod index;
pub mod rows;
#[cfg(test)]
mod tests;
mod turns;

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use lance::dataset::ProjectionRequest;
use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::time::Instant;

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_context::storage::{Head, Name, Reading, ResponseTable, StoredResponse, Texts};

use super::{
    cells::{Cells, each_row},
    failed,
    journal::{Ground, Holds, Journal, PerFile},
    retry::retry_if_pruned,
};
pub use expiry::ResponseExpiry;
use index::{Segment, View};
pub use turns::is_owned_by;

pub(super) const TABLE: &str = "exchanges";
const CACHE_BYTES: u64 = 32 << 20;
const CACHED_FOR: Duration = Duration::from_secs(60);

pub struct Responses {
    pub journal: Journal,
    segments: PerFile<Segment>,
    /// When the latest look began. Holding it lets requests that come together share the next.
    looked_at: tokio::sync::Mutex<Option<Instant>>,
    view: Mutex<Arc<View>>,
    /// The history in recent turns, because each later turn reads it all again.
    cache: Cache<u64, Arc<Texts>>,
    /// As at the last expiry: the bytes that each owner holds, and the cap.
    shares: Mutex<(HashMap<u64, u64>, usize)>,
}

impl Responses {
    pub fn new(ground: &Arc<Ground>) -> Self {
        let weigh = |_: &u64, texts: &Arc<Texts>| u32::try_from(texts.size() + 400).unwrap_or(u32::MAX);
        Self {
            journal: Journal::new(ground, TABLE, rows::schema(), Holds::Texts).with_inbox(),
            segments: PerFile::default(),
            looked_at: Default::default(),
            view: Mutex::default(),
            cache: Cache::builder().weigher(weigh).max_capacity(CACHE_BYTES).time_to_idle(CACHED_FOR).build(),
            shares: Mutex::default(),
        }
    }

    /// Gives back the memory of conversations that have ended, and of notes that are in the table by now.
    pub async fn trim(&self) -> lancedb::Result<()> {
        self.cache.run_pending_tasks();
        let is_stale = self.looked_at.lock().await.is_some_and(|time| time.elapsed() > CACHED_FOR);
        if is_stale && self.view().segments.iter().any(|segment| segment.note.is_some()) {
            self.look().await?;
        }
        Ok(())
    }

    /// It has all that any gateway wrote before this call, and reads only the files that are new.
    async fn look(&self) -> lancedb::Result<Arc<View>> {
        let asked_at = Instant::now();
        let mut looked_at = self.looked_at.lock().await;
        if looked_at.is_none_or(|time| time <= asked_at) {
            let started = Instant::now();
            let view = retry_if_pruned(|_| self.new_view()).await?;
            *self.view.lock() = Arc::new(view);
            *looked_at = Some(started);
        }
        Ok(self.view())
    }

    fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    async fn new_view(&self) -> lancedb::Result<View> {
        let notes = self.journal.notes().await?;
        let version = self.journal.latest().await?;
        let mut segments = match &version {
            Some(version) => self.segments.of(version, version.fragments()).await?,
            None => Vec::new(),
        };
        let earlier = self.view();
        let known = earlier.noted();
        for note in &notes {
            segments.push(match known.get(&note.path) {
                Some(segment) => Arc::clone(segment),
                None => Arc::new(Segment::of_note(note)?),
            });
        }
        Ok(View { version, segments })
    }

    /// Rows leave only with a new version, so without one the last look will do.
    async fn look_for_removals(&self) -> lancedb::Result<Arc<View>> {
        let view = self.view();
        let number = |version: Option<&lance::Dataset>| version.map(|it| it.manifest.version);
        match number(self.journal.latest().await?.as_ref()) == number(view.version.as_ref()) {
            true => Ok(view),
            false => self.look().await,
        }
    }

    /// `None` if the view lacks one of them.
    async fn read_in(&self, view: &View, heads: &[Head], reading: Reading) -> lancedb::Result<Option<Vec<Arc<Texts>>>> {
        let is_cached = reading == Reading::History;
        let mut found = HashMap::new();
        let mut addresses = Vec::new();
        let read = |serial: u64, cells: Cells| {
            let texts = Arc::new(rows::texts_in(cells, reading)?);
            if is_cached {
                self.cache.insert(serial, texts.clone());
            }
            Ok::<_, lancedb::Error>((serial, texts))
        };
        let mut search = view.search();
        for serial in heads.iter().rev().map(|head| head.serial) {
            let Some((segment, entry)) = search.find(serial) else { return Ok(None) };
            if let Some(texts) = is_cached.then(|| self.cache.get(&serial)).flatten() {
                found.insert(serial, texts);
            } else if let Some(rows) = segment.note.as_ref().and_then(|note| note.rows.as_ref()) {
                found.extend([read(serial, Cells::at(rows, entry.address as usize))?]);
            } else {
                addresses.push((entry.address, serial));
            }
        }
        addresses.sort_unstable();
        addresses.dedup();
        if let Some(version) = view.version.as_ref().filter(|_| !addresses.is_empty()) {
            let (addresses, serials): (Vec<u64>, Vec<u64>) = addresses.into_iter().unzip();
            let columns = ProjectionRequest::from_columns(rows::columns_for(reading), version.schema());
            let rows = Box::pin(version.take_rows(&addresses, columns)).await?;
            for (serial, cells) in serials.into_iter().zip(each_row(&rows)) {
                found.extend([read(serial, cells)?]);
            }
        }
        Ok(heads.iter().map(|head| found.get(&head.serial).cloned()).collect())
    }
}

fn is_within(keep: Duration) -> impl Fn(&Head) -> bool {
    let oldest_kept = unix_time_ms() - keep.as_millis() as i64;
    move |head| head.time_ms > oldest_kept
}

#[async_trait]
impl ResponseTable for Responses {
    async fn add(&self, rows: &[&StoredResponse]) -> Result<Vec<bool>, Fault> {
        let adding = async {
            for part in self.journal.in_parts(rows, |row| rows::size_of(row)) {
                self.journal.append(rows::batch_of(part)?).await?;
            }
            let has_parents = rows.iter().any(|row| row.parent.is_some());
            let view = if has_parents { self.look_for_removals().await? } else { Arc::default() };
            Ok(rows.iter().map(|row| row.parent.is_none_or(|parent| view.ancestry(parent.serial).is_some())).collect())
        };
        Box::pin(adding).await.map_err(failed("write to"))
    }

    async fn try_writing(&self) -> Result<(), Fault> {
        Box::pin(async { self.journal.append(rows::batch_of(&[])?).await }).await.map_err(failed("write to"))
    }

    async fn find(&self, names: &[Name], keep: Duration) -> Result<Vec<Head>, Fault> {
        let view = Box::pin(self.look()).await.map_err(failed("read"))?;
        let is_kept = is_within(keep);
        Ok(names.iter().map_while(|name| view.named(*name).filter(&is_kept).max_by_key(|head| head.time_ms)).collect())
    }

    fn chain(&self, last: Head) -> Option<Vec<Head>> {
        let mut heads = self.view().ancestry(last.serial)?;
        heads.reverse();
        Some(heads)
    }

    async fn read(&self, heads: &[Head], reading: Reading) -> Result<Option<Vec<Arc<Texts>>>, Fault> {
        if heads.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let reading = |is_again| async move {
            let view = if is_again { self.look().await? } else { self.view() };
            self.read_in(&view, heads, reading).await
        };
        retry_if_pruned(reading).await.map_err(failed("read"))
    }

    async fn delete(&self, name: Name, keep: Duration) -> Result<bool, Fault> {
        let deleting = async {
            let heads: Vec<Head> = self.look().await?.named(name).collect();
            if !heads.iter().any(is_within(keep)) {
                return Ok(false);
            }
            let serials: Vec<u64> = heads.iter().map(|head| head.serial).collect();
            self.journal.append(rows::deletions_of(&serials, unix_time_ms())?).await.map(|()| true)
        };
        Box::pin(deleting).await.map_err(failed("write to"))
    }

    fn has_room(&self, owner: &str, bytes: usize, most: usize) -> bool {
        let (sizes, agreed) = &*self.shares.lock();
        let room = eviction::usable(most.max(*agreed));
        if bytes as u64 <= room / (sizes.len() as u64 + 1) {
            return true;
        }
        let own = rows::owner_mark(owner);
        let others = sizes.iter().filter(|(owner, _)| **owner != own).map(|(_, size)| *size);
        bytes as u64 <= eviction::share(others.collect(), 1, room)
    }
}
