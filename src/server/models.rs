//! `GET /v1/models` and `GET /v1/models/{id}`.

use std::sync::LazyLock;

use http::StatusCode;

use pointsman_base::{clock::unix_time, error::ApiError};
use pointsman_config::did_you_mean;
use pointsman_engine::gateway::Snapshot;
use pointsman_routing::Caller;
use pointsman_wire::{model_entry, model_list};

use super::{Response, respond};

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
