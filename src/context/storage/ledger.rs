//! The ledger: a row for each call to a backend, and one for each request that made none.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use async_trait::async_trait;
use foldhash::fast::RandomState;

use pointsman_base::{error::Fault, write_behind::Batch};
use pointsman_wire::Usage;

use super::{Feedback, RequestName};
use crate::accounts::{Calendar, LedgerRow, Spent, Trial};

#[async_trait]
pub trait LedgerTable: Send + Sync {
    /// Batches must be added in the order of their numbers. One that is added again after a failure is stored once.
    async fn add(&self, batch: &Batch<LedgerRow>) -> Result<(), Fault>;

    /// Leaves the batches for another process to add, unless the table turns out to have them.
    async fn hand_over(&self, batches: &[Batch<LedgerRow>]) -> Result<(), Fault>;

    /// A page of requests, the newest first, and where the next page begins if there may be one.
    async fn list(&self, listing: &Listing) -> Result<(Vec<RequestRow>, Option<Position>), Fault>;

    /// Each of these requests that the ledger has, as feedback that has yet to be given its score. Clients may repeat
    /// an id, and the latest counts.
    async fn requests(&self, wanted: &HashSet<RequestName>) -> Result<HashMap<RequestName, Feedback>, Fault>;

    /// `times` are in milliseconds since 1970. With a `user`, only that one's rows count.
    async fn sums(&self, by: &[Dimension], times: Range<i64>, user: Option<&str>) -> Result<Vec<Group>, Fault>;

    /// The costs in other processes' rows that `tail` has not seen. After a failure, `tail` is as it was.
    async fn new_costs(&self, tail: &mut Tail, calendar: Calendar) -> Result<Spent, Fault>;

    /// Visits the requests that were split or shadowed.
    async fn trials(&self, times: &Range<i64>, visit: TrialVisitor<'_>) -> Result<(), Fault>;
}

/// Is given a trial with its route and its request.
pub type TrialVisitor<'a> = &'a mut (dyn FnMut(&str, RequestName, Trial) + Send);

/// A request's time and id.
pub type Position = (i64, String);

#[derive(Clone, Default)]
pub struct Listing {
    /// Columns of text, each with the value that it must have.
    pub equal: Vec<(&'static str, String)>,
    pub status: Option<u16>,
    pub confidence_below: Option<f32>,
    pub before: Option<Position>,
    pub most: usize,
}

pub struct RequestRow {
    pub time_ms: i64,
    pub id: String,
    pub key: Option<String>,
    pub team: Option<String>,
    pub user: Option<String>,
    pub model: Option<String>,
    pub route: String,
    pub stage: String,
    pub status: u16,
    pub api: String,
    pub confidence: f32,
    pub reason: String,
    pub duration_ms: f32,
    pub details: Option<String>,
    /// The rest is of the call that answered.
    pub backend: Option<String>,
    pub purpose: String,
    pub outcome: String,
    pub call_ms: f32,
    pub tokens: u64,
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dimension {
    Day,
    Key,
    Team,
    User,
    Model,
    Route,
    Backend,
    Stage,
    Purpose,
}

impl Dimension {
    pub const ALL: [Self; 9] = [
        Self::Day,
        Self::Key,
        Self::Team,
        Self::User,
        Self::Model,
        Self::Route,
        Self::Backend,
        Self::Stage,
        Self::Purpose,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Key => "key",
            Self::Team => "team",
            Self::User => "user",
            Self::Model => "model",
            Self::Route => "route",
            Self::Backend => "backend",
            Self::Stage => "stage",
            Self::Purpose => "purpose",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub requests: u64,
    pub calls: u64,
    pub estimated_calls: u64,
    pub unpriced_calls: u64,
    pub usage: Usage,
    pub cost: f64,
    pub baseline_cost: f64,
}

impl Sums {
    /// Whether any amount can be given. Calls with no price are never shown as free.
    pub fn is_priced(&self) -> bool {
        self.calls == 0 || self.unpriced_calls < self.calls
    }

    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.calls += other.calls;
        self.estimated_calls += other.estimated_calls;
        self.unpriced_calls += other.unpriced_calls;
        self.usage = self.usage.plus(other.usage);
        self.cost += other.cost;
        self.baseline_cost += other.baseline_cost;
    }
}

pub struct Group {
    /// One for each dimension. `None` for rows that have no key, no route or no backend.
    pub labels: Vec<Option<String>>,
    pub sums: Sums,
}

/// How far the ledger has been read.
#[derive(Default)]
pub struct Tail {
    /// The files that have been read.
    pub fragments: HashSet<u64>,
    /// Each writer's latest batch. A compaction brings old rows back in a new fragment, and this tells them apart.
    pub batches: HashMap<u64, u64, RandomState>,
}
