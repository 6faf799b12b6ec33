//! `GET /v1/models` and `GET /v1/models/{id}`.

use std::sync::LazyLock;

use http::StatusCode;

use super::{Response, respond};
use crate::{
    clock::unix_time,
    config::did_you_mean,
    error::ApiError,
    gateway::Snapshot,
    routing::Caller,
    wire::{model_entry, model_list},
};

static CREATED: LazyLock<u64> = LazyLock::new(unix_time);

/// `wanted` is empty for the list.
pub fn list(snapshot: &Snapshot, caller: &Caller, wanted: &str) -> Result<Response, ApiError> {
    let models = snapshot.router.models(caller);
    if wanted.is_empty() {
        return Ok(respond::written(model_list(&models, *CREATED)));
    }
    let is_known = models.iter().any(|id| id == wanted || id.replacen('/', ":", 1) == wanted);
    is_known.then(|| respond::written(model_entry(wanted, *CREATED))).ok_or_else(|| {
        let message = format!("No such model. {}", did_you_mean(wanted, models.iter().map(String::as_str)));
        ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message)
    })
}
