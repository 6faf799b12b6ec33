//! What concerns the store as a whole: how long rows are kept, repairs, and erasing a user's text.

use std::time::Duration;

use async_trait::async_trait;

use pointsman_base::error::Fault;

#[async_trait]
pub trait Upkeep: Send + Sync {
    /// Whether each look at the store is a paid request.
    fn is_remote(&self) -> bool;

    /// How often queued rows are written. With the write itself, this is what a kill can lose.
    fn write_period(&self) -> Duration {
        Duration::from_secs(if self.is_remote() { 5 } else { 1 })
    }

    /// What has lately kept this process from writing.
    fn trouble(&self) -> Option<Trouble>;

    fn holding(&self, table: Growing) -> Holding;

    /// What was found damaged since the start, and what was done about it.
    fn repairs(&self) -> Vec<String>;

    /// Claims `own` for this gateway, and returns the most that any gateway claims. Prune by that alone.
    async fn agree_on(&self, table: &str, own: Retention) -> Result<Retention, Fault>;

    /// Whether this gateway, alone of all on the store, now has the turn. It lapses unless it is taken again and again.
    async fn take_turn(&self, name: &str) -> Result<bool, Fault>;

    async fn end_turn(&self, name: &str) -> Result<(), Fault>;

    /// Merges the table's files and removes its expired rows, as far as either is due. `own` is `None` if this gateway
    /// adds no rows to it.
    async fn tend(&self, table: Growing, own: Option<Retention>) -> Result<(), Fault>;

    /// Returns when it is time for `tend` again.
    async fn until_due(&self, table: Growing);

    async fn empty_caches(&self);

    /// Runs `work` as many times at once as the store has threads of its own.
    async fn on_each_thread(&self, work: fn());

    /// Takes the text out of every table, out of their old versions, and out of the files.
    async fn forget(&self, whose: &Whose) -> Result<Forgotten, Fault>;
}

/// The tables that grow with traffic.
#[derive(Clone, Copy, PartialEq)]
pub enum Growing {
    Ledger,
    Feedback,
    Grades,
    Recordings,
    Responses,
}

impl Growing {
    pub const ALL: [Self; 5] = [Self::Ledger, Self::Feedback, Self::Grades, Self::Recordings, Self::Responses];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ledger => "ledger",
            Self::Feedback => "feedback",
            Self::Grades => "grades",
            Self::Recordings => "recordings",
            Self::Responses => "responses",
        }
    }
}

/// A table, as this process last saw it.
#[derive(Clone, Copy, Default)]
pub struct Holding {
    pub bytes: u64,
    /// The rows that this process has removed before their time: for the table's size, and for a full disk.
    pub evicted: u64,
    pub shed: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    DiskFull,
    Unwritable,
}

impl Trouble {
    pub const ALL: [Self; 2] = [Self::DiskFull, Self::Unwritable];

    pub fn name(self) -> &'static str {
        match self {
            Self::DiskFull => "disk_full",
            Self::Unwritable => "unwritable",
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::DiskFull => "the store's disk has been full in the last five minutes",
            Self::Unwritable => "the store cannot be written to",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Retention {
    pub keep: Duration,
    /// The most bytes that the rows take together.
    pub size: usize,
}

impl Retention {
    pub fn of_any_size(keep: Duration) -> Self {
        Self { keep, size: usize::MAX }
    }
}

pub enum Whose {
    Key(String),
    /// Under every key. Their name also leaves the ledger.
    User(String),
    /// With the rest of its conversation. Clients choose their own ids, so `key` may be needed to tell whose it is.
    Request {
        id: String,
        key: Option<String>,
    },
}

pub struct Forgotten {
    pub recordings: usize,
    pub responses: usize,
    pub examples: usize,
    /// The rows of the ledger that no longer name the user.
    pub ledger_rows: usize,
    /// Requests that were left, because they may as well be turns of someone else's conversation.
    pub doubtful: Vec<String>,
    /// Folders of the store that a repair has set aside. They cannot be searched.
    pub damaged_copies: Vec<String>,
}
