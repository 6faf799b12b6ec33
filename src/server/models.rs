//! `GET /v1/models` and `GET /v1/models/{id}`.

use std::sync::LazyLock;

use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{Response, respond};
use crate::{config::did_you_mean, error::ApiError, gateway::Snapshot, openai::unix_time, routing::Caller};

static CREATED: LazyLock<u64> = LazyLock::new(unix_time);

/// The id in a path under `/models`, which is empty for the list.
pub fn named_in(path: &str) -> Option<&str> {
    let rest = path.strip_prefix("/v1").unwrap_or(path).strip_prefix("/models")?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

pub fn list(snapshot: &Snapshot, caller: &Caller, path: &str) -> Result<Response, ApiError> {
    let entry = |id: &String| json!({"id": id, "object": "model", "created": *CREATED, "owned_by": "pointsman"});
    let (models, wanted) =
        (snapshot.router.models(caller), percent_decode_str(named_in(path).unwrap_or_default()).decode_utf8_lossy());
    if wanted.is_empty() {
        return Ok(respond::json(&json!({"object": "list", "data": models.iter().map(entry).collect::<Vec<_>>()})));
    }
    models.iter().find(|id| **id == wanted).map(|id| respond::json(&entry(id))).ok_or_else(|| {
        let message = format!("No such model. {}", did_you_mean(&wanted, models.iter().map(String::as_str)));
        ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message)
    })
}
