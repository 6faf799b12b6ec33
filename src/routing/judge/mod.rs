//! The `judge` and `clarify` stages: a model decides what the local stages are unsure of.

mod brief;
mod clarify;
mod client;
mod verdict;

use std::sync::Arc;

use futures::future::{Either, select};

use pointsman_config::{Judge, RouteId};

use super::{Decider, Decision, Intent, Mode, Stage, Target};
pub use clarify::asked_before;
pub use client::JudgeClient;
pub use verdict::{MAX_STEPS, Verdict};

const MAX_SHORTLIST: usize = 10;

impl Decider<'_> {
    /// `question` is what the gateway asked back, if `text` ends with the user's answer to it.
    pub(super) async fn judge(&self, judge: &Judge, text: &str, question: Option<&str>, local: Decision) -> Decision {
        if text.trim().is_empty() || !(question.is_some() || self.is_unsure(judge, &local)) {
            return local;
        }
        if self.mode == Mode::WithoutJudge {
            return Decision { was_judged: true, ..local };
        }
        let shortlist = self.shortlist(&local, question).await;
        let request = self.brief(judge, &shortlist, text, &local);
        let mut asking =
            Box::pin(self.router.judge.verdict(self.config, judge, request, &shortlist, self.query.context));
        let answer =
            match select(&mut asking, self.query.prefetch.prepare_for(self.query.request, self.query.context)).await {
                Either::Left((answer, _)) => answer,
                Either::Right(((), asking)) => asking.await,
            };
        let decision = match answer {
            Ok((verdict, is_fresh)) => {
                self.computed.fetch_or(is_fresh, std::sync::atomic::Ordering::Relaxed);
                self.follow(judge, verdict, &shortlist, question.is_none())
            }
            Err(why) => {
                self.computed.store(true, std::sync::atomic::Ordering::Relaxed);
                match local.stage {
                    Stage::Default => self.default(0.0, format!("the judge {why}")),
                    _ => Decision { reason: format!("{}, and the judge {why}", local.reason), ..local.clone() },
                }
            }
        };
        self.log_step("judge", Some(&decision));
        Decision { scores: local.scores, penalty: local.penalty, was_judged: true, ..decision }
    }

    fn is_unsure(&self, judge: &Judge, local: &Decision) -> bool {
        // Only a plan could keep several intents apart.
        if !local.intents.is_empty() && !judge.plan {
            return false;
        }
        // The turn that this follows may have been the judge's, which the local stages cannot see.
        let is_lost_follow_up = local.stage == Stage::Default
            && self.has_history()
            && local.scores.as_ref().is_some_and(|scores| scores.follow_up > self.constants().reading.follows);
        local.confidence < judge.unsure_below || is_lost_follow_up
    }

    /// The likeliest routes that the caller may use, best first, and the default last.
    async fn shortlist(&self, local: &Decision, question: Option<&str>) -> Vec<RouteId> {
        let routes = &self.config.routes;
        let default = self.config.routing.default;
        let offered = question.into_iter().flat_map(|question| clarify::options_in(question, routes));
        let position = self.query.request.latest_user_position().unwrap_or(0);
        let earlier = self.earlier_candidates(position).await;
        let scored = local
            .scores
            .iter()
            .flat_map(|scores| scores.candidates(|route| self.query.allows(route)))
            .map(|candidate| candidate.route)
            .take(4 * MAX_SHORTLIST)
            .collect::<Vec<_>>()
            .into_iter();
        // Nothing local can vouch for these, so a few places are theirs.
        let described = (0..routes.len()).filter(|id| !routes[*id].has_examples() && routes[*id].description.is_some());
        let first = offered.chain(local.route()).chain(local.intents.iter().map(|intent| intent.route)).chain(earlier);
        let ranked = first
            .chain(scored.clone().take(MAX_SHORTLIST / 2))
            .chain(described.clone().take(3))
            .chain(scored)
            .chain(described);
        let mut shortlist = indexmap::IndexSet::new();
        for route in ranked.filter(|id| *id != default && !routes[*id].guard && self.query.allows(*id)) {
            if shortlist.len() == MAX_SHORTLIST - 1 {
                break;
            }
            shortlist.insert(route);
        }
        shortlist.into_iter().chain([default]).collect()
    }

    fn follow(&self, judge: &Judge, verdict: Arc<Verdict>, shortlist: &[RouteId], may_ask: bool) -> Decision {
        let request = self.query.request;
        let confidence = verdict.confidence;
        let judged = |stage, reason: &str| Decision {
            verdict: Some(verdict.clone()),
            ..Decision::new(Target::Route(verdict.route), stage, confidence, reason)
        };
        let can_ask = may_ask && confidence < judge.clarify_below && request.takes_plain_text() && !self.continues();
        if let Some(question) = can_ask.then(|| clarify::question(self.config, verdict.route, shortlist)).flatten() {
            return Decision {
                question: Some(question),
                ..judged(Stage::Clarify, "the judge is too unsure, so the user is asked back")
            };
        }
        if confidence < judge.min_confidence {
            let reason = format!(
                "the judge's confidence in `{}` is under {}",
                self.config.routes[verdict.route].name, judge.min_confidence
            );
            return Decision { verdict: Some(verdict), ..self.default(1.0 - confidence, reason) };
        }
        let steps: &[Intent] = verdict.plan.as_ref().map_or(&[], |plan| &plan.steps);
        match steps {
            [first, _, ..] if self.can_split(steps) => Decision {
                target: Target::Route(first.route),
                intents: steps.to_vec(),
                ..judged(Stage::Judge, "the judge planned several steps")
            },
            _ => judged(Stage::Judge, "the judge chose it"),
        }
    }
}
