//! `POST /v1/feedback`.

use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_engine::gateway::Gateway;
use pointsman_routing::similarity::rounded;
use pointsman_wire::without_bom;

use super::{Handler, HttpRequest, Response, admission::Sender, body::Permits, respond};

#[derive(Deserialize)]
struct Score {
    request_id: String,
    score: f32,
}

impl Handler {
    pub(super) async fn take_feedback(&self, gateway: &Gateway, request: HttpRequest) -> Result<Response, ApiError> {
        const MAX_ID_BYTES: usize = 128;
        let mut permits = Permits::default();
        let trace = gateway.trace();
        let receiving = self.receive(gateway, request, Sender::Client, &mut permits, &trace);
        let arrival = receiving.await.inspect_err(|error| self.server.count_refusal(error))?;
        if let Some(key) = &arrival.caller.key {
            let admitting = self.server.limiter.admit(&arrival.snapshot.config.server, key, || 0, &trace);
            admitting.await.inspect_err(|error| self.server.count_refusal(error))?;
        }
        let read = serde_json::from_slice(without_bom(&arrival.body)).ok();
        let is_valid = |it: &Score| (0.0..=1.0).contains(&it.score) && it.request_id.len() <= MAX_ID_BYTES;
        let Score { request_id, score } = read.filter(is_valid).ok_or_else(|| {
            ApiError::invalid("score", "Send a JSON object with the string `request_id`, and a `score` from 0 to 1.")
        })?;
        if !arrival.snapshot.config.ledger.is_on {
            return Err(ApiError::new(StatusCode::CONFLICT, "ledger_off", "Feedback needs the ledger, which is off.")
                .without_retry());
        }
        let name = (arrival.caller.key_name().map(String::from), request_id);
        drop(arrival);
        let stored = self.server.ledger.wait().await.feedback.give(name, score).await?;
        Ok(respond::json(
            &json!({"request_id": stored.request_id, "score": rounded(score), "route": stored.route, "backend": stored.backend}),
        ))
    }
}
