//! What looks on while a request is answered: its recording, its shadow, and the comparison of a split's sides.

use std::sync::Arc;

use pointsman_base::error::ApiError;
use pointsman_config::{Config, RouteId};
use pointsman_context::{
    gate::Gate,
    telemetry::{Trace, Trial},
};
use pointsman_engine::{answer::copied, experiments::recording::Draft, gateway::Snapshot};
use pointsman_routing::{Caller, Decision};
use pointsman_upstream::Reply;
use pointsman_wire::{Completion, Protocol, Request};

use super::{Server, body::Permits};

/// For a request that is split or shadowed.
pub struct Observers {
    config: Arc<Config>,
    gate: Arc<Gate>,
    route: RouteId,
    trial: Trial,
    protocol: Protocol,
    /// Set if the shadow is to get it.
    request: Option<Request>,
    draft: Option<Arc<Draft>>,
}

impl Server {
    pub(super) fn observe(
        &self,
        snapshot: &Snapshot,
        decided @ (request, caller, decision): (&Request, &Caller, &Decision),
        permits: &mut Permits,
        trace: &Arc<Trace>,
    ) -> Option<Box<Observers>> {
        if caller.is_admin {
            return None;
        }
        // One draw for both, so that a shadowed request is recorded whenever the shares allow.
        let config = &snapshot.config;
        let draw = fastrand::f64();
        permits.recording = self.recorder.get().and_then(|recorder| recorder.draft(snapshot, decided, draw, trace));

        let id = decision.route().filter(|_| decision.intents.is_empty() && decision.question.is_none())?;
        let route = &config.routes[id];
        let planned = &decision.backend(config)?.name;
        let is_copied = route.shadow.as_ref().is_some_and(|it| draw < it.share && it.model.backend().name != *planned);
        if route.split.is_none() && !is_copied {
            return None;
        }
        let trial = Trial { planned: planned.clone(), split: route.split.is_some(), ..Trial::default() };
        if trial.split {
            trace.bill(|bill| bill.trial = Some(trial.clone().into()));
        }
        let protocol = request.api().protocol();
        let draft = permits.recording.clone();
        let request = is_copied.then(|| request.clone());
        Some(Box::new(Observers {
            config: config.clone(),
            gate: snapshot.gate().clone(),
            route: id,
            trial,
            protocol,
            request,
            draft,
        }))
    }
}

impl Observers {
    /// Called once the client's reply has begun or failed, so that the copy cannot get in its way.
    pub fn follow(
        mut self,
        reply: Result<Reply, ApiError>,
        server: &Server,
        trace: &Arc<Trace>,
    ) -> Result<Reply, ApiError> {
        if trace.cache_outcome() == Some("hit") {
            return reply;
        }
        let is_copied = self.send_copy(server, trace).is_some();
        let Some(draft) = self.draft.filter(|_| is_copied || self.trial.split) else { return reply };
        let planned = self.trial.planned;
        let trace = trace.clone();
        Ok(copied(reply?, self.protocol, move |answer| {
            if trace.rescuer().is_none() && trace.backend().is_some_and(|backend| backend == planned) {
                draft.answered(&planned, answer.text());
            }
        }))
    }

    fn send_copy(&mut self, server: &Server, trace: &Trace) -> Option<()> {
        let route = &self.config.routes[self.route];
        let shadow = route.shadow.as_ref().filter(|shadow| trace.clearance.may_reach(shadow.model.backend()))?;
        let request = self.request.take()?;
        let shadows = &server.gateway.get()?.services.shadows;
        let slot = shadows.slot(&route.name, shadow, request.body_size(), &server.metrics)?;
        let backend = shadow.model.backend().name.clone();
        let draft = self.draft.clone();
        let trial = Trial { shadow: Some(backend.clone()), ..self.trial.clone() };
        trace.bill(|bill| bill.trial = Some(trial.clone().into()));
        let keep = move |answer: Completion| draft.iter().for_each(|draft| draft.answered(&backend, answer.text()));
        shadows.send(slot, self.gate.clone(), shadow.model.clone(), request, trace.for_copy(&route.name, trial), keep);
        Some(())
    }
}
