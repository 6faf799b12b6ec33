//! Tries a backend's replicas, and then its fallbacks, until one answers.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::BoxFuture;

use pointsman_base::error::{ApiError, Retry};
use pointsman_config::{Backend, Config, Failover, Model, Seal};
use pointsman_context::{
    RequestContext,
    accounts::Purpose,
    gate::{self, Gate, Outbound},
};
use pointsman_wire::{Completion, Message, Request, embeddings};

use super::{Availability, Reply, Terms, Upstream, attempt::ReplicaTarget, balance, call::Miss};

/// The connections, with one config's rules for using them.
#[derive(Clone)]
pub struct Dispatcher {
    pub upstream: Arc<Upstream>,
    pub policy: Failover,
    pub gate: Arc<Gate>,
}

/// What one replica is asked.
#[derive(Clone)]
pub enum Work {
    Chat(Arc<Request>),
    Embeddings(Arc<embeddings::Request>),
}

impl Dispatcher {
    pub fn new(upstream: Arc<Upstream>, config: &Config) -> Self {
        Self { upstream, policy: config.routing.failover, gate: Arc::new(Gate::new(config)) }
    }

    /// For a reply that the gateway reads whole.
    pub async fn ask(
        &self,
        model: &Model,
        mut request: Request,
        purpose: Purpose,
        context: &Arc<RequestContext>,
    ) -> Result<Completion, ApiError> {
        model.apply_to(&mut request);
        request.set_streaming(false);
        let request = Arc::new(request);
        self.chat(&model.backends, |_| request.clone(), Terms::read_for(purpose), context)
            .await?
            .1
            .into_completion()
            .await
    }

    /// For work that no client waits for: the reply's text, after any pauses that the backend asks for.
    pub async fn ask_patiently(
        &self,
        model: &Model,
        request: Request,
        purpose: Purpose,
        context: impl Fn() -> Arc<RequestContext>,
    ) -> Result<String, ApiError> {
        const MAX_PAUSES: u32 = 5;
        const LONGEST_PAUSE: Duration = Duration::from_secs(120);
        let mut pauses = 0;
        loop {
            let reply = self.ask(model, request.clone(), purpose, &context()).await;
            match reply {
                Err(error) if error.status == 429 && error.code != "insufficient_quota" && pauses < MAX_PAUSES => {
                    let asked = crate::retry_after(&error.headers.into_iter().collect());
                    tokio::time::sleep(asked.unwrap_or(Duration::from_secs(1 << pauses)).min(LONGEST_PAUSE)).await;
                    pauses += 1;
                }
                reply => return reply.map(|reply| reply.text()),
            }
        }
    }

    /// `request_for` gives each backend's request. Returns the backend that answered.
    pub async fn chat(
        &self,
        backends: &[Arc<Backend>],
        request_for: impl Fn(&Backend) -> Arc<Request>,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<(Arc<Backend>, Reply), ApiError> {
        self.try_in_turn(backends, |backend| Work::Chat(request_for(backend)), terms, context).await
    }

    /// `backends` must all have one model, because another's vectors would not be comparable.
    pub async fn embeddings(
        &self,
        backends: &[Arc<Backend>],
        request: embeddings::Request,
        purpose: Purpose,
        context: &Arc<RequestContext>,
    ) -> Result<Bytes, ApiError> {
        let work = Work::Embeddings(Arc::new(request));
        match self.try_in_turn(backends, |_| work.clone(), Terms::read_for(purpose), context).await? {
            (_, Reply::Relayed(body)) => Ok(body),
            _ => Err(no_backend()),
        }
    }

    /// One call to one replica, with no failover.
    pub async fn probe(
        &self,
        backend: &Arc<Backend>,
        position: usize,
        work: Work,
        context: &Arc<RequestContext>,
    ) -> Result<Reply, ApiError> {
        self.pass_gate(std::slice::from_ref(backend), |_| work.clone(), Purpose::Probe, context).await?;
        let target = ReplicaTarget { backend: backend.clone(), position, health: Arc::default() };
        let reply = work.put_to(&self.upstream, &target, Terms::read_for(Purpose::Evaluation), context).await;
        reply.map_err(|(Miss::Unfit(error) | Miss::Failed(error))| error)
    }

    async fn try_in_turn(
        &self,
        backends: &[Arc<Backend>],
        work_for: impl Fn(&Backend) -> Work,
        terms: Terms,
        context: &Arc<RequestContext>,
    ) -> Result<(Arc<Backend>, Reply), ApiError> {
        let seal = self.pass_gate(backends, &work_for, terms.purpose, context).await?;
        let mut targets = self.ordered(backends, &work_for);
        let mut attempts = 0;
        targets.retain(|(_, target)| seal.as_ref().is_none_or(|seal| seal.admits(&target.backend)));
        for (availability, target) in targets.iter().filter(|(it, _)| *it != Availability::Up) {
            let request_id = context.trace.id_text();
            let backend = &*target.backend.name;
            let replica = target.position;
            tracing::debug!(request_id, backend, replica, ?availability, "moved to the end of the list");
        }
        let mut failure = None::<(&ReplicaTarget, ApiError)>;
        let mut unfit = None;
        for (position, (availability, target)) in targets.iter().enumerate() {
            let work = work_for(&target.backend);
            let log = |step: &str, why: &str| {
                tracing::debug!(request_id = context.trace.id_text(), backend = &*target.backend.name, "{step}: {why}");
            };
            if let Err(error) = work.fits(&target.backend) {
                log("passed over", &error.message);
                unfit = unfit.or(Some(error));
                continue;
            }
            if attempts == 0 && targets.len() > 1 {
                self.upstream.retries.earn(&self.policy);
                self.probe_doubtful(&targets, &work, context);
            } else if attempts > 0 && (*availability == Availability::Limited || !self.may_retry(attempts)) {
                log(
                    "not tried",
                    match availability {
                        Availability::Limited => "it has asked for a pause",
                        _ => "the limits of `routing.failover` are reached",
                    },
                );
                break;
            }
            let terms = Terms { awaits_output: terms.awaits_output || position + 1 < targets.len(), ..terms };
            match work.put_to(&self.upstream, target, terms, context).await {
                Ok(reply) => {
                    if terms.names_backend() && target.backend.name != backends[0].name {
                        context.trace.stood_in();
                    }
                    return Ok((target.backend.clone(), reply));
                }
                Err(Miss::Unfit(error)) => {
                    log("passed over", &error.message);
                    unfit = unfit.or(Some(error));
                }
                Err(Miss::Failed(error)) if self.moves_on(&error) => {
                    log("failed", "another may do better");
                    attempts += 1;
                    // The failure of a replica that was known to be down says less than the one before it.
                    failure = failure.filter(|_| *availability == Availability::Down).or(Some((target, error)));
                }
                Err(Miss::Failed(error)) => {
                    log("failed", "another would not help, or the call may have been billed");
                    return Err(error);
                }
            }
        }
        if let Some((target, _)) = failure.as_ref().filter(|_| terms.names_backend()) {
            context.trace.answering_with(&target.backend.name, Vec::new());
        }
        Err(failure.map(|(_, error)| error).or(unfit).unwrap_or_else(no_backend))
    }

    /// Every call comes through here. Returns the guard that says which of the backends it may reach, if one does.
    async fn pass_gate(
        &self,
        backends: &[Arc<Backend>],
        work_for: impl Fn(&Backend) -> Work,
        purpose: Purpose,
        context: &RequestContext,
    ) -> Result<Option<Arc<Seal>>, ApiError> {
        let Some(first) = backends.first().filter(|_| self.gate.has_seals()) else { return Ok(None) };
        // The backends' requests differ only in their form.
        let work = work_for(first);
        let outbound = match &work {
            Work::Chat(request) => Outbound::Chat(request),
            Work::Embeddings(request) => Outbound::Embeddings(request),
        };
        let is_part_of_answer = !matches!(purpose, Purpose::Judge | Purpose::Embedding | Purpose::Probe);
        match Box::pin(self.gate.inspect(outbound, is_part_of_answer, &context.clearance)).await {
            Some(seal) if !backends.iter().any(|backend| seal.admits(backend)) => {
                Err(gate::refusal(&seal, &format!("the backend `{}`", first.name)))
            }
            seal => Ok(seal),
        }
    }

    fn moves_on(&self, error: &ApiError) -> bool {
        error.retry == Retry::Elsewhere || (error.retry == Retry::MayBeBilled && self.policy.after_timeout)
    }

    fn may_retry(&self, attempts: usize) -> bool {
        attempts < self.policy.max_attempts && self.upstream.retries.spend(&self.policy)
    }

    /// Healthy ones first, backend by backend.
    fn ordered(
        &self,
        backends: &[Arc<Backend>],
        work_for: impl Fn(&Backend) -> Work,
    ) -> Vec<(Availability, ReplicaTarget)> {
        let mut all = Vec::new();
        for backend in backends {
            let targets = backend.replicas.iter().enumerate().map(|(position, replica)| ReplicaTarget {
                backend: backend.clone(),
                position,
                health: self.upstream.health.of(replica),
            });
            let with_health = |target: ReplicaTarget| (target.health.availability(), target);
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
    fn probe_doubtful(&self, targets: &[(Availability, ReplicaTarget)], like: &Work, context: &RequestContext) {
        let is_due = |target: &ReplicaTarget| target.health.claim_probe(|| self.upstream.retries.spend(&self.policy));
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

impl Work {
    /// Boxed, so that the client is compiled in this crate alone, and not again in each caller.
    fn put_to<'a>(
        &'a self,
        upstream: &'a Upstream,
        to: &'a ReplicaTarget,
        terms: Terms,
        context: &'a Arc<RequestContext>,
    ) -> BoxFuture<'a, Result<Reply, Miss>> {
        match self {
            Self::Chat(request) => Box::pin(upstream.chat(to, request, terms, context)),
            Self::Embeddings(request) => Box::pin(async move {
                if terms.names_backend() {
                    context.trace.answering_with(&to.backend.name, Vec::new());
                }
                upstream.embeddings(to, request, terms, context).await.map(Reply::Relayed).map_err(Miss::Failed)
            }),
        }
    }

    fn probe(&self) -> Self {
        let Self::Chat(like) = self else {
            return Self::Embeddings(Arc::new(embeddings::Request::of(&["ping".into()])));
        };
        let mut request = like.with_only(vec![Message::user("ping")]);
        request.limit_output(1);
        Self::Chat(Arc::new(request))
    }

    fn fits(&self, backend: &Backend) -> Result<(), ApiError> {
        if let Self::Chat(request) = self { backend.fits(request) } else { Ok(()) }
    }
}

fn no_backend() -> ApiError {
    ApiError::bad_gateway("backend_unreachable", "There is no backend to call.")
}
