//! The judge teaches the scorer, as long as that breaks none of the config's `tests`.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::mpsc::Receiver, time::sleep};

use pointsman_base::{
    background::{Chore, Round, next_batch},
    error::Fault,
};
use pointsman_config::Config;
use pointsman_context::{
    gate::Clearance,
    storage::{Author, Learned},
};
use pointsman_routing::{Caller, Decision, Stage};
use pointsman_wire::{Request, Role};

use super::{MAX_WAITING, book::MAX_EXAMPLES, effect::broken_tests, save};
use crate::gateway::Gateway;

const MIN_CONFIDENCE: f32 = 0.9;
const MAX_TEXT_BYTES: usize = 300;
const MAX_FOR_ROUTE: usize = 50;
/// Half of the store's room stays for people's corrections.
const MAX_IN_ALL: usize = MAX_EXAMPLES / 2;
const GATHER: Duration = Duration::from_secs(1);

/// The example in a decision, if the judge was sure and went by the message alone.
pub fn lesson_in(
    decision: &Decision,
    request: &Request,
    caller: &Caller,
    config: &Config,
    clearance: &Clearance,
) -> Option<Learned> {
    let is_sure =
        decision.stage == Stage::Judge && decision.confidence >= MIN_CONFIDENCE && decision.intents.is_empty();
    if !is_sure || !config.routing.judge.as_ref()?.learn || !clearance.may_keep_in_clear() {
        return None;
    }
    // A limited key hides routes from the judge, and a history or a profile may have been what decided.
    let spoken = request.messages().iter().filter(|message| matches!(message.role, Role::User | Role::Assistant));
    let stands_alone = !caller.is_limited() && !caller.is_admin && spoken.count() == 1 && request.profile().is_none();
    let text = Some(request.latest_user_text()).filter(|text| stands_alone && text.len() <= MAX_TEXT_BYTES)?;
    Some(Learned::new(&text, &config.routes[decision.route()?].name, Author::Judge))
}

pub struct Studying {
    gateway: Arc<Gateway>,
    heard: Receiver<Learned>,
    batch: Vec<Learned>,
}

impl Studying {
    pub fn new(gateway: Arc<Gateway>, heard: Receiver<Learned>) -> Self {
        Self { gateway, heard, batch: Vec::new() }
    }
}

impl Chore for Studying {
    async fn work(&mut self) -> Result<(), Fault> {
        let offered = self.batch.len();
        if offered == 0 {
            return Ok(());
        }
        let taken = take_in(&self.gateway, std::mem::take(&mut self.batch)).await;
        let (outcome, count) = taken.clone().unwrap_or(("error", offered));
        let learned = &self.gateway.services.metrics.learned;
        learned.with_label_values(&["judge", outcome]).inc_by(count as u64);
        learned.with_label_values(&["judge", "skipped"]).inc_by((offered - count) as u64);
        taken.map(drop)
    }

    async fn rest(&mut self, last: Round) {
        self.batch = next_batch(&mut self.heard).await;
        // A large scorer is refitted less often, so that learning takes only a part of one core.
        sleep(GATHER.max(last.took * 4)).await;
        let room = MAX_WAITING - self.batch.len();
        self.batch.extend(std::iter::from_fn(|| self.heard.try_recv().ok()).take(room));
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("the judge's examples were not stored: {fault}");
    }
}

/// What became of the examples that were new, and how many those were.
async fn take_in(gateway: &Gateway, mut batch: Vec<Learned>) -> Result<(&'static str, usize), Fault> {
    let snapshot = gateway.snapshot();
    let store = &gateway.services.store;
    let all = store.examples.all().await?;
    let written = snapshot.config.routes.iter().flat_map(|route| route.examples()).map(|text| Learned::id_of(text));
    let mut known: HashSet<String> = written.chain(all.iter().map(|example| example.id.clone())).collect();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for example in all.iter().filter(|example| example.source == Author::Judge) {
        *counts.entry(example.route.clone()).or_default() += 1;
    }
    let room = MAX_IN_ALL.saturating_sub(counts.values().sum());
    batch.retain(|example| {
        known.insert(example.id.clone())
            && *counts.entry(example.route.clone()).and_modify(|count| *count += 1).or_insert(1) <= MAX_FOR_ROUTE
    });
    batch.truncate(room);
    if batch.is_empty() {
        return Ok(("stored", 0));
    }
    if !snapshot.config.tests.is_empty() {
        gateway.relearn().await?;
        let snapshot = gateway.snapshot();
        let trial = snapshot.also_having(&batch, &gateway.services).await?;
        if let Some(test) = broken_tests(gateway, &snapshot, &trial).await?.first() {
            tracing::warn!(
                examples = batch.len(),
                "the judge's examples were not applied, because they break `tests[{test}]`"
            );
            return Ok(("refused", batch.len()));
        }
    }
    save(store, &batch).await.into_iter().collect::<Result<(), _>>()?;
    Ok(("stored", batch.len()))
}
