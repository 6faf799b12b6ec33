//! Rows on their way into a journal's table, where every gateway can already read them.
//!
//! A commit takes four requests and tens of milliseconds, and only one gateway can make the next. A note in
//! `inbox/TABLE/` takes one request and waits for nobody. Its writer later moves many notes into the table at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Cursor,
    sync::Arc,
    time::Duration,
};

use arrow::{
    array::RecordBatch,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lance::Dataset;
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};
use parking_lot::Mutex;

use pointsman_base::clock::unix_time_ms;

use super::{Journal, Precondition, files::in_parts};
use crate::{Place, permissions, table_files::age_of};

const FOLDER: &str = "inbox";
const EXTENSION: &str = "arrow";
const READ_AT_ONCE: usize = 16;
/// By then a note's writer would have moved it, if it were still running.
const ABANDONED_AFTER: Duration = Duration::from_secs(120);

pub struct Inbox {
    place: Place,
    table: &'static str,
    /// Marks this process's notes.
    writer: String,
    known: Mutex<BTreeMap<Path, Arc<Note>>>,
}

/// An Arrow file, named `TIME-WRITER-CHECKSUM.arrow`.
pub struct Note {
    pub path: Path,
    /// `None` if the file is not as it was written, as after a power cut.
    pub rows: Option<RecordBatch>,
    bytes: u64,
    written_ms: i64,
}

/// Which notes are moved into the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Moved {
    OwnAndAbandoned,
    All,
}

impl Inbox {
    pub fn new(place: &Place, table: &'static str) -> Self {
        let writer = format!("-{:016x}-", fastrand::u64(..));
        Self { place: place.clone(), table, writer, known: Mutex::default() }
    }

    pub async fn put(&self, rows: &RecordBatch) -> lancedb::Result<()> {
        let mut encoder = StreamWriter::try_new(Vec::new(), &rows.schema())?;
        encoder.write(rows)?;
        let bytes = encoder.into_inner()?;
        if let Some(folder) = self.place.folder.as_ref().map(|store| store.join(FOLDER)).filter(|it| !it.exists()) {
            permissions::make_closed(&folder).map_err(lance::Error::from)?;
        }
        let (store, root) = self.place.object_store().await?;
        let written_ms = unix_time_ms();
        let path = self.folder_in(root).join(format!("{written_ms}{}{}", self.writer, ending_for(&bytes)));
        Box::pin(store.put(&path, &bytes)).await?;
        let note = Note { path: path.clone(), rows: Some(rows.clone()), bytes: bytes.len() as u64, written_ms };
        self.known.lock().insert(path, Arc::new(note));
        Ok(())
    }

    /// The oldest first. Each is fetched only once.
    pub async fn notes(&self) -> lancedb::Result<Vec<Arc<Note>>> {
        let known = self.known.lock().clone();
        let mut files = self.files().await?;
        files.retain(|file| file.location.extension() == Some(EXTENSION));
        files.sort_by(|a, b| a.location.cmp(&b.location));
        let fetches = stream::iter(files).map(|file| async {
            match known.get(&file.location) {
                Some(note) => Ok(Some(note.clone())),
                None => self.fetch(file).await,
            }
        });
        let notes: Vec<Option<Arc<Note>>> = fetches.buffered(READ_AT_ONCE).boxed().try_collect().await?;
        let notes: Vec<Arc<Note>> = notes.into_iter().flatten().collect();
        let mut now_known = self.known.lock();
        now_known.retain(|path, _| !known.contains_key(path));
        now_known.extend(notes.iter().map(|note| (note.path.clone(), note.clone())));
        Ok(notes)
    }

    /// Removes what writes left when they were cut short, if it is this old.
    pub async fn remove_strays(&self, age: Duration) -> lancedb::Result<()> {
        let is_stray = |file: &ObjectMeta| file.location.extension() != Some(EXTENSION) && age_of(file) >= age;
        self.place.remove(self.files().await?.into_iter().filter(is_stray).map(|file| file.location).collect()).await
    }

    /// For a disk too full to move them. While any note is younger, its rows may need those of the others.
    pub async fn remove_if_all_older_than(&self, age: Duration) -> lancedb::Result<()> {
        let mut files = self.files().await?;
        files.retain(|file| file.location.extension() == Some(EXTENSION));
        if files.iter().any(|file| age_of(file) <= age) {
            return Ok(());
        }
        self.place.remove(files.into_iter().map(|file| file.location).collect()).await
    }

    async fn files(&self) -> lancedb::Result<Vec<ObjectMeta>> {
        let (store, root) = self.place.object_store().await?;
        Ok(store.inner.list(Some(&self.folder_in(root))).try_collect().await?)
    }

    fn folder_in(&self, root: Path) -> Path {
        root.join(FOLDER).join(self.table)
    }

    /// `None` if it has been moved into the table meanwhile.
    async fn fetch(&self, file: ObjectMeta) -> lancedb::Result<Option<Arc<Note>>> {
        let (store, _) = self.place.object_store().await?;
        let bytes = match store.inner.get(&file.location).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?.bytes().await?,
        };
        if bytes.len() as u64 != file.size {
            return Err(lancedb::Error::Runtime { message: format!("{} did not arrive whole", file.location) });
        }
        let rows = match file.location.as_ref().ends_with(&ending_for(&bytes)) {
            true => StreamReader::try_new(Cursor::new(bytes), None)?.next().transpose()?,
            false => None,
        };
        let written_ms = file.last_modified.timestamp_millis();
        Ok(Some(Arc::new(Note { path: file.location, rows, bytes: file.size, written_ms })))
    }

    fn is_to_move(&self, note: &Note) -> bool {
        let is_abandoned = note.written_ms < unix_time_ms() - ABANDONED_AFTER.as_millis() as i64;
        is_abandoned || note.path.as_ref().contains(&self.writer)
    }
}

fn ending_for(bytes: &[u8]) -> String {
    format!("{}.{EXTENSION}", &blake3::hash(bytes).to_hex()[..16])
}

/// Otherwise a slow gateway could put rows back that `forget` has moved into the table, and erased there.
struct StillThere<'a>(&'a Inbox, &'a [Arc<Note>]);

#[async_trait]
impl Precondition for StillThere<'_> {
    async fn holds(&self, _: &Dataset) -> lancedb::Result<bool> {
        let present: BTreeSet<Path> = self.0.files().await?.into_iter().map(|file| file.location).collect();
        Ok(self.1.iter().all(|note| present.contains(&note.path)))
    }
}

impl Journal {
    /// For a reader that must find every row in the table.
    pub async fn empty_whole_inbox(&self) -> lancedb::Result<()> {
        self.until_done(|| self.empty_inbox(Moved::All)).await
    }

    /// False if some of the notes are left, because another process got in the way.
    pub async fn empty_inbox(&self, moved: Moved) -> lancedb::Result<bool> {
        let Some(inbox) = &self.inbox else { return Ok(true) };
        let mut notes = inbox.notes().await?;
        notes.retain(|note| moved == Moved::All || self.identity.is_some() || inbox.is_to_move(note));
        // Another release's notes may have other columns.
        let columns = |note: &Note| note.rows.as_ref().map(RecordBatch::num_columns);
        let alike = notes.chunk_by(|a, b| columns(a) == columns(b));
        let parts: Vec<_> =
            alike.flat_map(|it| in_parts(it, 2 * self.backlog.file_size(), |note| note.bytes)).collect();
        for part in parts {
            let lost = part.iter().filter(|note| note.rows.is_none()).count();
            if lost > 0 {
                tracing::warn!(lost, "writes to the store's table `{}` did not reach the disk whole", self.name);
            }
            let batches = part.iter().filter_map(|note| note.rows.clone()).filter(|rows| rows.num_rows() > 0);
            let batches: Vec<RecordBatch> = batches.collect();
            let still_there = StillThere(inbox, part);
            let is_moved = match self.identity {
                _ if batches.is_empty() => true,
                Some(identity) => Box::pin(self.append_lacking(batches, identity, &still_there)).await?,
                None => self.append_if(batches, &still_there).await?,
            };
            if !is_moved {
                return Ok(false);
            }
            self.ground.place.remove(part.iter().map(|note| note.path.clone()).collect()).await?;
            inbox.known.lock().retain(|path, _| part.iter().all(|note| note.path != *path));
        }
        Ok(true)
    }
}
