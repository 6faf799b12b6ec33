//! Adds what other gateways, past and present, have spent to this process's own count.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::SetOnce,
    time::{Instant, sleep, timeout},
};

use pointsman_base::{
    background::{Chore, Round},
    error::Fault,
};
use pointsman_context::{accounts::Calendar, storage::Tail};

use crate::gateway::Gateway;

const POLL: Duration = Duration::from_secs(1);
const REMOTE_POLL: Duration = Duration::from_millis(2500);
/// Each look at a remote store is a paid request, so it is looked at only this often while no budget is asked about.
const IDLE_POLL: Duration = Duration::from_secs(30);
/// How long requests wait for the first reading. After that, a slow store holds up none.
const FIRST_WAIT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct OthersSpending {
    was_read: SetOnce<()>,
    was_asked: AtomicBool,
}

impl OthersSpending {
    pub fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        let others = Arc::<Self>::default();
        let reading =
            Reading { gateway: gateway.clone(), others: others.clone(), tail: Tail::default(), read_at: None };
        gateway.services.background.repeat(reading);
        others
    }

    pub async fn await_first_reading(&self) {
        if !self.was_asked.load(Ordering::Relaxed) {
            self.was_asked.store(true, Ordering::Relaxed);
        }
        if !self.was_read.initialized() {
            let _ = Box::pin(timeout(FIRST_WAIT, self.was_read.wait())).await;
            let _ = self.was_read.set(());
        }
    }
}

struct Reading {
    gateway: Arc<Gateway>,
    others: Arc<OthersSpending>,
    tail: Tail,
    read_at: Option<Instant>,
}

impl Chore for Reading {
    async fn work(&mut self) -> Result<(), Fault> {
        let services = &self.gateway.services;
        let was_asked = self.others.was_asked.swap(false, Ordering::Relaxed);
        let has_budgets = || self.gateway.snapshot().config.server.budgets().next().is_some();
        let is_needed = was_asked || self.read_at.is_some() || !services.keyring.is_empty() || has_budgets();
        let is_idle = services.store.upkeep.is_remote() && !was_asked;
        let is_recent = self.read_at.is_some_and(|time| time.elapsed() < IDLE_POLL);
        if !is_needed || (is_idle && is_recent) {
            return Ok(());
        }
        let read = services.store.ledger.new_costs(&mut self.tail, Calendar::now()).await;
        let absorbed = read.map(|costs| services.metrics.ledger.spent().absorb(costs, Calendar::now()));
        self.read_at = Some(Instant::now());
        let _ = self.others.was_read.set(());
        absorbed
    }

    async fn rest(&mut self, _: Round) {
        sleep(if self.gateway.services.store.upkeep.is_remote() { REMOTE_POLL } else { POLL }).await;
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("budgets miss what other gateways spend for now: {fault}");
    }
}
