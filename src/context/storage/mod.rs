//! What is stored, and what can be asked of the store. Only the store's own crate knows how it is done.
//!
//! Each table is a `dyn` trait with boxed futures, so that LanceDB's code is compiled once, and not in every caller.

mod changes;
mod chunks;
mod examples;
mod key;
mod ledger;
mod recordings;
mod responses;
mod scores;
mod upkeep;
mod vectors;

use std::{ops::Range, sync::Arc};

pub use changes::ChangeLog;
pub use chunks::{CHUNK_TABLE_PREFIX, ChunkRow, ChunkTable, ChunkTables, chunk_table_name};
pub use examples::{Author, ExampleTable, Learned, Source};
pub use key::Key;
pub use ledger::{Dimension, Group, LedgerTable, Listing, Position, RequestRow, Sums, Tail, TrialVisitor};
pub use recordings::{Extent, Pages, Recording, RecordingTable};
pub use responses::{
    Head, Name, OWNER_BREAK, Parent, Reading, ResponseTable, StoredResponse, Texts, running_digests, short_hash,
};
pub use scores::{Feedback, RequestName, ScoreTable};
pub use upkeep::{Forgotten, Growing, Holding, Retention, Trouble, Upkeep, Whose};
pub use vectors::{Vector, VectorTable};

/// In milliseconds since 1970.
pub const ALL_TIME: Range<i64> = 0..i64::MAX;

pub struct Store {
    pub vectors: Arc<dyn VectorTable>,
    pub examples: Arc<dyn ExampleTable>,
    pub chunks: Arc<dyn ChunkTables>,
    pub ledger: Arc<dyn LedgerTable>,
    pub feedback: Arc<dyn ScoreTable>,
    pub grades: Arc<dyn ScoreTable>,
    pub recordings: Arc<dyn RecordingTable>,
    pub responses: Arc<dyn ResponseTable>,
    pub changes: Arc<dyn ChangeLog>,
    pub upkeep: Arc<dyn Upkeep>,
}
