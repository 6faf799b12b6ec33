//! Keeps responses for `previous_response_id` and `item_reference`.
//!
//! A reply ends only once its response is in the store. So every gateway can go on from whatever was answered.

mod history;
mod saving;
mod sealing;

use std::sync::{Arc, atomic::AtomicBool};

use http::StatusCode;

use pointsman_base::{
    error::{ApiError, Fault},
    write_together::SharedWrites,
};
use pointsman_config::Config;
use pointsman_context::storage::{Name, Reading, ResponseTable, StoredResponse};
use pointsman_wire::Json;

use crate::gateway::Gateway;
pub use history::{History, Past};
pub use saving::{Asked, ResponseSaver};

pub struct Responses {
    table: Arc<dyn ResponseTable>,
    /// `None` only tries whether the store can be written to. The outcome is whether the row's chain is whole.
    writes: SharedWrites<Option<Arc<StoredResponse>>, Result<bool, Fault>>,
    /// Whether the latest write failed.
    is_failing: AtomicBool,
}

impl Responses {
    pub fn start(gateway: &Gateway) -> Arc<Self> {
        let table = gateway.services.store.responses.clone();
        let writes = saving::start(table.clone(), &gateway.services.background);
        Arc::new(Self { table, writes, is_failing: AtomicBool::new(false) })
    }

    pub async fn get(&self, owner: &str, id: &str, config: &Config) -> Result<Json, ApiError> {
        let found = self.table.find(&[Name::of_response(owner, id)], config.store.keep_responses).await;
        let head = found.map_err(unreadable)?.pop().ok_or_else(|| not_found(config))?;
        let texts = self.table.read(&[head], Reading::Response).await.map_err(unreadable)?;
        let whole = || {
            let texts = texts?.pop()?;
            let opener = sealing::Opener::of(head, owner, Some(id))?;
            Some(opener.json(&texts.envelope)?.with("output", opener.json(&texts.output)?))
        };
        whole().ok_or_else(|| not_found(config))
    }

    pub async fn delete(&self, owner: &str, id: &str, config: &Config) -> Result<(), ApiError> {
        let deleted = self.table.delete(Name::of_response(owner, id), config.store.keep_responses).await;
        let unwritable = |fault| unavailable(fault, "The response cannot be deleted now.");
        deleted.map_err(unwritable)?.then_some(()).ok_or_else(|| not_found(config))
    }
}

fn not_found(config: &Config) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "not_found", unknown("response", config))
}

fn unreadable(fault: Fault) -> ApiError {
    unavailable(fault, "Earlier responses cannot be read now.")
}

fn unavailable(fault: Fault, message: &str) -> ApiError {
    tracing::warn!("{fault}");
    ApiError::unavailable("store_unavailable", message)
}

fn unknown(what: &str, config: &Config) -> String {
    format!(
        "No {what} with that id is stored for this key. Responses are kept for {}, and not at all with `store: false`. \
         Send the whole history instead.",
        humantime::format_duration(config.store.keep_responses)
    )
}
