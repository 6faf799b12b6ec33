//! `pointsman tune`: has the teacher label requests, and measures what its labels would do.

mod findings;
mod pool;

use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_config::RouteId;
use pointsman_context::{
    storage::{Author, Learned, Store},
    telemetry::progress,
};
use pointsman_routing::Syllabus;
use pointsman_wire::Usage;

use super::{
    book::MAX_EXAMPLES,
    screening::{Screen, in_turns},
    teacher::{Exam, LABEL_TOKENS, QUESTIONS, Teacher, labelling_brief},
};
use crate::gateway::{Gateway, Snapshot};
pub use findings::Findings;
use pool::Pooled;
pub use pool::{LeftOut, Offered};

/// One label in this many is of a request drawn by lot, and is held out to measure the others by.
const HELD_OUT_ONE_IN: usize = 5;
/// After each, the gateway learns what it has been told, and looks again for what it is least sure of.
const ROUNDS: usize = 4;
const BY_LOT_ONE_IN: usize = 3;
const AT_ONCE: usize = 4;
/// The gateway's own decision can stand in an exam if it is this sure.
const SURE: f32 = 0.7;
/// After this many failed calls, the run makes do with the labels that it has.
const MAX_FAILURES: usize = 10;

pub struct Tuning<'a> {
    gateway: &'a Gateway,
    before: &'a Snapshot,
    teacher: Teacher,
    /// In a seeded random order.
    pool: Vec<Pooled>,
    /// How many are to be labelled.
    pub count: usize,
    pub left_out: LeftOut,
    created_ms: i64,
}

/// A position in the pool, and the route that the teacher gave it.
type Label = (usize, RouteId);

impl<'a> Tuning<'a> {
    /// Calls no model.
    pub async fn plan(
        gateway: &'a Gateway,
        before: &'a Snapshot,
        offered: Vec<Offered>,
        most: usize,
    ) -> Result<Self, Fault> {
        let services = &gateway.services;
        let teacher = Teacher::of(&before.config, services)?;
        let (mut pool, left_out) = pool::gather(&Screen { snapshot: before, services }, offered).await?;
        fastrand::Rng::with_seed(1).shuffle(&mut pool);
        let count = most.min(pool.len());
        // Known now, so that no label is paid for that cannot be stored.
        if before.learned.len() + count >= MAX_EXAMPLES {
            let room = MAX_EXAMPLES.saturating_sub(before.learned.len() + 1);
            return Err(Fault(format!("the store has room for {room} more examples. Lower `--most`, or remove some")));
        }
        Ok(Self { gateway, before, teacher, pool, count, left_out, created_ms: unix_time_ms() })
    }

    pub fn available(&self) -> usize {
        self.pool.len()
    }

    /// The most calls that it will make, and about what each will use.
    pub fn likely_calls(&self) -> (usize, Usage) {
        let sample = &self.pool[..self.count];
        let tokens = sample.iter().map(|it| labelling_brief(&self.before.config, &it.screened).estimated_tokens());
        let prompt = (tokens.sum::<usize>() / sample.len().max(1)) as u64;
        (self.count + QUESTIONS, Usage { prompt, completion: LABEL_TOKENS, ..Usage::default() })
    }

    /// Stores nothing.
    pub async fn run(&self) -> Result<Findings, Fault> {
        self.examine().await?;
        let bar = progress("labelling", self.count);
        let mut failures = Vec::new();
        let drawn = self.count.div_ceil(HELD_OUT_ONE_IN);
        let held_out = self.labelled((0..drawn).collect(), &mut failures, &bar).await;
        let mut open: Vec<usize> = (drawn..self.pool.len()).collect();
        let mut taught = Vec::new();
        let mut wanted = self.count - drawn;
        for rounds_left in (1..=ROUNDS).rev() {
            let count = wanted.div_ceil(rounds_left);
            // Some are drawn by lot, because the gateway is sure of itself on a subject that it has never met.
            open.sort_unstable();
            let mut chosen: Vec<usize> = open.drain(..count / BY_LOT_ONE_IN).collect();
            if wanted < chosen.len() + open.len() {
                open = self.least_sure_first(open, &taught).await?;
            }
            chosen.extend(open.drain(..count - chosen.len()));
            wanted -= chosen.len();
            taught.extend(self.labelled(chosen, &mut failures, &bar).await);
        }
        bar.finish_and_clear();
        if taught.is_empty() {
            let too_few = || Fault::new("there are too few labels to learn from");
            return Err(failures.pop().unwrap_or_else(too_few));
        }
        Findings::of(self, &held_out, &taught, failures).await
    }

    async fn examine(&self) -> Result<(), Fault> {
        let mut sure: Vec<_> = self.pool.iter().map(|it| &it.screened).filter(|it| it.confidence >= SURE).collect();
        sure.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        // The default also gets what the gateway has yet to learn, so few of its requests are asked about.
        let (unmatched, mut sure): (Vec<_>, Vec<_>) =
            sure.into_iter().partition(|it| it.route == self.before.config.routing.default);
        sure.extend(unmatched.into_iter().take(sure.len().min(QUESTIONS) / 6));
        let exam = Exam::set(&self.screen(self.before), sure.iter().map(|it| (&*it.text, it.route)).collect()).await?;
        match exam.failure_of(&self.teacher, &self.before.config).await? {
            Some(failure) => Err(Fault(format!("the teacher `{}` is not used: {failure}", self.teacher.name()))),
            None => Ok(()),
        }
    }

    async fn labelled(&self, chosen: Vec<usize>, failures: &mut Vec<Fault>, bar: &ProgressBar) -> Vec<Label> {
        let config = &self.before.config;
        let asking =
            stream::iter(chosen).map(async |at| (at, self.teacher.label(config, &self.pool[at].screened).await));
        let mut replies = asking.buffered(AT_ONCE);
        let mut labels = Vec::new();
        while failures.len() < MAX_FAILURES
            && let Some((at, reply)) = replies.next().await
        {
            match reply {
                Ok(route) => labels.extend(route.map(|route| (at, route))),
                Err(fault) => failures.push(fault),
            }
            bar.inc(1);
        }
        labels
    }

    /// Each route has its turn, so that one muddle does not take a whole round.
    async fn least_sure_first(&self, open: Vec<usize>, taught: &[Label]) -> Result<Vec<usize>, Fault> {
        let now = self.having(taught).await?;
        let mut decided: Vec<_> = self.decided(&now, &open).await?.into_iter().zip(open).collect();
        decided.sort_by(|((_, one), _), ((_, other), _)| one.total_cmp(other));
        Ok(in_turns(decided, |((route, _), _)| *route).into_iter().map(|(_, at)| at).collect())
    }

    /// The route and the confidence of each.
    async fn decided(&self, snapshot: &Snapshot, some: &[usize]) -> Result<Vec<(RouteId, f32)>, Fault> {
        let screen = self.screen(snapshot);
        let deciding = stream::iter(some).map(async |at| {
            let earlier = &self.pool[*at].screened;
            let now = screen.pass(&earlier.text).await?;
            Ok(now.map_or((earlier.route, 1.0), |now| (now.route, now.confidence)))
        });
        deciding.buffered(AT_ONCE).try_collect().await
    }

    async fn having(&self, labels: &[Label]) -> Result<Snapshot, Fault> {
        self.before.also_having(&self.rows(labels), &self.gateway.services).await
    }

    /// They share one time, by which `undo` finds them.
    fn rows(&self, labels: &[Label]) -> Vec<Learned> {
        let config = &self.before.config;
        let examples = labels.iter().map(|(at, route)| {
            let Pooled { screened, origin } = &self.pool[*at];
            let example = Learned::new(&screened.text, &config.routes[*route].name, Author::Tune);
            Learned { origin: origin.clone(), created_ms: self.created_ms, ..example }
        });
        examples.chain([Syllabus::of(config).roll(self.created_ms)]).collect()
    }

    fn screen<'s>(&'s self, snapshot: &'s Snapshot) -> Screen<'s> {
        Screen { snapshot, services: &self.gateway.services }
    }
}

/// Removes the labels of the latest run that still has any, and returns how many those were.
pub async fn undo(store: &Store) -> Result<usize, Fault> {
    let all = store.examples.all().await?;
    let labels = || all.iter().filter(|row| row.source == Author::Tune);
    let Some(latest) = labels().map(|row| row.created_ms).max() else { return Ok(0) };
    let own = all.iter().filter(|row| row.created_ms == latest && matches!(row.source, Author::Tune | Author::Roll));
    store.examples.delete(&own.map(|row| &*row.id).collect::<Vec<_>>()).await?;
    Ok(labels().filter(|row| row.created_ms == latest).count())
}
