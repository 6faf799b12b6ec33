//! A client's score for an answer.

use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_similarity::rounded;
use pointsman_wire::{Json, without_bom};

use super::{Engine, Origin};

const MAX_ID_BYTES: usize = 128;

#[derive(Deserialize)]
struct Score {
    request_id: String,
    score: f32,
}

impl Engine {
    /// Returns once the score is in the store.
    pub async fn take_feedback(&self, body: Bytes, origin: Origin) -> Result<Json, ApiError> {
        let read = serde_json::from_slice(without_bom(&body)).ok();
        let is_valid = |it: &Score| (0.0..=1.0).contains(&it.score) && it.request_id.len() <= MAX_ID_BYTES;
        let Score { request_id, score } = read.filter(is_valid).ok_or_else(|| {
            ApiError::invalid("score", "Send a JSON object with the string `request_id`, and a `score` from 0 to 1.")
        })?;
        if !origin.snapshot.config.ledger.is_on {
            let message = "Feedback needs the ledger, which is off.";
            return Err(ApiError::new(StatusCode::CONFLICT, "ledger_off", message).without_retry());
        }
        let name = (origin.caller.key_name().map(String::from), request_id);
        // Neither is needed while the store is waited for.
        drop((body, origin));
        let stored = self.ledger.feedback.give(name, score).await?;
        Ok(Json::of(&json!({
            "request_id": stored.request_id, "score": rounded(score), "route": stored.route, "backend": stored.backend,
        })))
    }
}
