//! Where each stored response is. It is kept in memory, at about 100 bytes a response, so a lookup reads no file.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{RecordBatch, UInt64Array},
    datatypes::UInt64Type,
};
use lance::Dataset;
use lance_table::format::Fragment;

use pointsman_context::storage::{Head, Name};

use super::rows::{OF_HEAD, head_in, names_in, owner_mark};
use crate::{
    cells::each_row,
    column,
    journal::{Note, Summary, rows_in},
};

#[derive(Clone, Copy)]
pub struct Entry {
    pub head: Head,
    pub owner: u64,
    /// In a note, it is only the row's position.
    pub address: u64,
}

/// The rows of one file or note. Each list is sorted.
#[derive(Default)]
pub struct Segment {
    pub entries: Vec<Entry>,
    /// Each name, with its response's serial.
    names: Vec<(Name, u64)>,
    /// The serials that its rows say are deleted, each with that row's address.
    pub deletions: Vec<(u64, u64)>,
    /// Set until the rows are in the table.
    pub note: Option<Arc<Note>>,
}

impl Segment {
    pub fn of_note(note: &Arc<Note>) -> lancedb::Result<Self> {
        let mut segment = Self { note: Some(note.clone()), ..Self::default() };
        if let Some(rows) = &note.rows {
            segment.add_at(rows, 0..)?;
        }
        Ok(segment.finish())
    }

    fn add_at(&mut self, rows: &RecordBatch, addresses: impl Iterator<Item = u64>) -> lancedb::Result<()> {
        for (cells, address) in each_row(rows).zip(addresses) {
            if let Some(deleted) = cells.optional::<UInt64Type>("deletes")? {
                self.deletions.push((deleted, address));
                continue;
            }
            let head = head_in(cells)?;
            self.names.extend(names_in(cells)?.into_iter().map(|name| (name, head.serial)));
            self.entries.push(Entry { head, owner: owner_mark(cells.text("owner")?.unwrap_or_default()), address });
        }
        Ok(())
    }

    fn get(&self, serial: u64) -> Option<&Entry> {
        self.entries.get(self.entries.binary_search_by_key(&serial, |entry| entry.head.serial).ok()?)
    }

    fn named(&self, name: Name) -> impl Iterator<Item = &Entry> {
        let first = self.names.partition_point(|(own, _)| *own < name);
        self.names[first..].iter().take_while(move |(own, _)| *own == name).filter_map(|(_, serial)| self.get(*serial))
    }
}

impl Summary for Segment {
    const COLUMNS: &[&str] = &OF_HEAD;

    fn begin(fragment: &Fragment) -> lancedb::Result<Self> {
        Ok(Self { entries: Vec::with_capacity(rows_in(fragment)), ..Self::default() })
    }

    fn add(&mut self, rows: &RecordBatch) -> lancedb::Result<()> {
        self.add_at(rows, column::<UInt64Array>(rows, "_rowaddr")?.values().iter().copied())
    }

    fn finish(mut self) -> Self {
        self.entries.sort_unstable_by_key(|entry| entry.head.serial);
        self.names.sort_unstable();
        self.names.shrink_to_fit();
        self.deletions.sort_unstable();
        self
    }
}

/// All the responses at one moment. One may be in several segments, while it moves from the inbox to the table.
#[derive(Default)]
pub struct View {
    pub version: Option<Dataset>,
    /// Roughly the oldest first.
    pub segments: Vec<Arc<Segment>>,
}

impl View {
    /// The segments of notes, so that the next view need not make them again.
    pub fn noted(&self) -> HashMap<&object_store::path::Path, &Arc<Segment>> {
        self.segments.iter().filter_map(|segment| Some((&segment.note.as_ref()?.path, segment))).collect()
    }

    /// The responses that have this name, and are not deleted.
    pub fn named(&self, name: Name) -> impl Iterator<Item = Head> {
        let heads = self.segments.iter().flat_map(move |segment| segment.named(name)).map(|entry| entry.head);
        heads.filter(|head| !self.is_deleted(head.serial))
    }

    fn is_deleted(&self, serial: u64) -> bool {
        self.segments.iter().any(|it| it.deletions.binary_search_by_key(&serial, |(deleted, _)| *deleted).is_ok())
    }

    pub fn search(&self) -> Search<'_> {
        Search { view: self, last_found: self.segments.len().saturating_sub(1) }
    }

    /// The turns from this one back to the first of its conversation. `None` if one is missing.
    pub fn ancestry(&self, serial: u64) -> Option<Vec<Head>> {
        let mut search = self.search();
        let mut heads = vec![search.find(serial)?.1.head];
        while let Some(parent) = heads.last()?.parent {
            heads.push(search.find(parent.serial)?.1.head);
        }
        Some(heads)
    }
}

/// Goes backwards from where it last found something, because a turn's parent is mostly a little before it.
pub struct Search<'a> {
    view: &'a View,
    last_found: usize,
}

impl<'a> Search<'a> {
    pub fn find(&mut self, serial: u64) -> Option<(&'a Segment, &'a Entry)> {
        let segments = &self.view.segments;
        let (earlier, later) = (0..segments.len().min(self.last_found + 1), self.last_found + 1..segments.len());
        let (position, entry) = earlier.rev().chain(later).find_map(|at| Some((at, segments[at].get(serial)?)))?;
        self.last_found = position;
        Some((&segments[position], entry))
    }
}
