//! `/admin/keys` and `/admin/audit`.

use http::{Method, StatusCode, request::Parts};
use hyper::body::Incoming;
use serde_json::{Map, Value, json};

use pointsman_base::error::ApiError;
use pointsman_config::Config;
use pointsman_engine::{
    learning::store_failed,
    people::{Change, Edit, Edited, KeyQuery, Patch, USUAL_GRACE, described},
    pipeline::Engine,
};
use pointsman_wire::without_bom;

use super::{
    Response, Server,
    endpoint::{Admin, QueryString},
    incoming, respond,
    roles::{Role, Visitor},
};

const MAX_BODY: usize = 64 << 10;
const MAX_PAGE: usize = 1000;

pub async fn list(engine: &Engine, visitor: &Visitor, query: &QueryString<'_>) -> Result<Response, ApiError> {
    if query.keys().any(|name| !["search", "after", "limit"].contains(&&**name)) {
        return Err(ApiError::invalid("query", "Keys can be asked for with `search`, `after` and `limit`."));
    }
    let text = |name: &str| query.get(name).map(|value| value.to_string()).unwrap_or_default();
    let search = text("search").trim().to_lowercase();
    let after = text("after");
    let most = limit_in(query, MAX_PAGE)?;
    let user = visitor.confined_below(Role::Admin);
    let snapshot = engine.gateway.snapshot();
    let listing = tokio::task::spawn_blocking(move || {
        snapshot.keyring.list(&KeyQuery { user: user.as_deref(), search, after: &after, most }, &snapshot.config)
    });
    let (mut keys, has_more) = listing.await.map_err(|_| crate::stopping())?;
    if !keys.is_empty() {
        engine.ledger.budgets.add_spending(&mut keys).await;
    }
    let next = keys.last().filter(|_| has_more).map(|key| key["name"].clone());
    Ok(respond::json(&json!({"keys": keys, "next": next})))
}

pub async fn audit(engine: &Engine, query: &QueryString<'_>) -> Result<Response, ApiError> {
    if query.keys().any(|name| name != "before" && name != "limit") {
        return Err(ApiError::invalid("query", "Changes can be asked for with `before` and `limit`."));
    }
    let before = query.get("before").map(|number| number.parse()).transpose();
    let before = before.map_err(|_| ApiError::invalid("query", "`before` must be the `next` of an earlier page."))?;
    let reading = engine.gateway.services.keyring.history(before, limit_in(query, 100)? as u64);
    let (changes, next) = reading.await.map_err(store_failed)?;
    Ok(respond::json(&json!({"changes": Vec::from_iter(changes.iter().map(Change::described)), "next": next})))
}

fn limit_in(query: &QueryString, usual: usize) -> Result<usize, ApiError> {
    let limit = query.get("limit").map_or(Some(usual), |limit| limit.parse().ok());
    let wrong = || ApiError::invalid("query", format!("`limit` must be from 1 to {MAX_PAGE}."));
    limit.filter(|limit| (1..=MAX_PAGE).contains(limit)).ok_or_else(wrong)
}

impl Server {
    pub(super) async fn edit_key(
        &self,
        engine: &Engine,
        visitor: &Visitor,
        endpoint: Admin,
        head: &Parts,
        body: Incoming,
    ) -> Result<Response, ApiError> {
        let config = engine.gateway.snapshot().config.clone();
        let body = incoming::read_at_most(MAX_BODY, &head.headers, body, &config.server, &self.buffered).await?;
        let mut fields = fields_in(without_bom(&body))?;
        let path = head.uri.path().trim_end_matches('/');
        let (name, edit) = match endpoint {
            Admin::Keys => (new_name(&mut fields, &config)?, Edit::Add(Patch(fields))),
            Admin::Rotation => (name_in(path.strip_suffix("/rotate").unwrap_or(path)), rotation(fields)?),
            _ if head.method == Method::DELETE => (name_in(path), Edit::Revoke),
            _ => (name_in(path), Edit::Change(Patch(fields))),
        };
        let Edited { key, secret } = engine.keys.edit(&visitor.name, &name, edit).await?;
        let mut reply = key.map_or_else(|| json!({"name": name, "revoked": true}), |key| described(&key));
        if let Some(secret) = secret {
            reply["key"] = secret.into();
        }
        let mut response = respond::json(&reply);
        if endpoint == Admin::Keys {
            *response.status_mut() = StatusCode::CREATED;
        }
        Ok(response)
    }
}

fn fields_in(body: &[u8]) -> Result<Map<String, Value>, ApiError> {
    if body.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_slice(body).map_err(|_| ApiError::invalid("body", "Send a JSON object."))
}

fn new_name(fields: &mut Map<String, Value>, config: &Config) -> Result<String, ApiError> {
    if config.server.admin_key.is_none() && config.server.sign_in.is_none() {
        let message = "Set `server.admin_key` first. A gateway that has keys and no admin key refuses /admin.";
        return Err(ApiError::new(StatusCode::CONFLICT, "conflict", message));
    }
    match fields.remove("name") {
        Some(Value::String(name)) => Ok(name),
        _ => Err(ApiError::invalid("name", "Give the key a `name`.")),
    }
}

fn name_in(path: &str) -> String {
    let name = path.strip_prefix("/admin/keys/").unwrap_or_default();
    percent_encoding::percent_decode_str(name).decode_utf8_lossy().into()
}

fn rotation(mut fields: Map<String, Value>) -> Result<Edit, ApiError> {
    let grace = match fields.remove("grace") {
        None | Some(Value::Null) => Some(USUAL_GRACE),
        Some(seconds @ Value::Number(_)) => seconds.as_u64().map(std::time::Duration::from_secs),
        Some(text) => text.as_str().and_then(|text| humantime::parse_duration(text).ok()),
    };
    let wrong = || ApiError::invalid("grace", "A rotation takes only `grace`, a time such as 1h or 0s.");
    grace.filter(|_| fields.is_empty()).map(|grace| Edit::Rotate { grace }).ok_or_else(wrong)
}
