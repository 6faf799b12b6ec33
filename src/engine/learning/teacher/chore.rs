//! Sets the teacher to work in the background whenever a route lacks its examples. One replica asks for all.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use pointsman_base::{
    background::{Chore, Round},
    error::{Fault, counted},
};
use pointsman_routing::Edition;

use super::{Draft, Standing, Writer};
use crate::gateway::{Gateway, Snapshot};

/// The name under which one gateway of a store has the turn to ask.
const TURN: &str = "teacher";
const RENEW_TURN: Duration = Duration::from_secs(30);
/// An edit is often followed by another, which would be paid for too.
const SETTLE: Duration = Duration::from_secs(1);
const WHILE_ANOTHER_ASKS: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(6 * 3600);

pub struct Writing {
    gateway: Arc<Gateway>,
    drafts: HashMap<Edition, Draft>,
    /// The snapshot's revision at the last round.
    seen: u64,
    is_anothers_turn: bool,
    retry: Duration,
}

impl Writing {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self { gateway, drafts: HashMap::new(), seen: 0, is_anothers_turn: false, retry: FIRST_RETRY }
    }

    async fn write_in_turn(&mut self) -> Result<(), Fault> {
        let gateway = &*self.gateway;
        // Another replica may just have written them.
        gateway.relearn().await?;
        let snapshot = gateway.snapshot();
        let config = &snapshot.config;
        let waiting = Standing::of(config, &snapshot.learned).waiting;
        if waiting.is_empty() {
            return Ok(());
        }
        tracing::info!("the teacher is writing examples for {}", counted(waiting.len(), "route"));
        Writer { gateway, drafts: &mut self.drafts }.write(&snapshot, &waiting).await?;
        gateway.relearn().await?;
        let Standing { written, refused, .. } = Standing::of(config, &gateway.snapshot().learned);
        if let Some((_, reason)) = refused.first() {
            tracing::warn!("nothing of the teacher's is used for {}: {reason}", counted(refused.len(), "route"));
        }
        tracing::info!("the teacher's examples are in use for {}", counted(written.len(), "route"));
        Ok(())
    }
}

impl Chore for Writing {
    async fn work(&mut self) -> Result<(), Fault> {
        let snapshot = self.gateway.snapshot();
        self.seen = snapshot.revision;
        self.is_anothers_turn = false;
        if Standing::of(&snapshot.config, &snapshot.learned).waiting.is_empty() {
            return Ok(());
        }
        drop(snapshot);
        let upkeep = self.gateway.services.store.upkeep.clone();
        self.is_anothers_turn = !upkeep.take_turn(TURN).await?;
        if self.is_anothers_turn {
            return Ok(());
        }
        let renewing = async {
            loop {
                sleep(RENEW_TURN).await;
                // At worst, another replica asks too.
                let _ = upkeep.take_turn(TURN).await;
            }
        };
        let outcome = tokio::select! {
            outcome = self.write_in_turn() => outcome,
            never = renewing => never,
        };
        outcome.and(upkeep.end_turn(TURN).await)
    }

    async fn rest(&mut self, last: Round) {
        let since = Instant::now();
        let version = self.gateway.snapshot().version;
        let pause = self.retry;
        self.retry = if last.has_failed { LONGEST_RETRY.min(pause * 2) } else { FIRST_RETRY };
        let is_due = |now: &Snapshot| match last.has_failed {
            true => now.version != version || since.elapsed() >= pause,
            false => now.revision != self.seen || (self.is_anothers_turn && since.elapsed() >= WHILE_ANOTHER_ASKS),
        };
        while !is_due(&self.gateway.snapshot()) {
            sleep(SETTLE).await;
        }
        sleep(SETTLE).await;
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("{fault}. Routes do without its examples until it answers");
    }
}
