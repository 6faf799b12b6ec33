//! `/admin`.

use http::{HeaderValue, Method, StatusCode, header};
use serde::Deserialize;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_context::telemetry::Entry;
use pointsman_engine::{
    gateway::Gateway,
    learning::{self, Forecast, store_failed},
};
use pointsman_wire::without_bom;

use super::{
    Handler, HttpRequest, Response, access,
    admission::Sender,
    endpoint::{self, QueryString},
    incoming, respond,
    spend::spend,
    traffic::KeptMessage,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewExample {
    text: Option<String>,
    #[serde(alias = "id")]
    request_id: Option<String>,
    route: String,
}

impl Handler {
    pub(super) async fn administer(&self, gateway: &Gateway, request: HttpRequest) -> Result<Response, ApiError> {
        let server = &*self.server;
        let config = gateway.snapshot().config.clone();
        let (head, body) = request.into_parts();
        access::admin(&config.server, &head, server.is_all_local).inspect_err(|error| server.count_refusal(error))?;
        let method = head.method.clone();
        let uri = head.uri.clone();
        let learner = server.learner.wait().await;
        let path = uri.path().trim_end_matches('/').strip_prefix("/admin/").unwrap_or_default();
        let query: QueryString = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
        let mut response = match (method, path, path.strip_prefix("examples/")) {
            (Method::GET, "status", _) => respond::json(&gateway.status()),
            (Method::GET, "routes", _) => respond::json(&gateway.atlas().await),
            (Method::GET, "spend", _) => spend(server.ledger.wait().await, &query).await?,
            (Method::GET, "traffic", _) => Box::pin(server.traffic(gateway, &query)).await?,
            (Method::GET, "review", _) => Box::pin(server.review(gateway)).await?,
            (Method::GET, "comparisons", _) => Box::pin(server.compare(&query)).await?,
            (Method::POST, "replay", _) => {
                let body = incoming::read(&head.headers, body, &config.server, &server.buffered).await?;
                Box::pin(server.replay(gateway, &body, &query)).await?
            }
            (Method::GET, "decisions", _) => {
                let filters = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
                let all = server.metrics.recent.all(config.server.log_text);
                respond::json(
                    &json!({"decisions": filters.into_iter().try_fold(all, |all, (name, value)| filtered(all, &name, &value))?}),
                )
            }
            (Method::POST, "route", _) => {
                self.explain(gateway, endpoint::api_in_query(&uri)?, HttpRequest::from_parts(head, body), Sender::Admin)
                    .await?
            }
            (Method::POST, "chat", _) => {
                self.complete(
                    gateway,
                    endpoint::api_in_query(&uri)?,
                    HttpRequest::from_parts(head, body),
                    Sender::Admin,
                )
                .await
            }
            (Method::GET, "examples", _) if query.keys().any(|name| name != "route" && name != "format") => {
                return Err(ApiError::invalid("query", "Examples can be asked for by `route` and `format`."));
            }
            (Method::GET, "examples", _) => {
                let all = learning::listed(&gateway.services.store, &config, query.get("route").map(|route| &**route))
                    .await
                    .map_err(store_failed)?;
                match query.get("format").map(|format| &**format) {
                    None | Some("json") => respond::json(&json!({"examples": all})),
                    Some("jsonl") => respond::text("application/jsonl", learning::export(&all)),
                    Some(_) => return Err(ApiError::invalid("format", "`format` must be json or jsonl.")),
                }
            }
            (Method::POST, "examples", _) => {
                let body = incoming::read(&head.headers, body, &config.server, &server.buffered).await?;
                let (text, route, request) = Box::pin(self.new_example(gateway, &body)).await?;
                let mut example = learning::checked(&config, &text, &route)?;
                example.origin = request.as_ref().map(|request| (request.key.clone(), request.id.clone()));
                let forecast = Forecast::of(gateway, &example, request.as_ref().map(|it| &it.decided)).await?;
                learner.correct(example.clone()).await?;
                let mut reply = json!(example);
                reply["effect"] = json!(Box::pin(forecast.confirmed(gateway)).await);
                let mut response = respond::json(&reply);
                *response.status_mut() = StatusCode::CREATED;
                response
            }
            (Method::DELETE, _, Some(id)) => match learner.forget(gateway, id).await? {
                true => respond::json(&json!({"id": id, "deleted": true})),
                false => return Err(ApiError::new(StatusCode::NOT_FOUND, "not_found", "No example has that id.")),
            },
            (_, "status" | "routes" | "decisions" | "spend" | "traffic" | "review" | "comparisons", _) => {
                return Err(endpoint::wrong_method("GET"));
            }
            (_, "route" | "chat" | "replay", _) => return Err(endpoint::wrong_method("POST")),
            (_, "examples", _) => return Err(endpoint::wrong_method("GET, POST")),
            (_, _, Some(_)) => return Err(endpoint::wrong_method("DELETE")),
            _ => return Err(endpoint::not_found(self.port)),
        };
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        Ok(response)
    }

    /// The text and the route that a body names, and the request that the text is of.
    async fn new_example(
        &self,
        gateway: &Gateway,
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
        let mut named: Vec<KeptMessage> = self.server.recent_messages().into_iter().filter(|it| it.id == id).collect();
        if named.is_empty() {
            let ids = [id.clone()];
            let reading =
                self.server.with_recordings(gateway, |store| async move { store.recordings.with_ids(&ids).await });
            named.extend(reading.await?.into_iter().map(KeptMessage::from));
        }
        named.dedup_by(|a, b| a.text == b.text);
        let is_recent = || self.server.metrics.recent.all(false).iter().any(|entry| entry.id == id);
        match (named.pop(), named.is_empty()) {
            (Some(request), true) => Ok((request.text.clone(), route, Some(request))),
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

fn filtered(mut entries: Vec<Entry>, name: &str, value: &str) -> Result<Vec<Entry>, ApiError> {
    let number = || value.parse::<u16>().map_err(|_| ApiError::invalid("query", "`status` must be a number."));
    match name {
        "id" | "request_id" => entries.retain(|entry| entry.id == value),
        "key" => entries.retain(|entry| entry.key.as_deref() == Some(value)),
        "route" => entries.retain(|entry| &*entry.route == value),
        "stage" => entries.retain(|entry| entry.stage == value),
        "backend" => entries.retain(|entry| entry.backend.as_deref() == Some(value)),
        "status" => number().map(|status| entries.retain(|entry| entry.status == status))?,
        _ => {
            return Err(ApiError::invalid(
                "query",
                "Decisions can be filtered by id, key, route, stage, backend and status.",
            ));
        }
    }
    Ok(entries)
}
