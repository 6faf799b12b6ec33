//! What concerns the store as a whole: how long rows are kept, repairs, and erasing a user's text.

use std::time::Duration;

use async_trait::async_trait;

use pointsman_base::error::Fault;

#[async_trait]
pub trait Upkeep: Send + Sync {
    /// Whether each look at the store is a paid request.
    fn is_remote(&self) -> bool;

    /// What was found damaged since the start, and what was done about it.
    fn repairs(&self) -> Vec<String>;

    /// Claims `own` for this gateway, and returns the most that any gateway claims. Prune by that alone.
    async fn agree_on(&self, table: &str, own: Retention) -> Result<Retention, Fault>;

    /// Whether this gateway, alone of all on the store, now has the turn. It lapses unless it is taken again and again.
    async fn take_turn(&self, name: &str) -> Result<bool, Fault>;

    async fn end_turn(&self, name: &str) -> Result<(), Fault>;

    /// `own` is `None` with recording off. Each row has its own time to go, so that it goes even then.
    async fn prune_recordings(&self, own: Option<Retention>) -> Result<(), Fault>;

    /// Takes the text out of every table, out of their old versions, and out of the files.
    async fn forget(&self, whose: &Whose) -> Result<Forgotten, Fault>;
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
    /// Requests that were left, because they may as well be turns of someone else's conversation.
    pub doubtful: Vec<String>,
    /// Folders of the store that a repair has set aside. They cannot be searched.
    pub damaged_copies: Vec<String>,
}
