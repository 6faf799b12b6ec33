//! `/admin/examples`.

use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_config::Config;
use pointsman_context::storage::{Extent, Source};
use pointsman_engine::{
    experiments::recording::earlier_turns,
    gateway::Gateway,
    learning::{self, Forecast, store_failed},
    people::{Change, Deed},
    pipeline::Engine,
};
use pointsman_wire::without_bom;

use super::{
    Response, Server,
    endpoint::QueryString,
    respond,
    roles::Visitor,
    traffic::{KeptMessage, with_recordings},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewExample {
    text: Option<String>,
    request_id: Option<String>,
    route: String,
}

pub async fn list(gateway: &Gateway, config: &Config, query: &QueryString<'_>) -> Result<Response, ApiError> {
    if query.keys().any(|name| name != "route" && name != "format") {
        return Err(ApiError::invalid("query", "Examples can be asked for by `route` and `format`."));
    }
    let route = query.get("route").map(|route| &**route);
    let all = learning::listed(&gateway.services.store, config, route).await.map_err(store_failed)?;
    match query.get("format").map(|format| &**format) {
        None | Some("json") => Ok(respond::json(&json!({"examples": all}))),
        Some("jsonl") => Ok(respond::text("application/jsonl", learning::export(&all))),
        Some(_) => Err(ApiError::invalid("format", "`format` must be json or jsonl.")),
    }
}

pub async fn delete(engine: &Engine, visitor: &Visitor, path: &str) -> Result<Response, ApiError> {
    let id = path.trim_end_matches('/').strip_prefix("/admin/examples/").unwrap_or_default();
    let missing = || ApiError::new(StatusCode::NOT_FOUND, "not_found", "No example has that id.");
    let all = engine.gateway.services.store.examples.all().await.map_err(store_failed)?;
    let example = all.iter().find(|it| it.id == id && it.source.is_of_examples()).ok_or_else(missing)?;
    let subject = format!("1 example of {}", example.route);
    engine.keys.record(Change::now(&visitor.name, Deed::RemoveExamples, &subject)).await?;
    if !engine.learner.forget(&engine.gateway, id).await? {
        return Err(missing());
    }
    Ok(respond::json(&json!({"id": id, "deleted": true})))
}

impl Server {
    pub(super) async fn add_example(
        &self,
        engine: &Engine,
        visitor: &Visitor,
        config: &Config,
        body: &[u8],
    ) -> Result<Response, ApiError> {
        let (text, route, request) = self.new_example(engine, body).await?;
        let mut example = learning::checked(config, &text, &route)?;
        example.origin = request.as_ref().map(|request| Source {
            request_id: request.id.clone(),
            key: request.key.clone(),
            team: None,
            user: request.user.clone(),
        });
        let forecast = Forecast::of(&engine.gateway, &example, request.as_ref().map(|it| &it.decided)).await?;
        let subject = format!("1 example for {}", example.route);
        engine.keys.record(Change::now(&visitor.name, Deed::AddExamples, &subject)).await?;
        engine.learner.correct(example.clone()).await?;
        let mut reply = json!(example);
        reply["effect"] = json!(Box::pin(forecast.confirmed(&engine.gateway)).await);
        let mut response = respond::json(&reply);
        *response.status_mut() = StatusCode::CREATED;
        Ok(response)
    }

    /// The text and the route that a body names, and the request that the text is of.
    async fn new_example(
        &self,
        engine: &Engine,
        body: &[u8],
    ) -> Result<(String, String, Option<KeptMessage>), ApiError> {
        let refused = |param, message: &str| Err(ApiError::invalid(param, message));
        let (id, route) = match serde_json::from_slice(without_bom(body)) {
            Ok(NewExample { text: Some(text), request_id: None, route }) => return Ok((text, route, None)),
            Ok(NewExample { text: None, request_id: Some(id), route }) => (id, route),
            _ => {
                return refused(
                    "text",
                    "Send a JSON object with two strings: `route`, and either `text` or `request_id`.",
                );
            }
        };
        let mut named: Vec<KeptMessage> = self.recent_messages().into_iter().filter(|it| it.id == id).collect();
        let ids = [id.clone()];
        let reading =
            || with_recordings(engine, |store| async move { store.recordings.with_ids(&ids, Extent::Whole).await });
        let mut recorded = Vec::new();
        if named.iter().all(|it| it.decided.has_history) {
            recorded = reading().await?;
        }
        let earlier = recorded.first().and_then(earlier_turns);
        if named.is_empty() {
            named.extend(recorded.into_iter().map(KeptMessage::from));
        }
        named.dedup_by(|a, b| a.text == b.text);
        let is_recent = || self.metrics.recent.all(false).iter().any(|entry| entry.id == id);
        match (named.pop(), named.is_empty()) {
            (Some(mut request), true) => {
                request.decided.earlier = earlier;
                Ok((request.text.clone(), route, Some(request)))
            }
            (Some(_), false) => refused("request_id", "Several different requests have that id. Send `text`."),
            (None, _) if is_recent() => refused(
                "request_id",
                "That request's text was not kept. Set `ledger.record` or `server.log_text`, or send `text`.",
            ),
            (None, _) => refused(
                "request_id",
                "This gateway has no recent request with that id, and none is recorded. Send `text`.",
            ),
        }
    }
}
