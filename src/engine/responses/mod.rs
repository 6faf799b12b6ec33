//! Keeps responses for `previous_response_id` and `item_reference`. No request waits for a write: a response is
//! served from memory until it is in the store, where other replicas find it.

mod sealing;
mod writing;

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::StatusCode;
use tokio::time::{Instant, sleep};

use pointsman_base::{error::ApiError, write_behind::Writer};
use pointsman_config::Config;
use pointsman_context::{
    RequestContext,
    gate::{Clearance, Gate},
    storage::StoredReply,
};
use pointsman_wire::{Json, References, Request, StoredExchange};

use crate::{gateway::Gateway, learning::store_failed};
use writing::{ResponseSink, WRITE_PAUSE};

/// How long an unknown id is looked for, because another replica may be about to write it.
const WRITE_LAG: Duration = Duration::from_secs(2);

/// Is given the finished response.
pub type ResponseSaver = Box<dyn FnOnce(Json) + Send>;

pub struct Responses {
    gateway: Arc<Gateway>,
    writer: Arc<Writer<ResponseSink>>,
}

impl Responses {
    pub fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        Arc::new(Self { gateway: gateway.clone(), writer: writing::start(gateway) })
    }

    /// `past` is the id by which its request referred to an earlier response.
    pub fn keep(
        &self,
        owner: Option<&str>,
        past: Option<String>,
        exchange: &StoredExchange,
        gate: &Gate,
        context: &RequestContext,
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
        let links = after.into_iter().chain([StoredReply::link_from(context.trace.id_text())]);
        let links = links.map(|id| row(id, String::new(), &Json::default()));
        let mut rows: Vec<_> =
            items.chain(links).chain([row(exchange.id(), exchange.input.to_string(), &exchange.response)]).collect();
        if !gate.may_store_in_clear(&exchange.response, &context.clearance) {
            rows = rows.into_iter().filter_map(sealing::sealed).collect();
        }
        if !self.writer.queue.push(rows) {
            self.writer.sink.note_lost();
        }
        self.writer.queue.hurry();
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
        let is_deleted = |row: &StoredReply| row.response_id == stored_id && row.owner == owner;
        let paused = self.writer.pause().await;
        paused.withdraw(|rows| rows.iter().any(is_deleted));
        self.gateway.services.store.responses.delete(owner, &stored_id).await.map_err(store_failed)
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
        let mut unwritten = Vec::new();
        self.writer.queue.visit(|rows| unwritten.extend(rows.iter().filter(is_wanted).cloned()));
        let mut found: HashMap<_, _> = unwritten.into_iter().filter_map(opened).collect();
        loop {
            let missing = wanted.iter().filter(|(_, id)| !found.contains_key(**id));
            let missing: Vec<&str> = missing.map(|(stored_id, _)| stored_id.as_str()).collect();
            let is_last = Instant::now() > deadline;
            if missing.is_empty() {
                return Ok(found);
            }
            let stored = self.gateway.services.store.responses.find(owner, &missing, config.store.keep_responses).await;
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
