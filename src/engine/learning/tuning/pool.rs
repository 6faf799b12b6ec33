//! The requests that `tune` can have labelled.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use pointsman_base::error::Fault;
use pointsman_config::Prompt;
use pointsman_context::{
    storage::{ALL_TIME, Extent, Learned, Source, Store},
    telemetry::progress,
};
use pointsman_routing::{has_history, shortened};
use pointsman_sensitive::with_stand_ins;
use pointsman_wire::{Message, Request};

use crate::learning::{
    MAX_TEXT_BYTES,
    screening::{Screen, Screened},
};

/// Each is decided several times, so the time grows with this.
const MAX_TEXTS: usize = 10_000;
const MAX_RECORDINGS: usize = 100_000;
const AT_ONCE: usize = 16;

/// A request, before it is known whether the teacher may see it.
pub struct Offered {
    text: String,
    /// Of a file, which may hold more than the text.
    request: Option<Request>,
    origin: Option<Source>,
    has_history: bool,
    /// A guard, a rule or a pin took it, perhaps for its key or its headers, which the text does not show.
    was_forced: bool,
}

impl Offered {
    pub fn in_file(prompts: &[Prompt]) -> Vec<Self> {
        let offered = |Prompt { request, .. }: &Prompt| Self {
            text: request.latest_user_text().into(),
            request: Some(request.clone()),
            origin: None,
            has_history: has_history(request),
            was_forced: false,
        };
        prompts.iter().map(offered).collect()
    }

    /// The newest first.
    pub async fn recorded(store: &Store) -> Result<Vec<Self>, Fault> {
        let mut all = Vec::new();
        for page in store.recordings.pages(&ALL_TIME, MAX_RECORDINGS).await?.times {
            all.extend(store.recordings.page(&page, Extent::Gist).await?.into_iter().map(|row| Self {
                was_forced: !matches!(
                    &*row.stage,
                    "semantic" | "default" | "judge" | "clarify" | "context" | "continuation"
                ),
                has_history: row.has_history || row.stage == "continuation",
                origin: Some(Source { request_id: row.request_id, key: row.key, team: row.team, user: row.user }),
                text: row.text,
                request: None,
            }));
        }
        Ok(all)
    }
}

pub(super) struct Pooled {
    /// As it was decided before any label.
    pub screened: Screened,
    pub origin: Option<Source>,
}

/// How many requests cannot be labelled, for each reason.
#[derive(Default)]
pub struct LeftOut {
    /// A guard or a rule decides them.
    pub forced: usize,
    pub later_turns: usize,
    /// They repeat another, or are examples already.
    pub known: usize,
    pub beyond_limit: usize,
}

pub(super) async fn gather(screen: &Screen<'_>, offered: Vec<Offered>) -> Result<(Vec<Pooled>, LeftOut), Fault> {
    let config = &screen.snapshot.config;
    let utterances = config.routes.iter().flat_map(|route| &route.utterances).map(|text| Learned::id_of(text));
    let mut known: HashSet<String> =
        screen.snapshot.learned.iter().map(|row| row.id.clone()).chain(utterances).collect();
    // What was private once is private in every copy.
    let forced: HashSet<String> =
        offered.iter().filter(|it| it.was_forced).map(|it| Learned::id_of(&it.text)).collect();
    let mut left_out = LeftOut::default();
    let mut fresh = Vec::new();
    for one in offered {
        let id = Learned::id_of(&shortened(&one.text, MAX_TEXT_BYTES, config));
        match () {
            () if one.was_forced || forced.contains(&id) => left_out.forced += 1,
            () if one.has_history => left_out.later_turns += 1,
            () if one.text.trim().is_empty() || !known.insert(id) => left_out.known += 1,
            () if fresh.len() == MAX_TEXTS => left_out.beyond_limit += 1,
            () => fresh.push(one),
        }
    }
    let count = fresh.len();
    let bar = progress("deciding", count);
    let screening = stream::iter(fresh).map(async |Offered { text, request, origin, .. }| {
        let request = request.unwrap_or_else(|| Request::new(vec![Message::user(&with_stand_ins(&text))]));
        let is_guarded = screen.is_guarded(&request, origin.as_ref()).await;
        // The whole text is screened, and only then cut.
        let screened = if is_guarded { None } else { screen.pass(&text).await? };
        bar.inc(1);
        let text = shortened(&text, MAX_TEXT_BYTES, config);
        Ok::<_, Fault>(screened.map(|screened| Pooled { screened: Screened { text, ..screened }, origin }))
    });
    let pooled: Vec<Option<Pooled>> = screening.buffered(AT_ONCE).try_collect().await?;
    bar.finish_and_clear();
    let pooled: Vec<Pooled> = pooled.into_iter().flatten().collect();
    left_out.forced += count - pooled.len();
    Ok((pooled, left_out))
}
