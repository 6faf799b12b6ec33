//! The ways to ask backends, and the gate through which they all lead.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Backend, Config, Failover, Model, Price, Seal};
use pointsman_context::{
    RequestContext,
    accounts::Purpose,
    gate::{self, Gate, Outbound},
};
use pointsman_wire::{
    Completion, Message, Request, embeddings,
    relay::{self, Meter},
};

use super::{Raw, Reply, Terms, Upstream, attempt::ReplicaTarget, call::Miss};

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
    Relayed(Arc<(relay::Request, Meter)>),
}

/// What one replica gives.
pub(super) enum Done {
    Reply(Reply),
    Raw(Box<Raw>),
}

impl Done {
    fn reply(self) -> Result<Reply, ApiError> {
        if let Self::Reply(reply) = self { Ok(reply) } else { Err(no_backend()) }
    }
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
        let (backend, done) =
            self.try_in_turn(backends, |backend| Work::Chat(request_for(backend)), terms, context).await?;
        Ok((backend, done.reply()?))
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
            (_, Done::Reply(Reply::Relayed(body))) => Ok(body),
            _ => Err(no_backend()),
        }
    }

    pub async fn relay(
        &self,
        backends: &[Arc<Backend>],
        request: relay::Request,
        meter: Meter,
        context: &Arc<RequestContext>,
    ) -> Result<Raw, ApiError> {
        let work = Work::Relayed(Arc::new((request, meter)));
        match self.try_in_turn(backends, |_| work.clone(), Terms::read_for(Purpose::Answer), context).await? {
            (_, Done::Raw(raw)) => Ok(*raw),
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
        reply.map_err(|(Miss::Unfit(error) | Miss::Failed(error))| error)?.reply()
    }

    /// Every call comes through here. Returns the guard that says which of the backends it may reach, if one does.
    pub(super) async fn pass_gate(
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
            Work::Relayed(work) => Outbound::Relayed(&work.0),
        };
        let is_part_of_answer = !matches!(purpose, Purpose::Judge | Purpose::Embedding | Purpose::Probe);
        match Box::pin(self.gate.inspect(outbound, is_part_of_answer, &context.clearance)).await {
            Some(seal) if !backends.iter().any(|backend| seal.admits(backend)) => {
                Err(gate::refusal(&seal, &format!("the backend `{}`", first.name)))
            }
            seal => Ok(seal),
        }
    }
}

impl Work {
    /// Boxed, so that the client is compiled in this crate alone, and not again in each caller.
    pub(super) fn put_to<'a>(
        &'a self,
        upstream: &'a Upstream,
        to: &'a ReplicaTarget,
        terms: Terms,
        context: &'a Arc<RequestContext>,
    ) -> BoxFuture<'a, Result<Done, Miss>> {
        if terms.names_backend() && !matches!(self, Self::Chat(_)) {
            context.trace.answering_with(&to.backend.name, Vec::new());
        }
        match self {
            Self::Chat(request) => upstream.chat(to, request, terms, context).map_ok(Done::Reply).boxed(),
            Self::Embeddings(request) => {
                let calling = upstream.embeddings(to, request, terms, context);
                calling.map_ok(|body| Done::Reply(Reply::Relayed(body))).map_err(Miss::Failed).boxed()
            }
            Self::Relayed(work) => {
                let calling = upstream.relay(to, &work.0, &work.1, terms, context);
                calling.map_ok(|raw| Done::Raw(raw.into())).map_err(Miss::Failed).boxed()
            }
        }
    }

    /// Whether the gateway can find out by a small call of its own that the backend does such work again.
    pub(super) fn can_probe(&self, backend: &Backend, purpose: Purpose) -> bool {
        let has_cheap_call = match self {
            Self::Chat(_) => true,
            Self::Embeddings(_) => {
                backend.model().is_some() && (purpose == Purpose::Embedding || !backend.may_serve_anything)
            }
            Self::Relayed(_) => false,
        };
        has_cheap_call && !backend.takes_client_credentials()
    }

    pub(super) fn probe(&self) -> Self {
        let Self::Chat(like) = self else {
            return Self::Embeddings(Arc::new(embeddings::Request::of(&["ping".into()])));
        };
        let mut request = like.with_only(vec![Message::user("ping")]);
        request.limit_output(1);
        Self::Chat(Arc::new(request))
    }

    pub(super) fn fits(&self, backend: &Backend, context: &RequestContext) -> Result<(), ApiError> {
        if context.trace.needs_prices() && !backend.is_self_hosted() && !self.is_priced_at(backend) {
            let message = format!(
                "A budget applies, and the backend `{}` has no price for this model. Add it to the `price_list`, or \
                 give the backend a `price`.",
                backend.name
            );
            return Err(ApiError {
                param: Some("model"),
                ..ApiError::new(StatusCode::FORBIDDEN, "model_unpriced", message)
            });
        }
        if let Self::Chat(request) = self { backend.fits(request) } else { Ok(()) }
    }

    fn is_priced_at(&self, backend: &Backend) -> bool {
        let has_tokens = |price: &Price| price.rates.input.is_some();
        match self {
            Self::Chat(request) => backend.price_for(&request.model_at(backend.model())).is_some_and(has_tokens),
            Self::Embeddings(request) => backend.price_for(&request.model()).is_some_and(has_tokens),
            Self::Relayed(work) => backend.price_for(&work.0.model).is_some_and(|price| price.covers(work.0.kind)),
        }
    }
}

pub(super) fn no_backend() -> ApiError {
    ApiError::bad_gateway("backend_unreachable", "There is no backend to call.")
}
