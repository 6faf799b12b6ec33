//! Talks to backends. Never knows about routes.

mod attempt;
mod balance;
mod call;
mod clients;
mod credentials;
mod dispatcher;
mod failover;
mod filter;
mod health;
mod listing;
mod outcome;
mod refusal;
mod relay;
mod reply;
mod retry_budget;
mod stream;
mod tap;
mod transport;

use std::sync::Arc;

use pointsman_base::background::Background;
use pointsman_clouds::Logins;
use pointsman_config::Backend;
use pointsman_wire::Memory;

pub use call::Terms;
pub use clients::Clients;
pub use dispatcher::{Dispatcher, Work};
pub use filter::{DISCARDED, ReplyFilter, Verdict};
pub use health::Availability;
use health::Registry;
pub use refusal::retry_after;
pub use relay::{Chunks, Raw};
pub use reply::{Piece, Reply};
use retry_budget::RetryBudget;
pub use tap::{Exchange, Tap};

/// Holds the connections and the backends' health, so it outlives reloads.
#[derive(Default)]
pub struct Upstream {
    pub clients: Clients,
    pub health: Registry,
    pub background: Background,
    pub tap: Option<Tap>,
    listings: listing::Listings,
    logins: Logins,
    retries: RetryBudget,
    openings: balance::Openings,
    transports: transport::Transports,
    memory: Memory,
}

impl Upstream {
    /// Probes and copies run in `background`.
    pub fn new(background: Background) -> Self {
        Self { background, ..Self::default() }
    }

    pub fn tapped() -> Self {
        Self { tap: Some(Tap::default()), ..Self::default() }
    }

    /// Forgets the replicas that a reload has removed.
    pub fn keep_only(&self, backends: &[Arc<Backend>]) {
        let replicas = backends.iter().flat_map(|backend| &backend.replicas).map(|replica| replica.id).collect();
        self.health.keep_only(&replicas);
        self.transports.keep_only(&replicas);
    }
}
