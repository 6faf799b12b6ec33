//! Takes clients' scores for their answers, and has `choose` learn from them.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{sleep, timeout},
};

use pointsman_base::{
    background::{Chore, Round, next_batch},
    clock::unix_time_ms,
    error::{ApiError, Fault},
};
use pointsman_context::storage::{Feedback, RequestName};

use super::writer::LedgerWriter;
use crate::gateway::Gateway;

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
    pub(super) fn start(gateway: &Arc<Gateway>, writer: &Arc<LedgerWriter>) -> Self {
        let (offers, waiting) = mpsc::channel(MAX_WAITING);
        let written = Arc::new(Notify::new());
        let background = &gateway.services.background;
        background.repeat(Learning { gateway: gateway.clone(), written: written.clone() });
        background.repeat(Storing {
            gateway: gateway.clone(),
            ledger: writer.clone(),
            waiting,
            offers: Vec::new(),
            written,
        });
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
struct Storing {
    gateway: Arc<Gateway>,
    ledger: Arc<LedgerWriter>,
    waiting: mpsc::Receiver<Offer>,
    offers: Vec<Offer>,
    written: Arc<Notify>,
}

impl Chore for Storing {
    async fn work(&mut self) -> Result<(), Fault> {
        if self.offers.is_empty() {
            return Ok(());
        }
        let stored = store(&self.gateway, &self.ledger, &self.offers).await;
        for (position, offer) in self.offers.drain(..).enumerate() {
            let _ = offer.reply.send(stored.as_ref().map(|all| all[position].clone()).map_err(Fault::clone));
        }
        self.written.notify_one();
        stored.map(drop)
    }

    async fn rest(&mut self, _: Round) {
        self.offers = next_batch(&mut self.waiting).await;
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("feedback was not saved: {fault}");
    }
}

async fn store(
    gateway: &Gateway,
    writer: &Arc<LedgerWriter>,
    offers: &[Offer],
) -> Result<Vec<Option<Feedback>>, Fault> {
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

/// Refits `choose` to this gateway's feedback and to the others'.
struct Learning {
    gateway: Arc<Gateway>,
    written: Arc<Notify>,
}

impl Chore for Learning {
    async fn work(&mut self) -> Result<(), Fault> {
        let answerer = self.gateway.snapshot().answerer.clone();
        match &answerer.choosers {
            Some(choosers) => choosers.learn(&self.gateway.services.store).await,
            None => Ok(()),
        }
    }

    async fn rest(&mut self, last: Round) {
        // However much feedback comes, refits take at most a tenth of a core.
        sleep((last.took * 9).min(Duration::from_secs(60))).await;
        let poll = if self.gateway.services.store.upkeep.is_remote() { REMOTE_POLL } else { POLL };
        let _ = timeout(poll, self.written.notified()).await;
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("`choose` cannot follow feedback now: {fault}");
    }
}
