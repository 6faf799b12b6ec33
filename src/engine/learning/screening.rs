//! Decides a text before the teacher is shown it. What a guard or a rule takes is never shown.

use std::collections::HashMap;

use pointsman_base::error::Fault;
use pointsman_config::RouteId;
use pointsman_context::storage::Source;
use pointsman_routing::{Caller, Mode, Stage};
use pointsman_sensitive::with_stand_ins;
use pointsman_wire::{Message, Request};

use crate::gateway::{Services, Snapshot};

const CANDIDATES: usize = 20;

/// A text that the teacher may see, and what the gateway makes of it. Only a `Screen` gives one.
#[derive(Clone)]
pub struct Screened {
    pub(super) text: String,
    pub(super) route: RouteId,
    pub(super) confidence: f32,
    /// The likeliest routes.
    pub(super) candidates: Vec<RouteId>,
}

pub struct Screen<'a> {
    pub snapshot: &'a Snapshot,
    pub services: &'a Services,
}

impl Screen<'_> {
    /// `None` for a text that is private, or is not routed by its meaning.
    pub async fn pass(&self, text: &str) -> Result<Option<Screened>, Fault> {
        let context = self.services.internal_context();
        // A recorded text is masked, and a guard must see what kind of value stood there.
        let request = Request::new(vec![Message::user(&with_stand_ins(text))]);
        let decision = self.snapshot.rehearse(&request, Mode::WithoutJudge, &context).await?;
        let is_open =
            matches!(decision.stage, Stage::Semantic | Stage::Default) && context.clearance.may_keep_in_clear();
        let route = decision.route().filter(|_| is_open && decision.intents.is_empty());
        Ok(route.map(|route| Screened {
            text: text.into(),
            route,
            confidence: decision.confidence,
            candidates: decision.candidates(CANDIDATES),
        }))
    }

    /// Whether a guard takes the request for more than its text, such as its system prompt or its key.
    pub async fn is_guarded(&self, request: &Request, source: Option<&Source>) -> bool {
        let config = &self.snapshot.config;
        if !config.routes.iter().any(|route| route.guard) {
            return false;
        }
        let key = source.and_then(|it| self.snapshot.keyring.recall(it.key.as_ref()?, it.team.as_deref(), config));
        let caller = Caller { key, ..Caller::default() };
        let context = self.services.internal_context();
        let decision = self.snapshot.decide_as(Mode::WithoutJudge, request, &caller, &context).await;
        decision.is_err() || !context.clearance.may_keep_in_clear()
    }
}

/// Each route's first, then each route's second, and so on.
pub fn in_turns<T>(all: Vec<T>, route_of: impl Fn(&T) -> RouteId) -> Vec<T> {
    let mut counts = HashMap::<RouteId, usize>::new();
    let turn_of = |one: T| (*counts.entry(route_of(&one)).and_modify(|count| *count += 1).or_default(), one);
    let mut turns: Vec<(usize, T)> = all.into_iter().map(turn_of).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, one)| one).collect()
}
