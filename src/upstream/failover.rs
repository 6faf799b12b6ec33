//! Tries a backend's keys and replicas, and then its fallbacks, until one answers. The last may be tried again.

use std::{sync::Arc, time::Duration};

use pointsman_base::error::{ApiError, Retry};
use pointsman_config::Backend;
use pointsman_context::{RequestContext, accounts::Purpose};

use super::{
    Availability, Dispatcher, Terms, Work,
    attempt::ReplicaTarget,
    balance,
    call::Miss,
    credentials,
    dispatcher::{Done, no_backend},
    retry_after,
};

/// The pause before a retry is between this and twice this, and doubles for each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A backend that asks for a longer pause is left to the client.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One request's way through its backends.
struct Round<'a> {
    dispatcher: &'a Dispatcher,
    /// The backend that the request is meant for.
    first: &'a Backend,
    terms: Terms,
    context: &'a Arc<RequestContext>,
    /// The replicas that have failed, but not for their keys.
    failed: Vec<&'a ReplicaTarget>,
    /// The failure that says most.
    failure: Option<(&'a ReplicaTarget, ApiError)>,
    unfit: Option<ApiError>,
}

impl Dispatcher {
    pub(super) async fn try_in_turn(
        &self,
        backends: &[Arc<Backend>],
        work_for: impl Fn(&Backend) -> Work,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<(Arc<Backend>, Done), ApiError> {
        let first = backends.first().ok_or_else(no_backend)?;
        let seal = self.pass_gate(backends, &work_for, terms.purpose, context).await?;
        let mut targets = self.ordered(backends, &work_for, terms.purpose);
        targets.retain(|(_, target)| seal.as_ref().is_none_or(|seal| seal.admits(&target.backend)));
        for (availability, target) in targets.iter().filter(|(it, _)| *it != Availability::Up) {
            let request_id = context.trace.id_text();
            let backend = &*target.backend.name;
            let replica = target.position;
            tracing::debug!(request_id, backend, replica, ?availability, "moved to the end of the list");
        }
        let mut round =
            Round { dispatcher: self, first, terms, context, failed: Vec::new(), failure: None, unfit: None };
        let (target, reply) = round.run(&targets, work_for).await?;
        if terms.names_backend() && target.backend.name != first.name {
            context.trace.stood_in();
        }
        Ok((target.backend.clone(), reply))
    }

    fn moves_on(&self, error: &ApiError) -> bool {
        match error.retry {
            Retry::No => false,
            Retry::MayBeBilled => self.policy.after_timeout,
            Retry::Elsewhere | Retry::WithOtherKey | Retry::Soon => true,
        }
    }

    /// Healthy ones first, backend by backend.
    fn ordered(
        &self,
        backends: &[Arc<Backend>],
        work_for: impl Fn(&Backend) -> Work,
        purpose: Purpose,
    ) -> Vec<(Availability, ReplicaTarget)> {
        let mut all = Vec::new();
        for backend in backends {
            let targets = backend.replicas.iter().enumerate().map(|(position, replica)| ReplicaTarget {
                backend: backend.clone(),
                position,
                health: self.upstream.health.of(replica),
            });
            let with_health =
                |target: ReplicaTarget| (standing(&target, || work_for(backend).can_probe(backend, purpose)), target);
            if backend.replicas.len() == 1 {
                all.extend(targets.map(with_health));
                continue;
            }
            let conversation = match backend.has_affinity.then(|| work_for(backend)) {
                Some(Work::Chat(request)) => self.upstream.openings.conversation_of(&request),
                _ => None,
            };
            let targets: Vec<ReplicaTarget> = targets.collect();
            let mut ranked: Vec<_> = balance::ranks(&targets, conversation).into_iter().zip(targets).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            all.extend(ranked.into_iter().map(|(_, target)| with_health(target)));
        }
        all.sort_by_key(|(availability, _)| *availability);
        all
    }

    /// Asks for one token in the background, so that no client's request is the experiment.
    fn probe_doubtful(
        &self,
        targets: &[(Availability, ReplicaTarget)],
        like: &Work,
        purpose: Purpose,
        context: &RequestContext,
    ) {
        let is_due = |target: &ReplicaTarget| {
            like.can_probe(&target.backend, purpose)
                && target.health.claim_probe(|| self.upstream.retries.spend(&self.policy))
        };
        let doubtful = targets.iter().filter(|(state, target)| *state != Availability::Limited && is_due(target));
        for (_, target) in doubtful {
            let upstream = self.upstream.clone();
            let target = target.clone();
            let work = like.probe();
            let context = RequestContext::internal(context.trace.metrics.clone());
            self.upstream.background.spawn(async move {
                let _ = work.put_to(&upstream, &target, Terms::read_for(Purpose::Probe), &context).await;
            });
        }
    }
}

/// Where the gateway has no key or no cheap call with which to probe, a client's request is the trial.
fn standing(target: &ReplicaTarget, can_probe: impl FnOnce() -> bool) -> Availability {
    match target.health.availability() {
        Availability::Down if !can_probe() && target.health.claim_probe(|| true) => Availability::Up,
        availability => availability,
    }
}

impl<'a> Round<'a> {
    async fn run(
        &mut self,
        targets: &'a [(Availability, ReplicaTarget)],
        work_for: impl Fn(&Backend) -> Work,
    ) -> Result<(&'a ReplicaTarget, Done), ApiError> {
        let Self { dispatcher, context, .. } = *self;
        let upstream = &dispatcher.upstream;
        let mut is_first_call = true;
        credentials::check_clients(self.first, self.first, self.terms.purpose, context)?;
        for (position, (availability, target)) in targets.iter().enumerate() {
            let work = work_for(&target.backend);
            if !self.suits(target, &work) {
                continue;
            }
            if self.failure.is_some() && !self.may_go_on(target, *availability) {
                break;
            }
            if std::mem::take(&mut is_first_call) {
                upstream.retries.earn(&dispatcher.policy);
                if targets.len() > 1 {
                    dispatcher.probe_doubtful(targets, &work, self.terms.purpose, context);
                }
            }
            let has_another_try = position + 1 < targets.len() || self.retries_of(target) > 0;
            let terms = Terms { awaits_output: self.terms.awaits_output || has_another_try, ..self.terms };
            match work.put_to(upstream, target, terms, context).await {
                Ok(reply) => return Ok((target, reply)),
                Err(miss) => self.note(target, *availability, miss)?,
            }
        }
        let Some((target, error)) = self.failure.take() else {
            return Err(self.unfit.take().unwrap_or_else(no_backend));
        };
        if self.terms.names_backend() {
            context.trace.answering_with(&target.backend.name, Vec::new());
        }
        Ok((target, Box::pin(self.try_again(target, work_for(&target.backend), error)).await?))
    }

    fn log(&self, target: &ReplicaTarget, step: &str, why: &str) {
        tracing::debug!(request_id = self.context.trace.id_text(), backend = &*target.backend.name, "{step}: {why}");
    }

    fn suits(&mut self, target: &ReplicaTarget, work: &Work) -> bool {
        let is_same_server = |other: &&ReplicaTarget| {
            Arc::ptr_eq(&other.backend, &target.backend) && other.replica().address == target.replica().address
        };
        let fit = work.fits(&target.backend, self.context);
        match fit
            .and_then(|()| credentials::check_clients(&target.backend, self.first, self.terms.purpose, self.context))
        {
            // Another key would not help where the server itself has failed.
            Ok(()) => !self.failed.iter().any(is_same_server),
            Err(error) => {
                self.pass_over(target, error);
                false
            }
        }
    }

    fn pass_over(&mut self, target: &ReplicaTarget, error: ApiError) {
        self.log(target, "passed over", &error.message);
        self.unfit.get_or_insert(error);
    }

    fn may_go_on(&self, target: &ReplicaTarget, availability: Availability) -> bool {
        let why_not = match availability {
            Availability::Limited => "it has asked for a pause",
            _ if self.failed.len() < self.dispatcher.policy.max_attempts && self.spend() => return true,
            _ => "the limits of `routing.failover` are reached",
        };
        self.log(target, "not tried", why_not);
        false
    }

    fn spend(&self) -> bool {
        self.dispatcher.upstream.retries.spend(&self.dispatcher.policy)
    }

    /// Returns the error if it ends the round.
    fn note(&mut self, target: &'a ReplicaTarget, availability: Availability, miss: Miss) -> Result<(), ApiError> {
        match miss {
            Miss::Unfit(error) => self.pass_over(target, error),
            Miss::Failed(error) if self.dispatcher.moves_on(&error) => {
                self.log(target, "failed", "another may do better");
                if error.retry != Retry::WithOtherKey || target.replica().pooled.is_none() {
                    self.failed.push(target);
                }
                // The failure of a replica that was known to be down says less than the one before it.
                self.failure =
                    self.failure.take().filter(|_| availability == Availability::Down).or(Some((target, error)));
            }
            Miss::Failed(error) => {
                self.log(target, "failed", "another would not help, or the call may have been billed");
                return Err(error);
            }
        }
        Ok(())
    }

    /// The judge and the encoder have no time for a pause, and a shadow's failures are what it is there to show.
    fn retries_of(&self, target: &ReplicaTarget) -> u32 {
        match self.terms.purpose {
            Purpose::Judge | Purpose::Embedding | Purpose::Shadow => 0,
            _ => target.backend.retries,
        }
    }

    /// For the replica that failed last, when there is nowhere else to go.
    async fn try_again(&self, target: &ReplicaTarget, work: Work, mut error: ApiError) -> Result<Done, ApiError> {
        let is_at_limit = self.failed.len() >= self.dispatcher.policy.max_attempts;
        let retries = if is_at_limit { 0 } else { self.retries_of(target) };
        for made in 0..retries {
            let is_down = target.health.availability() == Availability::Down;
            let Some(pause) = pause_after(&error, made).filter(|_| !is_down && self.spend()) else { break };
            self.log(target, "trying again", "there is nowhere else to go");
            tokio::time::sleep(pause).await;
            let terms = Terms { awaits_output: true, ..self.terms };
            match work.put_to(&self.dispatcher.upstream, target, terms, self.context).await {
                Ok(reply) => return Ok(reply),
                Err(Miss::Unfit(next) | Miss::Failed(next)) => error = next,
            }
        }
        Err(error)
    }
}

/// `None` if another call would not help.
fn pause_after(error: &ApiError, retries_made: u32) -> Option<Duration> {
    let headers: http::HeaderMap = error.headers.iter().cloned().collect();
    let asked = retry_after(&headers).unwrap_or_default();
    let is_forbidden = headers.get("x-should-retry").is_some_and(|value| value == "false");
    let own = FIRST_PAUSE.mul_f32(1.0 + fastrand::f32()) * (1 << retries_made);
    (error.retry == Retry::Soon && !is_forbidden && asked <= LONGEST_PAUSE).then(|| own.min(LONGEST_PAUSE).max(asked))
}
