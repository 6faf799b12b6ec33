//! Tries a backend's replicas, and then its fallbacks, until one answers.

use std::sync::Arc;

use bytes::Bytes;

use super::{Availability, Reply, Terms, Upstream, attempt::Endpoint, call::Miss};
use crate::{
    config::{Backend, Failover, Model},
    error::{ApiError, Retry},
    telemetry::{Purpose, Trace},
    wire::{Completion, Message, OVERFLOW, Request, embeddings},
};

/// The connections, with one config's rules for using them.
#[derive(Clone)]
pub struct Dispatcher {
    pub upstream: Arc<Upstream>,
    pub policy: Failover,
}

/// What one replica is asked.
#[derive(Clone)]
pub enum Work {
    Chat(Arc<Request>),
    Embeddings(Arc<embeddings::Request>),
}

impl Dispatcher {
    /// For a reply that the gateway reads whole.
    pub async fn ask(
        &self,
        model: &Model,
        mut request: Request,
        purpose: Purpose,
        trace: &Arc<Trace>,
    ) -> Result<Completion, ApiError> {
        model.apply_to(&mut request);
        request.set_streaming(false);
        let request = Arc::new(request);
        self.chat(&model.backends, |_| request.clone(), Terms::read_for(purpose), trace)
            .await?
            .1
            .into_completion()
            .await
    }

    /// `request_for` gives each backend's request. Returns the backend that answered.
    pub async fn chat(
        &self,
        backends: &[Arc<Backend>],
        request_for: impl Fn(&Backend) -> Arc<Request>,
        terms: Terms,
        trace: &Arc<Trace>,
    ) -> Result<(Arc<Backend>, Reply), ApiError> {
        self.try_in_turn(backends, |backend| Work::Chat(request_for(backend)), terms, trace).await
    }

    /// `backends` must all have one model, because another's vectors would not be comparable.
    pub async fn embeddings(
        &self,
        backends: &[Arc<Backend>],
        request: embeddings::Request,
        purpose: Purpose,
        trace: &Arc<Trace>,
    ) -> Result<Bytes, ApiError> {
        let work = Work::Embeddings(Arc::new(request));
        match self.try_in_turn(backends, |_| work.clone(), Terms::read_for(purpose), trace).await? {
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
        trace: &Arc<Trace>,
    ) -> Result<Reply, ApiError> {
        let endpoint = Endpoint { backend: backend.clone(), position, health: Arc::default() };
        let reply = work.put_to(&self.upstream, &endpoint, Terms::read_for(Purpose::Evaluation), trace).await;
        reply.map_err(|(Miss::Unfit(error) | Miss::Failed(error))| error)
    }

    async fn try_in_turn(
        &self,
        backends: &[Arc<Backend>],
        work_for: impl Fn(&Backend) -> Work,
        terms: Terms,
        trace: &Arc<Trace>,
    ) -> Result<(Arc<Backend>, Reply), ApiError> {
        let (mut endpoints, mut attempts) = (self.ordered(backends), 0);
        endpoints.retain(|(_, endpoint)| trace.may_reach(&endpoint.backend));
        if let Some(backend) = backends.first().filter(|_| endpoints.is_empty()) {
            let message =
                format!("The request holds private data, which may not go to the backend `{}`.", backend.name);
            return Err(ApiError::bad_gateway("private_data", message));
        }
        let (mut failure, mut unfit) = (None::<(&Endpoint, ApiError)>, None);
        for (position, (availability, endpoint)) in endpoints.iter().enumerate() {
            let work = work_for(&endpoint.backend);
            if let Err(error) = work.fits(&endpoint.backend) {
                unfit = unfit.or(Some(error));
                continue;
            }
            if attempts == 0 && endpoints.len() > 1 {
                self.upstream.retries.earn(&self.policy);
                self.probe_doubtful(&endpoints, &work, trace);
            } else if attempts > 0 && (*availability == Availability::Limited || !self.may_retry(attempts)) {
                break;
            }
            let terms = Terms { awaits_output: terms.awaits_output || position + 1 < endpoints.len(), ..terms };
            match work.put_to(&self.upstream, endpoint, terms, trace).await {
                Ok(reply) => return Ok((endpoint.backend.clone(), reply)),
                Err(Miss::Unfit(error)) => unfit = unfit.or(Some(error)),
                Err(Miss::Failed(error)) if self.moves_on(&error) => {
                    attempts += 1;
                    // The failure of a replica that was known to be down says less than the one before it.
                    failure = failure.filter(|_| *availability == Availability::Down).or(Some((endpoint, error)));
                }
                Err(Miss::Failed(error)) => return Err(error),
            }
        }
        if let Some((endpoint, _)) = failure.as_ref().filter(|_| terms.names_backend()) {
            trace.answering_with(&endpoint.backend.name, Vec::new());
        }
        Err(failure.map(|(_, error)| error).or(unfit).unwrap_or_else(no_backend))
    }

    fn moves_on(&self, error: &ApiError) -> bool {
        error.retry == Retry::Elsewhere || (error.retry == Retry::MayBeBilled && self.policy.after_timeout)
    }

    fn may_retry(&self, attempts: usize) -> bool {
        attempts < self.policy.max_attempts && self.upstream.retries.spend(&self.policy)
    }

    /// Healthy ones first, backend by backend. Within a backend, by a draw that favours weight and few open calls.
    fn ordered(&self, backends: &[Arc<Backend>]) -> Vec<(Availability, Endpoint)> {
        let mut all = Vec::new();
        for (rank, backend) in backends.iter().enumerate() {
            for (position, replica) in backend.replicas.iter().enumerate() {
                let health = self.upstream.health.of(replica);
                let draw = if backend.replicas.len() == 1 {
                    0.0
                } else {
                    -fastrand::f32().max(1e-9).ln() * (1 + health.load()) as f32 / replica.weight as f32
                };
                all.push((health.availability(), rank, draw, Endpoint { backend: backend.clone(), position, health }));
            }
        }
        all.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)));
        all.into_iter().map(|(availability, _, _, endpoint)| (availability, endpoint)).collect()
    }

    /// Asks for one token in the background, so that no client's request is the experiment.
    fn probe_doubtful(&self, endpoints: &[(Availability, Endpoint)], like: &Work, trace: &Trace) {
        let is_due = |endpoint: &Endpoint| endpoint.health.claim_probe(|| self.upstream.retries.spend(&self.policy));
        let doubtful = endpoints.iter().filter(|(state, endpoint)| *state != Availability::Limited && is_due(endpoint));
        for (_, endpoint) in doubtful {
            let (upstream, endpoint, work) = (self.upstream.clone(), endpoint.clone(), like.probe());
            let trace = Trace::internal(trace.metrics.clone());
            tokio::spawn(async move {
                work.put_to(&upstream, &endpoint, Terms::read_for(Purpose::Probe), &trace).await.is_ok()
            });
        }
    }
}

impl Work {
    async fn put_to(
        &self,
        upstream: &Upstream,
        to: &Endpoint,
        terms: Terms,
        trace: &Arc<Trace>,
    ) -> Result<Reply, Miss> {
        match self {
            Self::Chat(request) => upstream.chat(to, request, terms, trace).await,
            Self::Embeddings(request) => {
                if terms.names_backend() {
                    trace.answering_with(&to.backend.name, Vec::new());
                }
                Box::pin(upstream.embeddings(to, request, terms, trace)).await.map(Reply::Relayed).map_err(Miss::Failed)
            }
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
        let (Self::Chat(request), name) = (self, &backend.name) else { return Ok(()) };
        if backend.vision == Some(false) && request.has_images() {
            let message = format!("The conversation holds an image, and the backend `{name}` cannot read images.");
            return Err(ApiError::invalid("messages", message));
        }
        match backend.context_window.map(|window| (window, request.estimated_tokens())) {
            Some((window, tokens)) if tokens > window => {
                // Claude Code reads the two numbers, in this form, to know how much to compact.
                let message = format!(
                    "The prompt is too long: {tokens} tokens > {window} maximum, which is the context window of the \
                     backend `{name}`. The count is an estimate."
                );
                Err(ApiError { code: OVERFLOW, ..ApiError::invalid("messages", message) })
            }
            _ => Ok(()),
        }
    }
}

fn no_backend() -> ApiError {
    ApiError::bad_gateway("backend_unreachable", "There is no backend to call.")
}
