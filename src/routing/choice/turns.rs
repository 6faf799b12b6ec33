//! From estimates to a choice: once for each user turn, and with the conversation's prompt cache in mind.

use std::{sync::Arc, time::Duration};

use moka::sync::Cache;

use pointsman_config::{Candidates, Config, Price};
use pointsman_context::RequestContext;
use pointsman_encoder::{Embedder, EncodeError};
use pointsman_similarity::{matrix::largest, rounded};
use pointsman_wire::{Request, Role, Usage};

use super::{
    chooser::{Chooser, Estimate},
    features::{Reliance, judged_text},
    margin::cheapest_within,
};
use crate::{Choice, Expectation};

/// A gateway that has not served a conversation's earlier turns works out at most this many of them again.
const MAX_RETRACED: usize = 6;
pub(super) const BYTES_A_TOKEN: u64 = 4;

/// The backend that each recent turn was given. It outlives reloads, so that a refit moves no turn midway.
#[derive(Clone)]
pub struct ServedTurns(Cache<u64, Arc<str>>);

impl Default for ServedTurns {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(50_000).time_to_live(Duration::from_secs(3600)).build())
    }
}

impl ServedTurns {
    pub fn note(&self, choice: &Choice) {
        if let Some(turn) = choice.turn {
            self.0.insert(turn, choice.expected[choice.candidate].backend.clone());
        }
    }
}

/// One choice in the making.
pub struct Choosing<'a> {
    pub chooser: Arc<Chooser>,
    pub candidates: &'a Candidates,
    /// Whether each can take the request.
    pub fits: Vec<bool>,
    pub config: &'a Config,
    pub embedder: &'a Embedder,
    pub served: &'a ServedTurns,
    pub request: &'a Request,
    pub context: &'a Arc<RequestContext>,
}

#[derive(Clone, Copy)]
struct UserTurn {
    id: u64,
    /// Of its user message.
    position: usize,
}

#[derive(Clone, Copy)]
enum Why {
    Best,
    GoodEnough,
    FollowUp,
    Cached,
    SameTurn,
    Unread,
}

impl Choosing<'_> {
    pub async fn choose(self) -> Choice {
        let users = self.request.messages().iter().enumerate().filter(|(_, message)| message.role == Role::User);
        let turns: Vec<UserTurn> =
            users.zip(self.request.turn_ids()).map(|((position, _), id)| UserTurn { id, position }).collect();
        let Some((&turn, earlier)) = turns.split_last() else {
            return self.choice(self.candidates.backends.len() - 1, Why::Unread, None, None, None);
        };
        let estimate = self.estimate(turn).await;
        if let Some(candidate) = self.served(turn).filter(|it| self.request.continues() && self.fits[*it]) {
            return self.choice(candidate, Why::SameTurn, estimate, Some(candidate), Some(turn));
        }
        let needs_past =
            estimate.as_ref().is_none_or(|it| it.reliance != Reliance::StandsAlone) || self.may_be_cached(turn);
        let held = if needs_past { self.retrace(earlier).await } else { None };
        let (candidate, why) = self.step(turn, estimate.as_deref(), held, |candidate| self.fits[candidate]);
        self.choice(candidate, why, estimate, held, Some(turn))
    }

    /// The candidate that the last of these turns had.
    async fn retrace(&self, turns: &[UserTurn]) -> Option<usize> {
        let turns = &turns[turns.len().saturating_sub(MAX_RETRACED)..];
        let known = turns.iter().enumerate().rev().find_map(|(at, turn)| Some((at + 1, self.served(*turn)?)));
        let (next, mut held) = known.unzip();
        for turn in &turns[next.unwrap_or(0)..] {
            held = Some(self.step(*turn, self.estimate(*turn).await.as_deref(), held, |_| true).0);
        }
        held
    }

    /// `held` is the candidate of the turn before.
    fn step(
        &self,
        turn: UserTurn,
        estimate: Option<&Estimate>,
        held: Option<usize>,
        fits: impl Fn(usize) -> bool,
    ) -> (usize, Why) {
        let costs = &self.candidates.costs;
        let held = held.filter(|held| fits(*held));
        let Some(estimate) = estimate else {
            return (
                held.or_else(|| (0..costs.len()).rev().find(|it| fits(*it))).unwrap_or(costs.len() - 1),
                Why::Unread,
            );
        };
        let scores = estimate.scores.iter().enumerate().map(|(at, score)| if fits(at) { *score } else { f32::MIN });
        let scores: Vec<f32> = scores.collect();
        let wanted = cheapest_within(&scores, costs, self.chooser.margin);
        let is_good_enough =
            |candidate: usize| scores[candidate] >= largest(scores.iter().copied()) - self.chooser.margin;
        let stays_cheaper = |held: usize| match (self.cost(turn, held, true), self.cost(turn, wanted, false)) {
            (Some(staying), Some(moving)) => staying <= moving && self.may_be_cached(turn),
            _ => false,
        };
        match held {
            Some(held) if estimate.reliance == Reliance::OnlyContinues => (held, Why::FollowUp),
            Some(held) if estimate.reliance == Reliance::RefersBack && wanted < held => (held, Why::FollowUp),
            Some(held) if held != wanted && is_good_enough(held) && stays_cheaper(held) => (held, Why::Cached),
            _ if scores[wanted] >= largest(scores.iter().copied()) => (wanted, Why::Best),
            _ => (wanted, Why::GoodEnough),
        }
    }

    /// The tokens of the prompt as the turn began: those that the request before had too, and all.
    fn tokens(&self, turn: UserTurn) -> (u64, u64) {
        let (repeated, all) = self.request.repeated_bytes(turn.position + 1);
        (repeated as u64 / BYTES_A_TOKEN, all as u64 / BYTES_A_TOKEN)
    }

    fn may_be_cached(&self, turn: UserTurn) -> bool {
        let rewards_caching =
            self.candidates.backends.iter().any(|it| it.price.as_ref().is_some_and(Price::rewards_caching));
        rewards_caching && self.tokens(turn).0 >= Price::MIN_CACHED_TOKENS
    }

    /// `has_past` says that the candidate answered the turn before.
    fn cost(&self, turn: UserTurn, candidate: usize, has_past: bool) -> Option<f64> {
        let (repeated, prompt) = self.tokens(turn);
        let cache_read = if has_past && repeated >= Price::MIN_CACHED_TOKENS { repeated } else { 0 };
        let cache_written = if prompt >= Price::MIN_CACHED_TOKENS { prompt - cache_read } else { 0 };
        let usage =
            Usage { prompt, cache_read, cache_written, completion: Price::USUAL_OUTPUT_TOKENS, ..Usage::default() };
        Some(self.candidates.backends[candidate].price.as_ref()?.of(usage))
    }

    fn served(&self, turn: UserTurn) -> Option<usize> {
        self.candidates.position_of(&self.served.0.get(&turn.id)?)
    }

    /// `None` if there is nothing to go by. The request is served all the same.
    async fn estimate(&self, turn: UserTurn) -> Option<Arc<Estimate>> {
        let text = judged_text(&self.request.messages()[turn.position].text(), self.config);
        if text.is_empty() {
            return None;
        }
        let estimate = self.chooser.estimate(text, self.request.owner.clone(), self.embedder, self.context).await;
        let report = |error: &EncodeError| {
            self.context.trace.metrics.routing_failures.with_label_values(&["encoder"]).inc();
            self.context.trace.caused_by(format!("`choose` could not read the request: {error}"));
        };
        estimate.inspect_err(report).ok()
    }

    fn choice(
        &self,
        candidate: usize,
        why: Why,
        estimate: Option<Arc<Estimate>>,
        held: Option<usize>,
        turn: Option<UserTurn>,
    ) -> Choice {
        let expected = self.candidates.backends.iter().enumerate().map(|(at, backend)| Expectation {
            backend: backend.name.clone(),
            share: None,
            score: estimate.as_ref().map(|estimate| rounded(estimate.scores[at].clamp(0.0, 1.0))),
            cost: turn.and_then(|turn| self.cost(turn, at, held == Some(at))).map(|cost| (cost * 1e9).round() / 1e9),
        });
        let basis = match (self.chooser.fit.estimator.prompt_count(), self.chooser.feedback_count) {
            (0, 0) => "the built-in estimate".into(),
            (0, _) => "the built-in estimate and feedback".into(),
            (prompts, 0) => format!("{prompts} outcomes"),
            (prompts, _) => format!("{prompts} outcomes and feedback"),
        };
        let name = &self.candidates.backends[candidate].name;
        let margin = self.chooser.margin;
        let unfit = (0..self.candidates.backends.len()).filter(|at| !self.fits[*at]);
        let unfit: String =
            unfit.map(|at| format!(", and it does not fit `{}`", self.candidates.backends[at].name)).collect();
        let reason = match why {
            Why::Best => {
                format!("by {basis}, `{name}` does best, and none that is cheaper comes within {margin:.2}{unfit}")
            }
            Why::GoodEnough => format!("by {basis}, `{name}` is the cheapest within {margin:.2} of the best{unfit}"),
            Why::FollowUp => format!("a follow-up stays with `{name}`"),
            Why::Cached => format!("leaving `{name}` would save less than its prompt cache does"),
            Why::SameTurn => format!("`{name}` was chosen as this turn began"),
            Why::Unread => format!("`{name}` is the safe choice, with no estimate to go by"),
        };
        // A score for a follow-up says little of its own words.
        let features =
            estimate.as_ref().filter(|_| !matches!(why, Why::FollowUp)).map(|estimate| estimate.features.clone());
        Choice { candidate, expected: expected.collect(), reason, turn: turn.map(|turn| turn.id), features }
    }
}
