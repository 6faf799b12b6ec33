//! `shadow`: sends copies of requests to another backend. Nothing here can hold up or fail a client's answer.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::TryStreamExt;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use pointsman_base::{
    background::Background,
    breaker::{Breaker, Policy},
    error::ApiError,
};
use pointsman_config::{Config, Failover, Model, Shadow};
use pointsman_context::{RequestContext, accounts::Purpose, gate::Gate, telemetry::Metrics};
use pointsman_upstream::{Dispatcher, Terms, Upstream};
use pointsman_wire::{Completion, Request};

use crate::answer::Transcript;

/// Of all the copies that are in flight.
const MAX_BYTES: usize = 64 << 20;
const POLICY: Policy =
    Policy { failures: 8, first_pause: Duration::from_secs(1), longest_pause: Duration::from_secs(16) };

pub struct Shadows {
    /// Their own, so that a shadow takes no client's connection or retry, and marks no backend as down for clients.
    pub upstream: Arc<Upstream>,
    lanes: Mutex<HashMap<Arc<str>, Arc<Lane>>>,
    room: Arc<Semaphore>,
}

/// One route's copies to one backend.
struct Lane {
    backend: Arc<str>,
    in_flight: AtomicUsize,
    breaker: Mutex<Breaker>,
}

/// The right to send one copy.
pub struct Slot {
    route: Arc<str>,
    lane: Arc<Lane>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Shadows {
    pub fn new(background: Background) -> Self {
        Self {
            upstream: Arc::new(Upstream::new(background)),
            lanes: Mutex::default(),
            room: Arc::new(Semaphore::new(MAX_BYTES)),
        }
    }

    pub fn keep_only(&self, config: &Config) {
        self.upstream.keep_only(&config.backends);
        let is_current = |route: &str, lane: &Lane| {
            let shadow = config.route_named(route).and_then(|id| config.routes[id].shadow.as_ref());
            shadow.is_some_and(|shadow| shadow.model.backend().name == lane.backend)
        };
        self.lanes.lock().retain(|route, lane| is_current(route, lane));
    }

    /// `None`, which is counted, if the shadow is busy or keeps failing.
    pub fn slot(&self, route: &Arc<str>, shadow: &Shadow, bytes: usize, metrics: &Metrics) -> Option<Slot> {
        let backend = &shadow.model.backend().name;
        let new =
            || Lane { backend: backend.clone(), in_flight: 0.into(), breaker: Breaker::new(POLICY).into() }.into();
        let lane = self.lanes.lock().entry(route.clone()).or_insert_with(new).clone();
        let is_free = lane.in_flight.fetch_add(1, Ordering::Relaxed) < shadow.max_in_flight;
        let room = u32::try_from(bytes).ok().and_then(|bytes| self.room.clone().try_acquire_many_owned(bytes).ok());
        let has_room = is_free && room.is_some();
        let slot = Slot { route: route.clone(), lane, _room: room };
        if has_room && slot.lane.breaker.lock().admits() {
            return Some(slot);
        }
        metrics.shadowed.with_label_values(&[&**route, if has_room { "paused" } else { "busy" }]).inc();
        None
    }

    /// `context` is the copy's own. `keep` is given the answer, if it is a whole text.
    pub fn send(
        &self,
        slot: Slot,
        gate: Arc<Gate>,
        model: Model,
        request: Request,
        context: Arc<RequestContext>,
        keep: impl FnOnce(Completion) + Send + 'static,
    ) {
        let policy = Failover { max_attempts: 1, ..Failover::default() };
        let dispatcher = Dispatcher { upstream: self.upstream.clone(), policy, gate };
        self.upstream.background.spawn(async move {
            let outcome = ask(&dispatcher, &model, request, &context, keep).await;
            context.end_copy(outcome.is_err());
            context
                .trace
                .metrics
                .shadowed
                .with_label_values(&[&*slot.route, if outcome.is_ok() { "ok" } else { "error" }])
                .inc();
            let mut breaker = slot.lane.breaker.lock();
            match outcome {
                Err(error) if error.status.is_server_error() || error.status == StatusCode::TOO_MANY_REQUESTS => {
                    if breaker.failed() {
                        tracing::warn!(
                            route = &*slot.route,
                            "the shadow keeps failing, so few copies are sent: {error}"
                        );
                    }
                }
                _ => _ = breaker.succeeded(),
            }
        });
    }
}

async fn ask(
    dispatcher: &Dispatcher,
    model: &Model,
    original: Request,
    context: &Arc<RequestContext>,
    keep: impl FnOnce(Completion) + Send + 'static,
) -> Result<(), ApiError> {
    let mut request = original.without_effects()?;
    // It counts against the memory for clients' bodies.
    drop(original);
    model.apply_to(&mut request);
    let protocol = request.api().protocol();
    let request = Arc::new(request);
    let terms = Terms { relays: true, ..Terms::read_for(Purpose::Shadow) };
    let (_, reply) = dispatcher.chat(&model.backends, move |_| request.clone(), terms, context).await?;
    reply.through(Transcript::new(protocol, keep))?.into_pieces().try_for_each(|_| std::future::ready(Ok(()))).await
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.lane.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}
