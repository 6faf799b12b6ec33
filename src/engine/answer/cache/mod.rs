//! The response cache. It is in this process's memory, and belongs to one config.

mod gist;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::header::CACHE_CONTROL;
use moka::{Expiry, sync::Cache};

use pointsman_config::{Caching, RouteId};
use pointsman_context::{RequestContext, accounts::Purpose};
use pointsman_routing::{Caller, Decision};
use pointsman_similarity::matrix::dot;
use pointsman_wire::{Completion, Protocol, Request};

use super::{Answerer, Transcript};
use gist::Gist;

const MAX_BYTES: u64 = 64 << 20;
const ENTRY_OVERHEAD: usize = 512;
/// The encoder's veto, for when the words that a gist leaves out do change the question.
const MIN_LIKENESS: f32 = 0.8;

pub struct ResponseCache(Cache<blake3::Hash, Arc<Stored>>);

struct Stored {
    reply: Completion,
    /// Set if it can be given for a rewording.
    question: Option<Gist>,
    ttl: Duration,
}

struct OwnTtl;

impl Expiry<blake3::Hash, Arc<Stored>> for OwnTtl {
    fn expire_after_create(&self, _: &blake3::Hash, stored: &Arc<Stored>, _: Instant) -> Option<Duration> {
        Some(stored.ttl)
    }

    fn expire_after_update(
        &self,
        _: &blake3::Hash,
        stored: &Arc<Stored>,
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(stored.ttl)
    }
}

impl Default for ResponseCache {
    fn default() -> Self {
        let weigh = |_: &blake3::Hash, stored: &Arc<Stored>| {
            let extras: usize = stored.reply.extras.values().map(|value| value.to_string().len()).sum();
            let question = stored.question.as_ref().map_or(0, |gist| 2 * gist.text.len());
            (ENTRY_OVERHEAD + stored.reply.text().len() + extras + question) as u32
        };
        Self(Cache::builder().max_capacity(MAX_BYTES).weigher(weigh).expire_after(OwnTtl).build())
    }
}

pub enum Lookup {
    Hit(Box<Completion>),
    /// With the filter that keeps the answer, if it may be kept.
    Miss(Option<Box<Transcript>>),
}

struct Place {
    cache: Cache<blake3::Hash, Arc<Stored>>,
    key: blake3::Hash,
    question: Option<Gist>,
    ttl: Duration,
    protocol: Protocol,
    context: Arc<RequestContext>,
}

impl Answerer {
    pub(crate) async fn look_up(
        &self,
        route: RouteId,
        caching: Caching,
        decision: &Decision,
        request: &Request,
        caller: &Caller,
        context: &Arc<RequestContext>,
    ) -> Lookup {
        let forbids = |word: &str| {
            let mut values = caller.headers.get_all(CACHE_CONTROL).iter().filter_map(|value| value.to_str().ok());
            values.any(|value| value.to_lowercase().contains(word))
        };
        let is_plain = decision.intents.is_empty() && decision.question.is_none() && request.is_repeatable();
        let place = if is_plain && !forbids("no-store") {
            self.place_of(route, caching, request, caller, context).await
        } else {
            None
        };
        let mut found = place.as_ref().filter(|_| !forbids("no-cache")).and_then(|place| place.cache.get(&place.key));
        if let Some((asked, earlier)) =
            place.as_ref().and_then(|it| it.question.as_ref()).zip(found.as_ref().and_then(|it| it.question.as_ref()))
            && !self.ask_the_same(asked, earlier, context).await
        {
            found = None;
        }
        context.trace.looked_up(&self.config.routes[route].name, found.as_ref().map(|stored| stored.reply.usage));
        match found {
            Some(stored) => Lookup::Hit(stored.reply.clone().into()),
            None => Lookup::Miss(place.map(|place| place.filling().into())),
        }
    }

    async fn place_of(
        &self,
        route: RouteId,
        caching: Caching,
        request: &Request,
        caller: &Caller,
        context: &Arc<RequestContext>,
    ) -> Option<Place> {
        let question = caching.by_meaning.then(|| Gist::of(request.lone_question()?)).flatten();
        let mut key = blake3::Hasher::new();
        key.update(&route.to_le_bytes()).update(request.digest(!caching.is_shared, question.is_none()).as_bytes());
        if let Some(user) = caller.user.as_ref().filter(|_| !caching.is_shared) {
            key.update(blake3::hash(user.as_bytes()).as_bytes());
        }
        // An answer that one client's own account paid for is not another's.
        for own_key in context.credentials.get().iter().filter(|_| !caching.is_shared).flat_map(|it| it.keys()) {
            key.update(blake3::hash(own_key.as_bytes()).as_bytes());
        }
        if let Some(it) = &self.config.routes[route].split {
            key.update(&it.side_of(request.lot()).to_le_bytes());
        }
        for knowledge in self.config.routes[route].action.knowledge() {
            let corpus = self.source(knowledge).ok()?.base.as_ref()?.corpus().await.ok()?;
            key.update(&corpus.revision().to_le_bytes());
        }
        if let Some(gist) = &question {
            key.update(gist.words.as_bytes());
        }
        let cache = self.cache.0.clone();
        let protocol = request.api().protocol();
        Some(Place { cache, key: key.finalize(), question, ttl: caching.ttl, protocol, context: context.clone() })
    }

    /// The two have the same words in their gists already.
    async fn ask_the_same(&self, asked: &Gist, earlier: &Gist, context: &Arc<RequestContext>) -> bool {
        let Some(embedder) = self.embedder.as_ref().filter(|_| asked.text != earlier.text) else {
            return asked.text == earlier.text;
        };
        let both = embedder.live(&[&asked.text, &earlier.text], context).await;
        both.is_ok_and(|both| dot(&both[0], &both[1]) >= MIN_LIKENESS)
    }
}

impl Place {
    /// It keeps the reply once that has ended well.
    fn filling(self) -> Transcript {
        let Self { cache, key, question, ttl, protocol, context } = self;
        Transcript::new(protocol, move |reply| {
            if went_as_planned(&context) {
                let usage = context.trace.usage(|call| call.outcome == "ok" && call.purpose == Purpose::Answer);
                cache.insert(key, Arc::new(Stored { reply: Completion { usage, ..reply }, question, ttl }));
            }
        })
    }
}

/// What a fallback, a rescuer or a guard has said must not outlast the reason why it was asked.
fn went_as_planned(context: &RequestContext) -> bool {
    !context.trace.has_stand_in() && context.trace.rescuer().is_none() && context.clearance.taken_over_by().is_none()
}
