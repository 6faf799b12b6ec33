//! `GET /admin/traffic` and `GET /admin/review`: past requests, with their text where any was kept.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use pointsman_base::{
    background::on_own_thread,
    error::{ApiError, Fault},
};
use pointsman_config::user_name;
use pointsman_context::{
    storage::{ALL_TIME, Extent, Learned, Listing, Recording, RequestRow, Store},
    telemetry::Entry,
};
use pointsman_engine::{
    learning::{Corrected, store_failed},
    pipeline::Engine,
};
use pointsman_similarity::rounded;

use super::{Response, Server, endpoint::QueryString, respond};

const PAGE: usize = 50;
const MAX_PAGE: usize = 1000;
/// How many of the latest recordings the queue is made from.
const REVIEWED: usize = 5000;

/// A request whose text is known, from its recording or from `log_text`.
pub struct KeptMessage {
    pub id: String,
    pub key: Option<String>,
    pub user: Option<String>,
    pub time: i64,
    pub text: String,
    pub confidence: f64,
    pub decided: Corrected,
}

impl From<Recording> for KeptMessage {
    fn from(row: Recording) -> Self {
        let Recording {
            request_id: id, key, user, time_ms, text, confidence, route, stage, reason, has_history, ..
        } = row;
        Self {
            id,
            key,
            user,
            time: time_ms / 1000,
            text,
            confidence,
            decided: Corrected { route, stage, reason, has_history, earlier: None },
        }
    }
}

impl Server {
    /// The newest first.
    pub(super) fn recent_messages(&self) -> Vec<KeptMessage> {
        let spoken = self.metrics.recent.all(self.config().server.log_text).into_iter().filter_map(|entry| {
            let Entry { id, key, user, time, text, confidence, route, stage, reason, has_history, .. } = entry;
            let decided =
                Corrected { route: route.to_string(), stage: stage.into(), reason, has_history, earlier: None };
            let id = id.to_str().ok()?.into();
            let key = key.as_deref().map(String::from);
            let user = user.as_deref().map(String::from);
            Some(KeptMessage { id, key, user, time: time as i64, text: text?, confidence, decided })
        });
        spoken.collect()
    }

    pub(super) async fn traffic(&self, engine: &Engine, query: &QueryString<'_>) -> Result<Response, ApiError> {
        let listing = listing_in(query)?;
        let snapshot = engine.gateway.snapshot();
        let (mut requests, next) = match snapshot.config.ledger.is_on {
            true => {
                let reading = engine.ledger.read(|store| async move { store.ledger.list(&listing).await });
                let (rows, next) = reading.await.map_err(store_failed)?;
                (rows.into_iter().map(described).collect(), next)
            }
            false => self.remembered(&listing),
        };
        let ids: Vec<String> = requests.iter().filter_map(|it| Some(it["id"].as_str()?.into())).collect();
        let recorded =
            with_recordings(engine, |store| async move { store.recordings.with_ids(&ids, Extent::Gist).await }).await?;
        let mut spoken = HashMap::<_, Vec<KeptMessage>>::new();
        for one in self.recent_messages().into_iter().chain(recorded.into_iter().map(KeptMessage::from)) {
            spoken.entry((one.id.clone(), one.key.clone())).or_default().push(one);
        }
        for request in &mut requests {
            let text = |field: &str| request[field].as_str().map(String::from);
            let own = spoken.get(&(text("id").unwrap_or_default(), text("key")));
            let time = request["time"].as_i64();
            // Clients may repeat an id.
            if let Some(one) = own.into_iter().flatten().min_by_key(|it| it.time.abs_diff(time.unwrap_or(0))) {
                request["text"] = one.text.clone().into();
                request["example"] = json!(example_of(&snapshot.learned, &one.text));
            }
        }
        let source = if snapshot.config.ledger.is_on { "ledger" } else { "memory" };
        let next = next.map(|(time, id)| format!("{time}:{id}"));
        Ok(respond::json(&json!({"requests": requests, "next": next, "source": source})))
    }

    /// The same page from this gateway's latest requests.
    fn remembered(&self, listing: &Listing) -> (Vec<Value>, Option<(i64, String)>) {
        let entries = self.metrics.recent.all(false).into_iter().filter(|entry| {
            listing.status.is_none_or(|status| entry.status == status)
                && listing.confidence_below.is_none_or(|most| entry.confidence < most.into())
        });
        let mut entries = entries.map(|entry| json!(entry)).filter(|entry| {
            listing.equal.iter().all(|(column, value)| entry[column.trim_start_matches("request_")] == *value)
        });
        if let Some((_, id)) = &listing.before {
            entries.by_ref().find(|entry| entry["id"] == *id);
        }
        let page: Vec<Value> = entries.by_ref().take(listing.most).collect();
        let next = entries.next().and_then(|_| Some((0, page.last()?["id"].as_str()?.into())));
        (page, next)
    }

    /// Each text once, the least sure first. Those that rules decided, or that have been taught, are left out.
    pub(super) async fn review(&self, engine: &Engine) -> Result<Response, ApiError> {
        #[derive(Serialize)]
        struct Doubt {
            id: String,
            time: i64,
            text: String,
            route: String,
            stage: String,
            confidence: f64,
            reason: String,
            count: usize,
        }
        let reading = with_recordings(engine, |store| async move {
            let mut spoken = Vec::new();
            for page in store.recordings.pages(&ALL_TIME, REVIEWED).await?.times {
                spoken.extend(store.recordings.page(&page, Extent::Gist).await?.into_iter().map(KeptMessage::from));
            }
            Ok((spoken, store.examples.all().await?))
        });
        let (recorded, learned) = reading.await?;
        let mut doubts = IndexMap::<String, Doubt>::new();
        let mut seen = std::collections::HashSet::new();
        let all = recorded
            .into_iter()
            .chain(self.recent_messages())
            .filter(|it| seen.insert((it.id.clone(), it.key.clone())));
        for KeptMessage { id, time, text, confidence, decided: Corrected { route, stage, reason, .. }, .. } in all {
            let is_open = confidence < 1.0 && !matches!(&*stage, "continuation" | "budget") && !text.trim().is_empty();
            if is_open && example_of(&learned, &text).is_none() {
                let entry = doubts.entry(Learned::id_of(&text));
                entry.or_insert(Doubt { id, time, text, route, stage, confidence, reason, count: 0 }).count += 1;
            }
        }
        doubts.sort_by(|_, a, _, b| a.confidence.total_cmp(&b.confidence));
        Ok(respond::json(&json!({"total": doubts.len(), "requests": doubts.values().take(PAGE).collect::<Vec<_>>()})))
    }
}

/// A slow store is not waited for.
pub async fn store_own_recordings(engine: &Engine) {
    let _ = tokio::time::timeout(std::time::Duration::from_secs(5), engine.recorder.catch_up()).await;
}

/// Runs `work` off the async threads, once this gateway's own recordings are in the store.
pub async fn with_recordings<T: Send + 'static, F>(
    engine: &Engine,
    work: impl FnOnce(Arc<Store>) -> F,
) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, Fault>> + Send + 'static,
{
    store_own_recordings(engine).await;
    on_own_thread(Box::pin(work(engine.gateway.services.store.clone()))).await.map_err(store_failed)
}

/// `learned` is in the order of its ids.
fn example_of<'a>(learned: &'a [Learned], text: &str) -> Option<&'a Learned> {
    let id = Learned::id_of(text);
    learned.binary_search_by(|example| example.id.cmp(&id)).ok().map(|at| &learned[at])
}

fn listing_in(query: &QueryString) -> Result<Listing, ApiError> {
    let mut listing = Listing { most: PAGE, ..Listing::default() };
    for (name, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
        let wrong = |what: &str| ApiError::invalid("query", format!("`{name}` must be {what}."));
        let column = ["key", "team", "model", "route", "stage", "backend", "request_id"]
            .into_iter()
            .find(|column| column == name);
        match (&**name, column) {
            (_, Some(column)) => listing.equal.push((column, value.to_string())),
            ("user", _) => listing.equal.extend(user_name(value).map(|name| ("user", name.to_string()))),
            ("id", _) => listing.equal.push(("request_id", value.to_string())),
            ("status", _) => listing.status = Some(value.parse().map_err(|_| wrong("a number"))?),
            ("confidence_below", _) => listing.confidence_below = Some(value.parse().map_err(|_| wrong("a number"))?),
            ("limit", _) => {
                let most = value.parse().ok().filter(|most| (1..=MAX_PAGE).contains(most));
                listing.most = most.ok_or_else(|| wrong(&format!("from 1 to {MAX_PAGE}")))?;
            }
            ("before", _) => {
                let time = |text: &str| text.parse().ok().filter(|time: &i64| *time >= 0);
                let position = value.split_once(':').and_then(|(start, id)| Some((time(start)?, id.into())));
                listing.before = Some(position.ok_or_else(|| wrong("the `next` of an earlier page"))?);
            }
            _ => {
                let message = "Traffic takes id, key, team, user, model, route, stage, backend, status, confidence_below, limit and before.";
                return Err(ApiError::invalid("query", message));
            }
        }
    }
    Ok(listing)
}

/// In the shape of an entry of `/admin/decisions`.
fn described(row: RequestRow) -> Value {
    let call = row.backend.as_ref().map(|backend| {
        json!({"backend": backend, "purpose": row.purpose, "outcome": row.outcome, "start_ms": 0, "duration_ms": rounded(row.call_ms)})
    });
    let mut request = json!({
        "id": row.id, "time": row.time_ms / 1000, "api": row.api, "key": row.key, "team": row.team, "user": row.user,
        "model": row.model, "route": row.route, "stage": row.stage,
        "confidence": rounded(row.confidence), "reason": row.reason, "backend": row.backend, "on_error": null,
        "status": row.status, "error": null, "duration_ms": rounded(row.duration_ms), "tokens": row.tokens,
        "cost": row.cost.unwrap_or(0.0), "unpriced_calls": usize::from(call.is_some() && row.cost.is_none()),
        "attempts": Vec::from_iter(call), "tool_calls": [],
    });
    let details = row.details.and_then(|details| serde_json::from_str::<Map<String, Value>>(&details).ok());
    for (name, value) in details.into_iter().flatten() {
        request[name] = value;
    }
    request
}
