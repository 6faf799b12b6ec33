//! Finds routes that the config lacks, among the recorded requests that went to the default or were unsure.

mod clusters;
mod naming;

use std::{cmp::Reverse, ops::Range, sync::Arc};

use indexmap::IndexMap;
use serde::Serialize;

use pointsman_base::error::Fault;
use pointsman_config::Config;
use pointsman_context::storage::{Extent, Learned, Recording};
use pointsman_encoder::{Embedder, Encoder};
use pointsman_routing::{Reference, request_in, windows_of};
use pointsman_similarity::matrix::{dot, largest, mean, normalised, sum};
use pointsman_upstream::Dispatcher;

use crate::{experiments::recording::UNSURE_BELOW, gateway::Services};
use naming::Namer;

/// The mean cosine that a group's texts need, unless the user sets another.
pub const LIKENESS: f32 = 0.4;
/// The latest this many different texts are grouped. The time grows with their square.
const MAX_TEXTS: usize = 5000;
const MIN_REQUESTS: usize = 3;
const UTTERANCES: usize = 10;
const MAX_UTTERANCE_BYTES: usize = 200;
/// A text this like a stock reply, such as "yes please", means nothing by itself.
const FOLLOW_UP: f32 = 0.7;

#[derive(Serialize)]
pub struct Discovery {
    /// How many of the latest were read.
    pub requests: usize,
    pub unmatched: usize,
    /// The largest first.
    pub groups: Vec<Group>,
}

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    pub count: usize,
    /// Of all the requests.
    pub share: f64,
    /// Where they went, the commonest first.
    pub routes: IndexMap<String, usize>,
    pub utterances: Vec<String>,
    /// Each different text once, the most typical first.
    pub texts: Vec<String>,
}

/// One text, and the route of each request that had it.
pub struct Unmatched {
    pub text: String,
    pub routes: Vec<String>,
}

/// `likeness` is the mean cosine that a group's texts need.
pub async fn discover(
    config: &Config,
    services: &Services,
    times: &Range<i64>,
    likeness: f32,
) -> Result<Discovery, Fault> {
    let (requests, all) = unmatched(config, services, times).await?;
    let unmatched = all.iter().map(|it| it.routes.len()).sum();
    Ok(Discovery { requests, unmatched, groups: grouped(all, requests, config, services, likeness).await? })
}

/// The largest first. `requests` is how many there were in all.
pub async fn grouped(
    all: Vec<Unmatched>,
    requests: usize,
    config: &Config,
    services: &Services,
    likeness: f32,
) -> Result<Vec<Group>, Fault> {
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let (all, vectors): (Vec<_>, Vec<_>) = with_vectors(all, config, services).await?.into_iter().unzip();
    let mut clusters = clusters::clusters(&vectors, likeness);
    let count = |members: &[usize]| members.iter().map(|at| all[*at].routes.len()).sum::<usize>();
    clusters.retain(|members| count(members) >= MIN_REQUESTS);
    clusters.sort_by_key(|members| (Reverse(count(members)), members.iter().min().copied()));
    let mut namer = Namer::new(all.iter().map(|it| &*it.text), config.route_names());
    let groups = clusters.into_iter().map(|mut members| {
        let centre = mean(vectors[0].len(), members.iter().map(|at| &*vectors[*at]));
        members.sort_by(|a, b| dot(&vectors[*b], &centre).total_cmp(&dot(&vectors[*a], &centre)));
        let mut routes = IndexMap::<String, usize>::new();
        for it in members.iter().flat_map(|at| &all[*at].routes) {
            *routes.entry(it.clone()).or_default() += 1;
        }
        routes.sort_by(|_, a, _, b| b.cmp(a));
        Group {
            name: namer.name(members.iter().map(|at| &*all[*at].text)),
            count: count(&members),
            share: count(&members) as f64 / requests as f64,
            routes,
            utterances: varied(&members, &vectors).into_iter().map(|at| utterance(&all[at].text)).collect(),
            texts: members.iter().map(|at| all[*at].text.clone()).collect(),
        }
    });
    Ok(groups.collect())
}

/// How many requests were read, and the texts of those that no route was sure of.
async fn unmatched(config: &Config, services: &Services, times: &Range<i64>) -> Result<(usize, Vec<Unmatched>), Fault> {
    let recordings = &services.store.recordings;
    let default = &config.routes[config.routing.default].name;
    let is_unmatched = |row: &Recording| match &*row.stage {
        "default" | "clarify" => true,
        "semantic" | "judge" => row.confidence < UNSURE_BELOW || row.route == **default,
        _ => false,
    };
    let mut requests = 0;
    let mut found = IndexMap::<String, Unmatched>::new();
    'reading: for page in recordings.pages(times, usize::MAX).await?.times {
        for row in recordings.page(&page, Extent::Gist).await? {
            if found.len() == MAX_TEXTS {
                break 'reading;
            }
            requests += 1;
            let text = request_in(&row.text, config).trim().to_string();
            if is_unmatched(&row) && !text.is_empty() {
                let id = Learned::id_of(&text);
                found.entry(id).or_insert(Unmatched { text, routes: Vec::new() }).routes.push(row.route);
            }
        }
    }
    Ok((requests, found.into_values().collect()))
}

/// Always by an encoder in this process, and nothing of it is stored. Bare follow-ups are left out.
async fn with_vectors(
    all: Vec<Unmatched>,
    config: &Config,
    services: &Services,
) -> Result<Vec<(Unmatched, Vec<f32>)>, Fault> {
    let dispatcher = Dispatcher::new(services.upstream.clone(), config);
    let encoder = Arc::new(Encoder::load(&config.encoder.local(), &dispatcher, &services.metrics).await?);
    let mut embedder = Embedder::new(encoder, Some(services.store.vectors.clone()), services.metrics.clone(), None);
    embedder.stores_new = false;
    let reference = Reference::new(&embedder.stored(Reference::texts().collect()).await?);
    let windows: Vec<Vec<String>> = all.iter().map(|it| windows_of(&it.text)).collect();
    let mut vectors =
        embedder.stored_privately(windows.iter().flatten().map(String::as_str).collect()).await?.into_iter();
    let each = all.into_iter().zip(&windows).map(|(unmatched, own)| {
        let own: Vec<_> = vectors.by_ref().take(own.len()).map(|vector| reference.centred(&vector)).collect();
        (unmatched, normalised(sum(reference.dimensions(), own.iter().map(Vec::as_slice))))
    });
    Ok(each.filter(|(_, vector)| reference.follow_up(vector) < FOLLOW_UP).collect())
}

/// The most typical member, and then each time the least like those taken. The fringe of a large group is left out.
fn varied(members: &[usize], vectors: &[Vec<f32>]) -> Vec<usize> {
    let mut left = members[..members.len().min(UTTERANCES.max(members.len() * 3 / 4))].to_vec();
    let mut taken = Vec::new();
    while taken.len() < UTTERANCES && !left.is_empty() {
        let likeness = |at: usize| largest(taken.iter().map(|other: &usize| dot(&vectors[left[at]], &vectors[*other])));
        let next = (0..left.len()).min_by(|a, b| likeness(*a).total_cmp(&likeness(*b))).unwrap_or(0);
        taken.push(left.remove(next));
    }
    taken
}

/// On one line, and cut after a whole word.
fn utterance(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let start = &line[..line.floor_char_boundary(MAX_UTTERANCE_BYTES)];
    start.rsplit_once(' ').filter(|_| start.len() < line.len()).map_or(start, |(words, _)| words).into()
}
