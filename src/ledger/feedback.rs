//! Takes clients' scores for their answers, and has `choose` learn from them.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{Instant, sleep, timeout},
};

use super::Writer;
use crate::{
    error::{ApiError, Fault},
    gateway::Gateway,
    store::{Feedback, RequestName},
    wire::unix_time_ms,
};

const MAX_WAITING: usize = 1024;
/// How long another gateway may take to write a request's row.
const WRITE_LAG: Duration = Duration::from_millis(1500);
const STORE_TIME: Duration = Duration::from_secs(30);
/// How often the store is asked for other gateways' feedback. Each look at a remote one is a paid request.
const POLL: Duration = Duration::from_secs(2);
const REMOTE_POLL: Duration = Duration::from_secs(30);

struct Offer {
    request: RequestName,
    score: f32,
    /// Gets `None` if the ledger has no such request.
    reply: oneshot::Sender<Result<Option<Feedback>, Fault>>,
}

pub struct FeedbackQueue(mpsc::Sender<Offer>);

impl FeedbackQueue {
    pub(super) fn start(gateway: &Arc<Gateway>, writer: &Arc<Writer>) -> Self {
        let (offers, waiting) = mpsc::channel(MAX_WAITING);
        let written = Arc::new(Notify::new());
        tokio::spawn(keep_storing(gateway.clone(), writer.clone(), waiting, written.clone()));
        tokio::spawn(keep_learning(gateway.clone(), written));
        Self(offers)
    }

    /// Returns once it is in the store.
    pub async fn give(&self, request: RequestName, score: f32) -> Result<Feedback, ApiError> {
        if let Some(stored) = self.offer(request.clone(), score).await? {
            return Ok(stored);
        }
        sleep(WRITE_LAG).await;
        self.offer(request, score).await?.ok_or_else(|| {
            let message = "This key has no finished request with that id. It is in the reply's `x-request-id` header.";
            ApiError { param: Some("request_id"), ..ApiError::new(StatusCode::NOT_FOUND, "not_found", message) }
        })
    }

    async fn offer(&self, request: RequestName, score: f32) -> Result<Option<Feedback>, ApiError> {
        let (reply, outcome) = oneshot::channel();
        self.0
            .try_send(Offer { request, score, reply })
            .map_err(|_| ApiError::overloaded("scores waiting to be saved"))?;
        match timeout(STORE_TIME, outcome).await {
            Ok(Ok(Ok(stored))) => Ok(stored),
            _ => Err(ApiError::unavailable("store_unavailable", "Feedback cannot be saved now.")),
        }
    }
}

/// All the scores that are waiting share one search of the ledger, and one write.
async fn keep_storing(
    gateway: Arc<Gateway>,
    writer: Arc<Writer>,
    mut waiting: mpsc::Receiver<Offer>,
    written: Arc<Notify>,
) {
    let mut offers = Vec::new();
    while waiting.recv_many(&mut offers, MAX_WAITING).await > 0 {
        let stored = store(&gateway, &writer, &offers)
            .await
            .inspect_err(|fault| tracing::warn!("feedback was not saved: {fault}"));
        for (position, offer) in offers.drain(..).enumerate() {
            let _ = offer.reply.send(stored.as_ref().map(|all| all[position].clone()).map_err(Fault::clone));
        }
        written.notify_one();
    }
}

async fn store(gateway: &Gateway, writer: &Arc<Writer>, offers: &[Offer]) -> Result<Vec<Option<Feedback>>, Fault> {
    let store = &gateway.services.store;
    writer.catch_up().await?;
    let found = store.ledger.requests(&offers.iter().map(|it| it.request.clone()).collect()).await?;
    let time_ms = unix_time_ms();
    let scored = |offer: &Offer| Some(Feedback { time_ms, score: offer.score, ..found.get(&offer.request)?.clone() });
    let rows: Vec<Option<Feedback>> = offers.iter().map(scored).collect();
    if !found.is_empty() {
        store.feedback.add(&rows.iter().flatten().collect::<Vec<_>>()).await?;
    }
    Ok(rows)
}

async fn keep_learning(gateway: Arc<Gateway>, written: Arc<Notify>) {
    let store = &gateway.services.store;
    let mut is_failing = false;
    loop {
        let _ = timeout(if store.is_remote() { REMOTE_POLL } else { POLL }, written.notified()).await;
        let answerer = gateway.snapshot().answerer.clone();
        let started = Instant::now();
        let Some(choosers) = &answerer.choosers else { continue };
        let learned = choosers.learn(store).await;
        if let (Err(fault), false) = (&learned, is_failing) {
            tracing::warn!("`choose` cannot follow feedback now: {fault}");
        }
        is_failing = learned.is_err();
        drop(answerer);
        // However much feedback comes, refits take at most a tenth of a core.
        sleep((started.elapsed() * 9).min(Duration::from_secs(60))).await;
    }
}
