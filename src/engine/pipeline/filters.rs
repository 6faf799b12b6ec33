//! The phases between a decision and its reply: request filters, the route's action, and reply filters.
//!
//! To add a filter, give it a variant of `RequestFilter` and a place in its `ORDER`. If it needs the reply, let it
//! leave a `ReplyStep`.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use pointsman_base::error::ApiError;
use pointsman_context::storage::Source;
use pointsman_context::{RequestContext, storage::Learned};
use pointsman_routing::Decision;
use pointsman_upstream::{Piece, Reply, ReplyFilter, Verdict};
use pointsman_wire::Request;

use super::{Engine, Origin, trial::RunningTrial};
use crate::{
    answer::{Lookup, Relaying, Transcript},
    experiments::recording::Draft,
    learning::lesson_in,
};

/// A request that has been decided. A filter may change it.
pub struct Decided {
    pub request: Request,
    pub decision: Decision,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
enum RequestFilter {
    /// Offers the judge's verdict as an example.
    Learning,
    Recording,
    /// A split or a shadow.
    Trial,
    Cache,
}

impl RequestFilter {
    /// A filter that answers hides the request from those after it, so the cache is last.
    const ORDER: [Self; 4] = [Self::Learning, Self::Recording, Self::Trial, Self::Cache];
}

/// What a request filter has to say.
enum Filtered {
    Pass,
    /// It passes, and its reply is to go through this step.
    PassWith(ReplyStep),
    /// The route's action is not carried out.
    Answer(Reply),
}

/// What a request filter does with the reply. The steps run in the opposite order to their filters.
enum ReplyStep {
    Recording(Arc<Draft>),
    Trial(Box<RunningTrial>),
    Cache(Box<Transcript>),
}

/// What the filters of one request share.
struct Filtering {
    /// From 0 to 1. One draw serves both, so that a shadowed request is recorded whenever the shares allow.
    draw: f64,
    draft: Option<Arc<Draft>>,
}

impl Engine {
    /// Runs the request filters, the route's action and the reply filters.
    pub fn act(self: Arc<Self>, mut decided: Decided) -> BoxFuture<'static, Result<Reply, ApiError>> {
        let acting = async move {
            let (steps, answered) = self.filter_request(&mut decided).await;
            let Decided { request, decision, origin: Origin { caller, snapshot, context } } = decided;
            let answerer = snapshot.answerer.clone();
            // A slow backend must not keep an old scorer in memory.
            drop(snapshot);
            let mut reply = match answered {
                Some(reply) => Ok(reply),
                None => answerer.answer(decision, request, caller, Relaying::WherePossible, &context).await,
            };
            for step in steps.into_iter().rev() {
                reply = self.filter_reply(step, reply, &context);
            }
            reply
        };
        acting.boxed()
    }

    /// Also returns the reply, if a filter has given one.
    async fn filter_request(&self, decided: &mut Decided) -> (Vec<ReplyStep>, Option<Reply>) {
        let mut shared = Filtering { draw: fastrand::f64(), draft: None };
        let mut steps = Vec::new();
        for filter in RequestFilter::ORDER {
            let filtered = match filter {
                RequestFilter::Learning => self.learn(decided),
                RequestFilter::Recording => self.record(decided, &mut shared),
                RequestFilter::Trial => begin_trial(decided, &shared),
                RequestFilter::Cache => look_up(decided).await,
            };
            match filtered {
                Filtered::Pass => {}
                Filtered::PassWith(step) => steps.push(step),
                Filtered::Answer(reply) => return (steps, Some(reply)),
            }
        }
        (steps, None)
    }

    fn filter_reply(
        &self,
        step: ReplyStep,
        reply: Result<Reply, ApiError>,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, ApiError> {
        match step {
            ReplyStep::Recording(draft) => reply?.through(UntilEnd { _draft: draft }),
            ReplyStep::Trial(trial) => trial.follow(reply, &self.gateway.services, context),
            ReplyStep::Cache(transcript) => reply?.through(*transcript),
        }
    }

    fn learn(&self, Decided { request, decision, origin }: &Decided) -> Filtered {
        let Origin { caller, snapshot, context } = origin;
        if let Some(lesson) = lesson_in(decision, request, caller, &snapshot.config, &context.clearance) {
            let source = Source {
                request_id: context.trace.id_text().into(),
                key: caller.key_name().map(String::from),
                team: caller.team_name().map(String::from),
                user: caller.user.as_deref().map(String::from),
            };
            self.learner.offer(Learned { origin: Some(source), ..lesson });
        }
        Filtered::Pass
    }

    fn record(&self, decided: &Decided, shared: &mut Filtering) -> Filtered {
        shared.draft = self.recorder.draft(decided, shared.draw);
        shared.draft.clone().map_or(Filtered::Pass, |draft| Filtered::PassWith(ReplyStep::Recording(draft)))
    }
}

fn begin_trial(decided: &Decided, shared: &Filtering) -> Filtered {
    match RunningTrial::begin(decided, shared.draw, shared.draft.as_ref()) {
        Some(trial) => Filtered::PassWith(ReplyStep::Trial(trial.into())),
        None => Filtered::Pass,
    }
}

async fn look_up(Decided { request, decision, origin }: &Decided) -> Filtered {
    let Origin { caller, snapshot, context } = origin;
    let Some(route) = decision.route() else { return Filtered::Pass };
    let Some(caching) = snapshot.config.routes[route].cache else { return Filtered::Pass };
    match Box::pin(snapshot.answerer.look_up(route, caching, decision, request, caller, context)).await {
        Lookup::Hit(reply) => Filtered::Answer(Reply::Complete(reply)),
        Lookup::Miss(Some(transcript)) => Filtered::PassWith(ReplyStep::Cache(transcript)),
        Lookup::Miss(None) => Filtered::Pass,
    }
}

/// A draft is queued when its last holder lets go, and its tokens are known only once the reply has ended.
struct UntilEnd {
    _draft: Arc<Draft>,
}

impl ReplyFilter for UntilEnd {
    fn piece(&mut self, piece: Piece, held: &mut Vec<Piece>) -> Verdict {
        held.push(piece);
        Verdict::Release
    }
}
