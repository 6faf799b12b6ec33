//! Has the teacher write examples for the routes that lack them, checks its work, and stores it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use pointsman_base::{clock::unix_time_ms, error::Fault};
use pointsman_config::RouteId;
use pointsman_context::storage::{Author, Learned};
use pointsman_routing::{EXAMPLES_FOR_ROUTE, Edition, Syllabus};

use super::{Draft, Exam, Teacher, standing::refusal_id};
use crate::{
    gateway::{Gateway, Snapshot},
    learning::{
        effect::{broken_tests, named_tests},
        save_all,
        screening::Screen,
    },
};

/// The exam comes after this many routes, so that a poor teacher costs little.
const BEFORE_EXAM: usize = 3;
/// A draft with fewer examples than this is of no use.
const FEWEST_EXAMPLES: usize = 5;
/// The gateway by itself takes well over this share of a good teacher's examples for their own routes.
const LEAST_AGREEMENT: f32 = 0.25;
/// A near miss is dropped if the gateway is this sure that it is another route's.
const SURELY_ELSEWHERE: f32 = 0.7;
/// Or else two gateways with different configs could remove each other's examples, and pay for them without end.
const SHORTEST_KEEP: Duration = Duration::from_secs(24 * 3600);

pub struct Writer<'a> {
    pub gateway: &'a Gateway,
    /// What is paid for and not yet stored. It outlasts a call that fails.
    pub drafts: &'a mut HashMap<Edition, Draft>,
}

impl Writer<'_> {
    /// Stores examples for these routes, or else why there are none. `Standing` then tells which.
    pub async fn write(&mut self, snapshot: &Snapshot, routes: &[RouteId]) -> Result<(), Fault> {
        let config = &snapshot.config;
        let editions: Vec<(RouteId, Edition)> =
            routes.iter().map(|it| (*it, Edition::of(&config.routes[*it]))).collect();
        let refusal = |edition: &Edition, reason: &str| Learned {
            id: refusal_id(edition, config),
            ..Learned::new(reason, "", Author::Refusal)
        };
        let mut rows = Vec::new();
        match self.checked_examples(snapshot, &editions).await? {
            Ok(examples) => {
                // Every route gets some row, or it would be asked for again and again.
                let written: HashSet<Edition> = examples.iter().filter_map(Edition::behind).collect();
                let idle = editions.iter().filter(|(_, edition)| !written.contains(edition));
                rows.extend(idle.map(|(_, edition)| refusal(edition, "its reply held too few new examples")));
                rows.extend(examples);
            }
            Err(reason) => rows.extend(editions.iter().map(|(_, edition)| refusal(edition, &reason))),
        }
        let earlier_refusals = editions.iter().map(|(_, edition)| refusal_id(edition, config));
        remove_outdated(self.gateway, snapshot, earlier_refusals.collect()).await?;
        save_all(&self.gateway.services.store, &rows).await?;
        let stored = rows.iter().filter(|row| row.source == Author::Teacher).count();
        let drafted = self.drafts.drain().map(|(_, it)| it.messages.len() + it.near_misses.len()).sum::<usize>();
        let counts = &self.gateway.services.metrics.learned;
        counts.with_label_values(&["teacher", "stored"]).inc_by(stored as u64);
        counts.with_label_values(&["teacher", "refused"]).inc_by(drafted.saturating_sub(stored) as u64);
        Ok(())
    }

    /// The inner error says why nothing of the teacher's is to be used.
    async fn checked_examples(
        &mut self,
        snapshot: &Snapshot,
        editions: &[(RouteId, Edition)],
    ) -> Result<Result<Vec<Learned>, String>, Fault> {
        let services = &self.gateway.services;
        let teacher = Teacher::of(&snapshot.config, services)?;
        let screen = Screen { snapshot, services };
        let (first, rest) = editions.split_at(BEFORE_EXAM.min(editions.len()));
        self.draft(&teacher, snapshot, first).await?;
        if !first.iter().any(|(_, edition)| is_usable(&self.drafts[edition])) {
            return Ok(Err("its replies held too few new examples".into()));
        }
        // Where the config has little to ask about, a good teacher at least knows its own examples again.
        let own = first.iter().flat_map(|(route, edition)| {
            let Draft { messages, near_misses } = &self.drafts[edition];
            let near_misses = near_misses.iter().take(1).map(|text| (&**text, snapshot.config.routing.default));
            messages.iter().map(|text| (&**text, *route)).chain(near_misses)
        });
        let exam = Exam::set(&screen, own.collect()).await?;
        if let Some(failure) = exam.failure_of(&teacher, &snapshot.config).await? {
            return Ok(Err(failure));
        }
        self.draft(&teacher, snapshot, rest).await?;
        let (examples, agreement) = self.examples(&screen, editions).await?;
        if agreement < LEAST_AGREEMENT {
            return Ok(Err("few of its examples resemble the routes that they are for".into()));
        }
        let broken = broken_tests(self.gateway, snapshot, &snapshot.also_having(&examples, services).await?).await?;
        Ok(if broken.is_empty() { Ok(examples) } else { Err(format!("its examples break {}", named_tests(&broken))) })
    }

    /// One call at a time, because the teacher may be answering clients too.
    async fn draft(
        &mut self,
        teacher: &Teacher,
        snapshot: &Snapshot,
        some: &[(RouteId, Edition)],
    ) -> Result<(), Fault> {
        let config = &snapshot.config;
        for (route, edition) in some {
            if !self.drafts.contains_key(edition) {
                let draft = teacher.write(config, &config.routes[*route], EXAMPLES_FOR_ROUTE).await?;
                self.drafts.insert(edition.clone(), draft);
            }
        }
        Ok(())
    }

    /// The drafts as rows, and the share of their messages that go to their own routes already.
    async fn examples(
        &self,
        screen: &Screen<'_>,
        editions: &[(RouteId, Edition)],
    ) -> Result<(Vec<Learned>, f32), Fault> {
        let config = &screen.snapshot.config;
        let default = config.routing.default;
        let created_ms = unix_time_ms();
        let struck = screen.snapshot.learned.iter().filter(|row| row.source == Author::Struck);
        let struck: HashSet<String> = struck.map(|row| Learned::id_of(&row.text)).collect();
        let mut rows = vec![Syllabus::of(config).roll(created_ms)];
        let mut agreements = Vec::new();
        for (own, edition) in editions.iter().filter(|(_, edition)| is_usable(&self.drafts[edition])) {
            let Draft { messages, near_misses } = &self.drafts[edition];
            let all = messages.iter().map(|text| (text, *own)).chain(near_misses.iter().map(|text| (text, default)));
            for (text, route) in all.filter(|(text, _)| !struck.contains(&Learned::id_of(text))) {
                let Some(seen) = screen.pass(text).await? else { continue };
                if route == *own {
                    agreements.push(seen.route == *own);
                } else if ![*own, default].contains(&seen.route) && seen.confidence >= SURELY_ELSEWHERE {
                    continue;
                }
                let example = Learned::new(text, &config.routes[route].name, Author::Teacher);
                rows.push(Learned { id: edition.id_for(text), created_ms, ..example });
            }
        }
        let agreed = agreements.iter().filter(|agrees| **agrees).count();
        Ok((rows, agreed as f32 / agreements.len().max(1) as f32))
    }
}

fn is_usable(draft: &Draft) -> bool {
    draft.messages.len() >= FEWEST_EXAMPLES
}

/// Removes `ids`, and what was written for routes as they once were. That stays for `store.keep_unused`, so that an
/// edit can be taken back for nothing, and a replica with an older config keeps its examples.
async fn remove_outdated(gateway: &Gateway, snapshot: &Snapshot, ids: HashSet<String>) -> Result<(), Fault> {
    let syllabus = Syllabus::of(&snapshot.config);
    let oldest_kept = unix_time_ms() - snapshot.config.store.keep_unused.max(SHORTEST_KEEP).as_millis() as i64;
    let is_spent =
        |row: &Learned| row.source != Author::Struck && syllabus.is_outdated(row) && row.created_ms < oldest_kept;
    let (mut removed, kept): (Vec<_>, Vec<_>) =
        snapshot.learned.iter().partition(|row| is_spent(row) || ids.contains(&row.id));
    let times: HashSet<i64> = kept.iter().filter(|row| row.source.is_of_examples()).map(|row| row.created_ms).collect();
    removed.extend(kept.into_iter().filter(|row| row.source == Author::Roll && !times.contains(&row.created_ms)));
    if !removed.is_empty() {
        gateway.services.store.examples.delete(&removed.iter().map(|row| &*row.id).collect::<Vec<_>>()).await?;
    }
    Ok(())
}
