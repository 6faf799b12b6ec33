//! Tries a backend's replicas, and then its fallbacks, until one answers.

use std::sync::Arc;

use bytes::Bytes;

use super::{Reply, Upstream, attempt::Endpoint, health::Standing};
use crate::{
    config::{Backend, Failover, Model},
    error::{ApiError, Retry},
    openai::{ChatRequest, Message, Turn},
    telemetry::Trace,
};

/// The connections, with one config's rules for using them.
#[derive(Clone)]
pub struct Link {
    pub upstream: Arc<Upstream>,
    pub policy: Failover,
}

impl Link {
    /// For a reply that the gateway reads whole.
    pub async fn ask(&self, model: &Model, mut request: ChatRequest, trace: &Arc<Trace>) -> Result<Turn, ApiError> {
        model.apply_to(&mut request);
        request.set_streaming(false);
        let mut turn = Turn::default();
        if let (_, Reply::Whole(body)) =
            self.chat(&model.backends, |_| request.clone(), Wait::ForHeaders, trace).await?
        {
            turn.absorb(&body);
        }
        Ok(turn)
    }

    /// `request_for` builds each backend's request afresh. Returns the backend that answered.
    pub async fn chat(
        &self,
        backends: &[Arc<Backend>],
        request_for: impl Fn(&Arc<Backend>) -> ChatRequest,
        wait: Wait,
        trace: &Arc<Trace>,
    ) -> Result<(Arc<Backend>, Reply), ApiError> {
        let (endpoints, mut attempts) = (self.ordered(backends), 0);
        let (mut failure, mut unfit) = (None::<ApiError>, None);
        for (position, (standing, endpoint)) in endpoints.iter().enumerate() {
            let request = request_for(&endpoint.backend);
            if let Err(error) = fits(&endpoint.backend, &request) {
                unfit = unfit.or(Some(error));
                continue;
            }
            if attempts == 0 && endpoints.len() > 1 {
                self.upstream.budget.earn(&self.policy);
                self.probe_doubtful(&endpoints, &request, trace);
            } else if attempts > 0 && (*standing == Standing::Limited || !self.may_retry(attempts)) {
                break;
            }
            attempts += 1;
            let awaits_output = wait == Wait::ForOutput || position + 1 < endpoints.len();
            match self.upstream.chat(endpoint, request, awaits_output, trace).await {
                Ok(reply) => return Ok((endpoint.backend.clone(), reply)),
                Err(error) if self.moves_on(&error) => {
                    // The failure of a replica that was known to be down says less than the one before it.
                    failure = failure.filter(|_| *standing == Standing::Down).or(Some(error));
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure.or(unfit).unwrap_or_else(no_backend))
    }

    pub async fn embeddings(&self, backend: &Arc<Backend>, body: Bytes, trace: &Arc<Trace>) -> Result<Bytes, ApiError> {
        let mut result = Err(no_backend());
        for (_, endpoint) in self.ordered(std::slice::from_ref(backend)).iter().take(self.policy.max_attempts) {
            result = self.upstream.embeddings(endpoint, body.clone(), trace).await;
            if !result.as_ref().is_err_and(|error| self.moves_on(error)) {
                break;
            }
        }
        result
    }

    fn moves_on(&self, error: &ApiError) -> bool {
        error.retry == Retry::Elsewhere || (error.retry == Retry::MayBeBilled && self.policy.after_timeout)
    }

    fn may_retry(&self, attempts: usize) -> bool {
        attempts < self.policy.max_attempts && self.upstream.budget.spend(&self.policy)
    }

    /// Healthy ones first, backend by backend. Within a backend, by a draw that favours weight and few open calls.
    fn ordered(&self, backends: &[Arc<Backend>]) -> Vec<(Standing, Endpoint)> {
        let mut all = Vec::new();
        for (rank, backend) in backends.iter().enumerate() {
            for (position, replica) in backend.replicas.iter().enumerate() {
                let health = self.upstream.health.of(replica);
                let draw = if backend.replicas.len() == 1 {
                    0.0
                } else {
                    -fastrand::f32().max(1e-9).ln() * (1 + health.load()) as f32 / replica.weight as f32
                };
                all.push((
                    health.standing(),
                    rank,
                    draw,
                    Endpoint { backend: backend.clone(), position, health, is_probe: false },
                ));
            }
        }
        all.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)));
        all.into_iter().map(|(standing, _, _, endpoint)| (standing, endpoint)).collect()
    }

    /// Asks for one token in the background, so that no client's request is the experiment.
    fn probe_doubtful(&self, endpoints: &[(Standing, Endpoint)], like: &ChatRequest, trace: &Trace) {
        let is_due = |endpoint: &Endpoint| endpoint.health.claim_probe(|| self.upstream.budget.spend(&self.policy));
        for (_, endpoint) in
            endpoints.iter().filter(|(standing, endpoint)| *standing != Standing::Limited && is_due(endpoint))
        {
            let mut request = like.with_only(vec![Message::user("ping")]);
            request.fields.set("max_tokens", &1);
            let (upstream, endpoint) = (self.upstream.clone(), Endpoint { is_probe: true, ..endpoint.clone() });
            let trace = Trace::internal(trace.metrics.clone());
            tokio::spawn(async move { upstream.chat(&endpoint, request, false, &trace).await.is_ok() });
        }
    }
}

/// When a stream counts as begun. With another backend left to try, it is always at the first output.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    ForHeaders,
    ForOutput,
}

fn fits(backend: &Backend, request: &ChatRequest) -> Result<(), ApiError> {
    let name = &backend.name;
    if backend.vision == Some(false) && request.messages().iter().any(Message::has_images) {
        return Err(ApiError::invalid(
            "messages",
            format!("The conversation holds an image, and the backend `{name}` cannot read images."),
        ));
    }
    match backend.context_window.map(|window| (window, request.estimated_tokens())) {
        Some((window, tokens)) if tokens > window => {
            let message = format!(
                "The prompt has about {tokens} tokens, and the context window of the backend `{name}` is {window}."
            );
            Err(ApiError { code: "context_length_exceeded", ..ApiError::invalid("messages", message) })
        }
        _ => Ok(()),
    }
}

fn no_backend() -> ApiError {
    ApiError::bad_gateway("backend_unreachable", "There is no backend to call.")
}
