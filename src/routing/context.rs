//! The `context` stage: whether a message carries on from an earlier turn.
//!
//! Earlier turns are decided again from the request's own history, so every replica agrees.

use std::sync::Arc;

use pointsman_config::{RouteId, Scope};
use pointsman_encoder::EncodeError;
use pointsman_wire::{Message, Role};

use super::{
    Decider, Decision, Stage, Target,
    scorer::{Scores, probability},
    semantic::Reading,
};

/// How many user turns back a conversation is followed.
const LOOKBACK: usize = 64;

/// A route, and the confidence with which the conversation entered it.
type Topic = (RouteId, f32);

enum EarlierTurn {
    /// A rule, or a match so clear that nothing before it matters.
    Settled(Topic),
    Open(Reading),
}

impl Decider<'_> {
    /// `position` is that of the message that `reading` is of.
    pub(super) async fn context(
        &self,
        position: usize,
        reading: Option<&Reading>,
    ) -> Result<Option<Decision>, EncodeError> {
        if reading.is_some_and(|reading| self.is_decisive(reading)) {
            return Ok(None);
        }
        let Some((route, confidence)) = self.topic_before(position).await? else { return Ok(None) };
        let name = &self.config.routes[route].name;
        let sticky = self.config.routes[route].sticky;
        let staying = match reading {
            Some(reading) => self.staying(route, position, reading).await?,
            // With no text to go by, only a sticky route keeps the turn.
            None => sticky.then_some(1.0),
        };
        let reason = || {
            if sticky {
                format!("the conversation is on the sticky route `{name}`")
            } else {
                format!("follows an earlier turn on `{name}`")
            }
        };
        Ok(staying.map(|staying| Decision::new(Target::Route(route), Stage::Context, confidence * staying, reason())))
    }

    /// The routes that the previous user turns point to, for the judge's shortlist.
    pub(super) async fn earlier_candidates(&self, position: usize) -> Vec<RouteId> {
        let mut routes: Vec<RouteId> =
            self.topic_before(position).await.ok().flatten().map(|(route, _)| route).into_iter().collect();
        if let Some(previous) =
            self.query.request.messages()[..position].iter().rfind(|message| message.role == Role::User)
            && let Ok(Some(reading)) = self.reading(&previous.text()).await
        {
            routes.extend(reading.scores.candidates(|_| true).take(2).map(|candidate| candidate.route));
        }
        routes
    }

    async fn topic_before(&self, position: usize) -> Result<Option<Topic>, EncodeError> {
        let messages = self.query.request.messages();
        let earlier = (0..position).rev().filter(|earlier| messages[*earlier].role == Role::User).take(LOOKBACK);
        let mut topic = None;
        let mut open = Vec::new();
        for position in earlier {
            match self.turn(&messages[position]).await? {
                Some(EarlierTurn::Settled(settled)) if self.captures(settled.0) => {
                    topic = Some(settled);
                    break;
                }
                Some(EarlierTurn::Open(reading)) => open.push((position, reading)),
                _ => {}
            }
        }
        for (position, reading) in open.into_iter().rev() {
            if let Some((route, _)) = topic
                && self.staying(route, position, &reading).await?.is_some()
            {
                continue;
            }
            match reading.accepted {
                true if self.captures(reading.best.route) => {
                    topic = Some((reading.best.route, reading.best.confidence))
                }
                true => {}
                false => topic = None,
            }
        }
        Ok(topic)
    }

    async fn turn(&self, message: &Message) -> Result<Option<EarlierTurn>, EncodeError> {
        let text = message.text();
        // Other rules read the whole request, and have had their say about it.
        let by_rule = self
            .first_rule(&text, |id, _, rule| rule.reads_text() && rule.scope == Scope::Latest && self.query.allows(id));
        if let Some((route, _)) = by_rule {
            return Ok(Some(EarlierTurn::Settled((route, 1.0))));
        }
        Ok(self.reading(&text).await?.map(|reading| match self.is_decisive(&reading) {
            true => EarlierTurn::Settled((reading.best.route, reading.best.confidence)),
            false => EarlierTurn::Open(reading),
        }))
    }

    /// The probability that the message stays on `route`, if it is to stay for the conversation's sake.
    async fn staying(&self, route: RouteId, position: usize, reading: &Reading) -> Result<Option<f32>, EncodeError> {
        let best = reading.best;
        let fit = reading.scores.fit(route);
        let sticky = self.config.routes[route].sticky;
        let own = &self.constants().reading;
        let lead = best.evidence - fit.map_or(-own.switch_margin / 2.0, |fit| fit.evidence);
        let switches = lead > own.switch_margin && (!sticky || best.evidence > own.clear);
        if reading.accepted && (best.route == route || switches) {
            return Ok(None);
        }
        if sticky {
            return Ok(Some(1.0));
        }
        let needed = own.follows + own.aside * reading.scores.everyday - reading.scores.follow_up;
        let stays = |likeness: f32| Some(likeness - needed).filter(|excess| *excess > 0.0);
        let closeness = fit.map_or(0.0, |fit| fit.closeness);
        let excess = match stays(closeness) {
            Some(excess) => Some(excess),
            None => self.said_before(position).await?.iter().find_map(|earlier| stays(reading.scores.cosine(earlier))),
        };
        Ok(excess.map(|excess| probability(1.0 + 8.0 * excess)))
    }

    /// The last two messages of the user and the assistant. Tool output is never scored.
    async fn said_before(&self, position: usize) -> Result<Vec<Arc<Scores>>, EncodeError> {
        let spoken = self.query.request.messages()[..position]
            .iter()
            .rev()
            .filter(|message| matches!(message.role, Role::User | Role::Assistant));
        let texts: Vec<_> = spoken.map(Message::text).filter(|text| !text.trim().is_empty()).take(2).collect();
        let mut all = Vec::new();
        for text in texts {
            all.extend(self.reading(&text).await?.map(|reading| reading.scores));
        }
        Ok(all)
    }

    fn is_decisive(&self, reading: &Reading) -> bool {
        let best = reading.best;
        let own = &self.constants().reading;
        reading.accepted
            && best.evidence > own.clear
            && best.evidence - reading.scores.rival_evidence(best.route) > own.switch_margin
    }

    /// A guard or a fixed reply ends nothing and starts nothing: the conversation goes on around it.
    fn captures(&self, route: RouteId) -> bool {
        let route = &self.config.routes[route];
        !route.guard && !route.has_fixed_reply()
    }
}
