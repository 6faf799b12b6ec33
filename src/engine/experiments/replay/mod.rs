//! Decides recorded requests again under another config, and counts what changes. It calls no model and runs no tool.

mod tally;

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use pointsman_base::{background::on_own_thread, error::Fault};
use pointsman_context::{
    RequestContext,
    storage::{Extent, Recording},
};
use pointsman_routing::Mode;

use crate::{
    experiments::recording::{Destination, reenact},
    gateway::{Services, Snapshot},
};
pub use tally::{Move, Replay};
use tally::{Placement, Tally};

pub struct Rehearsal<'a> {
    pub new: &'a Snapshot,
    /// What to compare with, in place of where the requests really went.
    pub base: Option<&'a Snapshot>,
    pub times: Range<i64>,
    /// Only this many of the latest requests are decided.
    pub most: usize,
    pub samples: usize,
    pub at_once: usize,
}

impl Rehearsal<'_> {
    /// `bar` is given the number of requests.
    pub async fn run(&self, services: &Services, bar: impl FnOnce(usize) -> ProgressBar) -> Result<Replay, Fault> {
        let failed_tests = self.new.failing_tests(Mode::WithoutJudge, &services.metrics).await?;
        let pages = services.store.recordings.pages(&self.times, self.most).await?;
        let bar = bar(pages.rows);
        let mut tally = Tally::new(self.samples);
        // The oldest first, because a later turn has only the vectors that were new in it.
        for times in pages.times.into_iter().rev() {
            let store = services.store.clone();
            let rows = on_own_thread(async move { store.recordings.page(&times, Extent::Whole).await }).await?;
            // By position, so that the futures are made only as they are needed.
            let deciding = stream::iter((0..rows.len()).rev()).map(|at| Box::pin(self.both(&rows[at], services)));
            let mut decided = deciding.buffered(self.at_once);
            while let Some((row, placements)) = decided.try_next().await? {
                tally.add(row, placements);
                bar.inc(1);
                // A gateway's clients share this thread.
                tokio::task::consume_budget().await;
            }
        }
        bar.finish_and_clear();
        Ok(tally.finish(&self.new.config, failed_tests))
    }

    /// Where the request went, and where it would go. `None` if only the judge could tell.
    async fn both<'r>(
        &self,
        row: &'r Recording,
        services: &Services,
    ) -> Result<(&'r Recording, Option<(Placement, Placement)>), Fault> {
        let before = match self.base {
            Some(base) => place(row, base, services).await?,
            None => Some(Placement {
                route: row.route.clone(),
                backend: row.backend.clone(),
                cost: row.cost,
                reason: String::new(),
            }),
        };
        Ok((row, before.zip(place(row, self.new, services).await?)))
    }
}

async fn place(row: &Recording, snapshot: &Snapshot, services: &Services) -> Result<Option<Placement>, Fault> {
    let (Destination { route, backend }, reason) =
        match reenact(row, snapshot, &RequestContext::internal(services.metrics.clone())).await? {
            Ok(decision) if decision.was_judged => return Ok(None),
            Ok(decision) => (Destination::of(&decision, &snapshot.config), decision.reason),
            Err(reason) => (Destination { route: Snapshot::REFUSED.into(), backend: None }, reason),
        };
    let cost = Destination::cost_at(backend.as_deref(), row, &snapshot.config);
    Ok(Some(Placement { route, backend: backend.map(|backend| backend.name.to_string()), cost, reason }))
}
