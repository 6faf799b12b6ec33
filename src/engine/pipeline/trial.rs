//! The filter for a request that is split or shadowed. It sends the shadow's copy, and keeps each side's answer.

use std::sync::Arc;

use pointsman_base::error::ApiError;
use pointsman_config::{Config, RouteId};
use pointsman_context::{RequestContext, accounts::Trial, gate::Gate};
use pointsman_upstream::Reply;
use pointsman_wire::{Completion, Protocol, Request};

use super::{Decided, Origin};
use crate::{answer::Transcript, experiments::recording::Draft, gateway::Services};

pub struct RunningTrial {
    config: Arc<Config>,
    gate: Arc<Gate>,
    route: RouteId,
    trial: Trial,
    protocol: Protocol,
    /// Set if the shadow is to get it.
    request: Option<Request>,
    draft: Option<Arc<Draft>>,
}

impl RunningTrial {
    /// `None` if the request is neither split nor drawn for a shadow.
    pub fn begin(decided: &Decided, draw: f64, draft: Option<&Arc<Draft>>) -> Option<Self> {
        let Decided { request, decision, origin: Origin { caller, snapshot, context } } = decided;
        if caller.is_admin || !decision.intents.is_empty() || decision.question.is_some() {
            return None;
        }
        let config = &snapshot.config;
        let id = decision.route()?;
        let route = &config.routes[id];
        let planned = &decision.backend(config)?.name;
        let is_copied = route.shadow.as_ref().is_some_and(|it| draw < it.share && it.model.backend().name != *planned);
        if route.split.is_none() && !is_copied {
            return None;
        }
        let trial = Trial { planned: planned.clone(), split: route.split.is_some(), ..Trial::default() };
        if trial.split {
            context.trace.attribute(|attribution| attribution.trial = Some(trial.clone().into()));
        }
        Some(Self {
            config: config.clone(),
            gate: snapshot.gate().clone(),
            route: id,
            trial,
            protocol: request.api().protocol(),
            request: is_copied.then(|| request.clone()),
            draft: draft.cloned(),
        })
    }

    /// Called once the client's reply has begun or failed, so that the copy cannot get in its way.
    pub fn follow(
        mut self,
        reply: Result<Reply, ApiError>,
        services: &Services,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, ApiError> {
        if context.trace.cache_outcome() == Some("hit") {
            return reply;
        }
        let is_copied = self.send_copy(services, context).is_some();
        let Some(draft) = self.draft.filter(|_| is_copied || self.trial.split) else { return reply };
        let planned = self.trial.planned;
        let context = context.clone();
        reply?.through(Transcript::new(self.protocol, move |answer| {
            if context.trace.rescuer().is_none() && context.trace.backend().is_some_and(|backend| backend == planned) {
                draft.answered(&planned, answer.text());
            }
        }))
    }

    fn send_copy(&mut self, services: &Services, context: &RequestContext) -> Option<()> {
        let route = &self.config.routes[self.route];
        let shadow = route.shadow.as_ref().filter(|shadow| context.clearance.may_reach(shadow.model.backend()))?;
        let request = self.request.take()?;
        let slot = services.shadows.slot(&route.name, shadow, request.body_size(), &services.metrics)?;
        let backend = shadow.model.backend().name.clone();
        let trial = Trial { shadow: Some(backend.clone()), ..self.trial.clone() };
        context.trace.attribute(|attribution| attribution.trial = Some(trial.clone().into()));
        let draft = self.draft.clone();
        let keep = move |answer: Completion| {
            if let Some(draft) = draft {
                draft.answered(&backend, answer.text());
            }
        };
        let copy = context.for_copy(&route.name, trial);
        services.shadows.send(slot, self.gate.clone(), shadow.model.clone(), request, copy, keep);
        Some(())
    }
}
