//! Keeps responses for `previous_response_id` and `item_reference`. No request waits for a write: a response is
//! served from memory until it is in the store, where other replicas find it.

mod sealing;

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::StatusCode;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use crate::{
    config::Config,
    error::{ApiError, Fault},
    gate::{Clearance, Gate},
    gateway::Gateway,
    learning::store_failed,
    store::{Retention, StoredReply},
    telemetry::Trace,
    wire::{Json, References, Request, StoredExchange},
};

const MAX_UNWRITTEN_BYTES: usize = 64 << 20;
/// Between two writes, so that under load each takes many responses.
const WRITE_PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
/// How long an unknown id is looked for, because another replica may be about to write it.
const WRITE_LAG: Duration = Duration::from_secs(2);
const PRUNE_EVERY: Duration = Duration::from_secs(600);

pub struct Responses {
    gateway: Arc<Gateway>,
    unwritten: Mutex<Unwritten>,
    /// Held during a write, so that a deletion comes wholly before or after it.
    writing: tokio::sync::Mutex<()>,
    stirred: Notify,
}

#[derive(Default)]
struct Unwritten {
    rows: Vec<StoredReply>,
    bytes: usize,
    lost: usize,
}

impl Responses {
    pub fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        let (unwritten, writing, stirred) = Default::default();
        let responses = Arc::new(Self { gateway: gateway.clone(), unwritten, writing, stirred });
        tokio::spawn(responses.clone().keep_writing());
        responses
    }

    /// `past` is the id by which its request referred to an earlier response.
    pub fn keep(
        &self,
        owner: Option<&str>,
        past: Option<String>,
        exchange: &StoredExchange,
        gate: &Gate,
        trace: &Trace,
    ) {
        let row = |id: String, input: String, json: &Json| StoredReply {
            id,
            response_id: exchange.id(),
            owner: owner.unwrap_or_default().into(),
            input,
            json: json.to_string(),
        };
        let items = exchange.items().map(|(id, item)| row(id, String::new(), &item));
        let after = past.or_else(|| exchange.last_named_input()).map(|id| StoredReply::link_after(&id));
        let links = after.into_iter().chain([StoredReply::link_from(trace.id_text())]);
        let links = links.map(|id| row(id, String::new(), &Json::default()));
        let mut rows: Vec<_> =
            items.chain(links).chain([row(exchange.id(), exchange.input.to_string(), &exchange.response)]).collect();
        if !gate.may_store_in_clear(&exchange.response, &trace.clearance) {
            rows = rows.into_iter().filter_map(sealing::sealed).collect();
        }
        let size = rows.iter().map(StoredReply::size).sum::<usize>();
        let mut unwritten = self.unwritten.lock();
        if unwritten.bytes + size > MAX_UNWRITTEN_BYTES {
            unwritten.lost += 1;
        } else {
            unwritten.bytes += size;
            unwritten.rows.extend(rows);
        }
        self.stirred.notify_one();
    }

    /// The request with the history that it refers to.
    pub async fn expand(
        &self,
        request: &Request,
        wanted: References,
        owner: Option<&str>,
        config: &Config,
        clearance: &Clearance,
    ) -> Result<Request, ApiError> {
        let ids: Vec<&str> = wanted.response.iter().chain(&wanted.items).map(String::as_str).collect();
        let found = self.find(owner, &ids, config).await?;
        // This request repeats what that one said, wherever it goes itself.
        if found.values().any(StoredReply::is_sealed) {
            clearance.withhold();
        }
        let previous = wanted.response.map(|id| {
            found.get(&id).and_then(exchange_in).ok_or_else(|| ApiError {
                code: "previous_response_not_found",
                ..ApiError::invalid("previous_response_id", unknown("response", config))
            })
        });
        let items = wanted.items.into_iter().map(|id| {
            let item = found.get(&id).filter(|row| row.input.is_empty()).and_then(|row| Json::from_text(&row.json));
            Ok((id, item.ok_or_else(|| ApiError::invalid("input", unknown("item", config)))?))
        });
        let previous = previous.transpose()?;
        let items = items.collect::<Result<HashMap<_, _>, ApiError>>()?;
        request.expanded(previous.as_ref(), &items, config.server.max_body).unwrap_or_else(|| {
            let message = "With the history that it refers to, the request is larger than `server.max_body`.";
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
        })
    }

    pub async fn get(&self, owner: Option<&str>, id: &str, config: &Config) -> Result<Json, ApiError> {
        Ok(self.response(owner, id, config).await?.1.response)
    }

    pub async fn delete(&self, owner: Option<&str>, id: &str, config: &Config) -> Result<(), ApiError> {
        let (stored_id, _) = self.response(owner, id, config).await?;
        let owner = owner.unwrap_or_default();
        let _writing = self.writing.lock().await;
        self.unwritten.lock().change(|rows| rows.retain(|row| row.response_id != stored_id || row.owner != owner));
        self.gateway.services.store.delete_response(owner, &stored_id).await.map_err(store_failed)?;
        self.stirred.notify_one();
        Ok(())
    }

    /// With the id that it has in the store.
    async fn response(
        &self,
        owner: Option<&str>,
        id: &str,
        config: &Config,
    ) -> Result<(String, StoredExchange), ApiError> {
        let found = self.find(owner, &[id], config).await?.remove(id);
        let found = found.and_then(|row| Some((row.response_id.clone(), exchange_in(&row)?)));
        found.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "not_found", unknown("response", config)))
    }

    /// Under the client's ids, with their texts in the clear.
    async fn find(
        &self,
        owner: Option<&str>,
        ids: &[&str],
        config: &Config,
    ) -> Result<HashMap<String, StoredReply>, ApiError> {
        let owner = owner.unwrap_or_default();
        let deadline = Instant::now() + WRITE_LAG;
        // A row may be stored under its id, or sealed.
        let wanted: HashMap<String, &str> =
            ids.iter().flat_map(|id| [(id.to_string(), *id), (StoredReply::sealed_id(id), *id)]).collect();
        let opened = |row: StoredReply| {
            let id = *wanted.get(&row.id)?;
            Some((id.to_string(), sealing::opened(row, id)?))
        };
        let is_wanted = |row: &&StoredReply| row.owner == owner && wanted.contains_key(&row.id);
        let unwritten: Vec<StoredReply> = self.unwritten.lock().rows.iter().filter(is_wanted).cloned().collect();
        let mut found: HashMap<_, _> = unwritten.into_iter().filter_map(opened).collect();
        loop {
            let missing = wanted.iter().filter(|(_, id)| !found.contains_key(**id));
            let missing: Vec<&str> = missing.map(|(stored_id, _)| stored_id.as_str()).collect();
            let is_last = Instant::now() > deadline;
            if missing.is_empty() {
                return Ok(found);
            }
            let stored = self.gateway.services.store.find_replies(owner, &missing, config.store.keep_responses).await;
            let stored = stored.map_err(|fault| {
                tracing::warn!("{fault}");
                ApiError::unavailable("store_unavailable", "Earlier responses cannot be read now.")
            })?;
            found.extend(stored.into_iter().filter_map(opened));
            if is_last || ids.iter().all(|id| found.contains_key(*id)) {
                return Ok(found);
            }
            sleep(WRITE_PAUSE).await;
        }
    }

    /// Returns how many bytes it wrote.
    pub async fn write(&self) -> Result<usize, Fault> {
        let _writing = self.writing.lock().await;
        let (rows, lost) = {
            let mut unwritten = self.unwritten.lock();
            (unwritten.rows.clone(), std::mem::take(&mut unwritten.lost))
        };
        if lost > 0 {
            tracing::warn!(lost, "responses were not kept, because the store is not keeping up");
        }
        if !rows.is_empty() {
            self.gateway.services.store.add_replies(&rows).await?;
            self.unwritten.lock().change(|all| drop(all.drain(..rows.len())));
        }
        Ok(rows.iter().map(StoredReply::size).sum())
    }

    async fn keep_writing(self: Arc<Self>) {
        let mut pruned_at = None::<Instant>;
        let mut added = 0;
        loop {
            let config = self.gateway.snapshot().config.clone();
            let keep = config.store.keep_responses;
            let most = config.store.responses_size;
            let written = self.write().await;
            added += written.as_ref().unwrap_or(&0);
            let period = PRUNE_EVERY.min(keep);
            if added > most / 8 || pruned_at.is_none_or(|time| time.elapsed() >= period) {
                pruned_at = Some(Instant::now());
                added = 0;
                let pruned = self.gateway.services.store.prune_replies(Retention { keep, size: most }).await;
                pruned.unwrap_or_else(|fault| tracing::warn!("{fault}"));
            }
            if let Err(fault) = written {
                tracing::warn!("responses are kept only in memory for now: {fault}");
                sleep(RETRY).await;
                continue;
            }
            sleep(WRITE_PAUSE).await;
            let _ = timeout(period, self.stirred.notified()).await;
        }
    }
}

impl Unwritten {
    fn change(&mut self, change: impl FnOnce(&mut Vec<StoredReply>)) {
        change(&mut self.rows);
        self.bytes = self.rows.iter().map(StoredReply::size).sum();
    }
}

fn exchange_in(row: &StoredReply) -> Option<StoredExchange> {
    StoredExchange::of(&row.input, &row.json)
}

fn unknown(what: &str, config: &Config) -> String {
    format!(
        "No {what} with that id is stored for this key. Responses are kept for {}, and not at all with `store: false`. \
         Send the whole history instead.",
        humantime::format_duration(config.store.keep_responses)
    )
}
