//! Takes clients' scores for their answers, and has `choose` learn from them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use http::StatusCode;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use pointsman_base::{
    background::{Chore, Round},
    clock::unix_time_ms,
    error::{ApiError, Fault},
    write_together::SharedWrites,
};
use pointsman_context::{
    accounts::LedgerRow,
    storage::{Feedback, RequestName},
};

use crate::gateway::Gateway;

const MAX_WAITING: usize = 1024;
/// What a write to the ledger may take, once it is due.
const WRITE_TIME: Duration = Duration::from_millis(500);
const STORE_TIME: Duration = Duration::from_secs(30);
/// How often the store is asked for other gateways' feedback. Each look at a remote one is a paid request.
const POLL: Duration = Duration::from_secs(2);
const REMOTE_POLL: Duration = Duration::from_secs(30);

type Score = (RequestName, f32);

pub struct FeedbackQueue {
    /// The outcome is `None` if the ledger has no such request.
    writes: SharedWrites<Score, Result<Option<Feedback>, Fault>>,
    /// How long another gateway may take to write a request's row.
    write_lag: Duration,
}

impl FeedbackQueue {
    pub(super) fn start(gateway: &Arc<Gateway>) -> Self {
        let written = Arc::new(Notify::new());
        let services = &gateway.services;
        services.background.repeat(Learning { gateway: gateway.clone(), written: written.clone() });
        let gateway = gateway.clone();
        let write = move |scores: Vec<Score>| {
            let gateway = gateway.clone();
            let written = written.clone();
            async move {
                let stored = store(&gateway, &scores).await;
                written.notify_one();
                match stored {
                    Ok(rows) => rows.into_iter().map(Ok).collect(),
                    Err(fault) => {
                        tracing::warn!("feedback was not saved: {fault}");
                        vec![Err(fault); scores.len()]
                    }
                }
            }
        };
        let write_lag = services.store.upkeep.write_period() + WRITE_TIME;
        Self { writes: SharedWrites::start(&services.background, MAX_WAITING, write), write_lag }
    }

    /// Returns once it is in the store.
    pub async fn give(&self, request: RequestName, score: f32) -> Result<Feedback, ApiError> {
        if let Some(stored) = self.offer((request.clone(), score)).await? {
            return Ok(stored);
        }
        sleep(self.write_lag).await;
        self.offer((request, score)).await?.ok_or_else(|| {
            let message = "This key has no finished request with that id. It is in the reply's `x-request-id` header.";
            ApiError { param: Some("request_id"), ..ApiError::new(StatusCode::NOT_FOUND, "not_found", message) }
        })
    }

    async fn offer(&self, score: Score) -> Result<Option<Feedback>, ApiError> {
        match timeout(STORE_TIME, self.writes.write(score)).await {
            Ok(Some(Ok(stored))) => Ok(stored),
            Ok(None) => Err(ApiError::overloaded("scores waiting to be saved")),
            _ => Err(ApiError::unavailable("store_unavailable", "Feedback cannot be saved now.")),
        }
    }
}

/// All the scores share one search of the ledger, and one write.
async fn store(gateway: &Gateway, scores: &[Score]) -> Result<Vec<Option<Feedback>>, Fault> {
    let store = &gateway.services.store;
    let mut wanted: HashSet<RequestName> = scores.iter().map(|(request, _)| request.clone()).collect();
    let mut found = unwritten_among(gateway, &wanted);
    wanted.retain(|request| !found.contains_key(request));
    if !wanted.is_empty() {
        found.extend(store.ledger.requests(&wanted).await?);
    }
    let time_ms = unix_time_ms();
    let scored = |(request, score): &Score| Some(Feedback { time_ms, score: *score, ..found.get(request)?.clone() });
    let rows: Vec<Option<Feedback>> = scores.iter().map(scored).collect();
    if !found.is_empty() {
        store.feedback.add(&rows.iter().flatten().collect::<Vec<_>>()).await?;
    }
    Ok(rows)
}

/// Those of the requests whose rows are still in this gateway's queue. A score often follows its answer at once.
fn unwritten_among(gateway: &Gateway, wanted: &HashSet<RequestName>) -> HashMap<RequestName, Feedback> {
    let ids: HashSet<&[u8]> = wanted.iter().map(|(_, id)| id.as_bytes()).collect();
    let mut found = HashMap::new();
    gateway.services.metrics.ledger.rows.visit(|row| {
        if row.summary.served.is_some() && ids.contains(row.request_id.as_bytes()) {
            let feedback = unscored(row);
            found.insert((feedback.key.clone(), feedback.request_id.clone()), feedback);
        }
    });
    found.retain(|request, _| wanted.contains(request));
    found
}

fn unscored(row: &LedgerRow) -> Feedback {
    Feedback {
        time_ms: row.time_ms,
        request_id: row.request_id.to_str().unwrap_or_default().into(),
        key: row.whom.key.as_deref().map(String::from),
        route: row.route.as_deref().map(String::from),
        backend: row.call.as_ref().map(|call| call.backend.to_string()),
        features: row.features.as_deref().map(Vec::from),
        score: 0.0,
    }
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
