//! `POST /admin/replay` and `GET /admin/comparisons`.

use std::ops::Range;

use http::StatusCode;
use indicatif::ProgressBar;
use serde_json::json;

use pointsman_base::{
    error::{ApiError, Fault},
    files::decode_text,
};
use pointsman_config::Config;
use pointsman_engine::{
    experiments::{
        comparison::{comparisons, to_csv},
        replay::Rehearsal,
    },
    gateway::Snapshot,
    learning::store_failed,
    pipeline::Engine,
    spending::{Ledger, times_between},
};

use super::{
    Response, Server,
    endpoint::{QueryString, wants_csv},
    respond,
    traffic::store_own_recordings,
};

const MAX_CONFIG_BYTES: usize = 4 << 20;
/// `pointsman replay` has no limit, and takes no client's turn at the encoder.
const MAX_REPLAYED: usize = 5000;

impl Server {
    /// `body` is a config. It is gone with the reply.
    pub(super) async fn replay(
        &self,
        engine: &Engine,
        body: &[u8],
        query: &QueryString<'_>,
    ) -> Result<Response, ApiError> {
        let times = times_in(query, &[])?;
        let refused = |message: String| ApiError::invalid("config", message);
        if body.len() > MAX_CONFIG_BYTES {
            let message = format!("A pasted config can have at most {} MiB.", MAX_CONFIG_BYTES >> 20);
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
        }
        let text = decode_text(body).map_err(|line| refused(format!("pasted:{line}: this is not UTF-8 text")))?;
        let busy = |_| ApiError::unavailable("overloaded", "Another replay is running. Try again when it has ended.");
        let _alone = self.replaying.try_lock().map_err(busy)?;
        let current = engine.gateway.snapshot();
        let running = current.config.clone();
        let read = tokio::task::spawn_blocking(move || Config::pasted(&text, &running)).await;
        let config = read.unwrap_or_else(|error| Err(Fault(error.to_string()))).map_err(|fault| refused(fault.0))?;
        store_own_recordings(engine).await;
        let replaying = async {
            let new = &Snapshot::for_rehearsal(config, &engine.gateway.services, Some(&current)).await?;
            let rehearsal = Rehearsal { new, base: None, times, most: MAX_REPLAYED, samples: 3, at_once: 1 };
            rehearsal.run(&engine.gateway.services, |_| ProgressBar::hidden()).await
        };
        let failed = |fault| ApiError::unavailable("replay_failed", format!("There is no replay: {fault}."));
        Ok(respond::json(&Box::pin(replaying).await.map_err(failed)?))
    }
}

pub async fn compare(ledger: &Ledger, query: &QueryString<'_>) -> Result<Response, ApiError> {
    let times = times_in(query, &["format"])?;
    let is_csv = wants_csv(query)?;
    let reading = ledger.read(|store| async move { comparisons(&store, &times).await });
    let all = reading.await.map_err(store_failed)?;
    Ok(if is_csv { respond::csv(to_csv(&all)) } else { respond::json(&json!({"comparisons": all})) })
}

fn times_in(query: &QueryString, others: &[&str]) -> Result<Range<i64>, ApiError> {
    let names = [&["since", "until"], others].concat();
    if query.keys().any(|name| !names.contains(&&**name)) {
        return Err(ApiError::invalid("query", format!("The query can have only {}.", names.join(", "))));
    }
    let [since, until] = ["since", "until"].map(|name| query.get(name).map(|value| &**value));
    times_between(since, until).map_err(|message| ApiError::invalid("query", message))
}
