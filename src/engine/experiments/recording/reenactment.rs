//! Makes a request of a recording again, and decides it as a gateway would.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::{Backend, Config};
use pointsman_context::{Encodings, RequestContext, storage::Recording};
use pointsman_routing::{Caller, Decision, Mode};
use pointsman_sensitive::with_stand_ins;
use pointsman_wire::{ClientApi, Request};

use crate::gateway::Snapshot;

/// A decision with less confidence than this is worth a person's look.
pub const UNSURE_BELOW: f64 = 0.7;
/// Clients' requests come first at a busy encoder.
const BUSY_PAUSES: [u64; 5] = [10, 50, 200, 1000, 3000];

pub struct Destination {
    pub route: String,
    pub backend: Option<Arc<Backend>>,
}

impl Destination {
    pub fn of(decision: &Decision, config: &Config) -> Self {
        Self { route: decision.full_label(config), backend: decision.backend(config).cloned() }
    }

    /// Of the row's tokens. `None` for a backend with no price.
    pub fn cost_at(backend: Option<&Backend>, row: &Recording, config: &Config) -> Option<f64> {
        let Some(backend) = backend else { return Some(0.0) };
        let request = backend.model().is_none().then(|| request_of(row).ok()).flatten();
        let asked = request.as_ref().and_then(Request::model).unwrap_or_default();
        let model = config.models.model_for(&asked).unwrap_or_else(|| asked.into());
        Some(backend.price_for(&model)?.of(row.usage))
    }
}

/// With stand-ins for what was masked.
pub fn request_of(row: &Recording) -> Result<Request, ApiError> {
    let api = ClientApi::named(&row.api).unwrap_or_default();
    let body = with_stand_ins(&row.body);
    let mut request = Request::parse(api, &Bytes::from(body.into_owned()))?;
    request.owner = row.key.as_deref().map(Into::into);
    request.known_lot = Some(row.lot);
    Ok(request)
}

/// The conversation as it stood before its latest user message. `None` if that was its first.
pub fn earlier_turns(row: &Recording) -> Option<Request> {
    let request = request_of(row).ok().filter(|_| row.has_history)?;
    Some(request.with_only(request.messages()[..request.latest_user_position()?].to_vec()))
}

/// `None` if the config has keys, and this request's is not one of them.
fn caller_of(row: &Recording, Snapshot { config, keyring, .. }: &Snapshot) -> Option<Caller> {
    let key = row.key.as_ref().and_then(|name| keyring.recall(name, row.team.as_deref(), config));
    let headers: Vec<(String, String)> = serde_json::from_str(&with_stand_ins(&row.headers)).unwrap_or_default();
    let headers = headers.into_iter().filter_map(|(name, value)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
    });
    let diverted_to =
        key.as_ref().filter(|_| row.is_diverted).and_then(|key| key.budgets().find_map(|budget| budget.then));
    (key.is_some() || !config.server.needs_key).then(|| Caller {
        headers: headers.collect(),
        key,
        diverted_to,
        ..Caller::default()
    })
}

/// The decision, or why the request would be refused. The judge is not asked.
pub async fn reenact(
    row: &Recording,
    snapshot: &Snapshot,
    context: &Arc<RequestContext>,
) -> Result<Result<Decision, String>, Fault> {
    let Some(caller) = caller_of(row, snapshot) else { return Ok(Err("The config has no such key.".into())) };
    let request = match request_of(row) {
        Ok(request) => snapshot.router.with_notes_marked(&request).unwrap_or(request),
        Err(error) => return Ok(Err(error.message)),
    };
    context.encodings.get_or_init(|| Encodings::from_bytes(&row.vectors));
    let mut pauses = BUSY_PAUSES.into_iter().map(Duration::from_millis);
    loop {
        return match (snapshot.decide_as(Mode::WithoutJudge, &request, &caller, context).await, pauses.next()) {
            (Ok(decision), _) if decision.degraded => {
                Err(Fault(format!("a request could not be decided: {}", decision.reason)))
            }
            (Ok(decision), _) => Ok(Ok(decision)),
            (Err(error), _) if error.status.is_client_error() => Ok(Err(error.message)),
            (Err(error), Some(pause)) if error.code == "overloaded" => {
                tokio::time::sleep(pause).await;
                continue;
            }
            (Err(error), _) => Err(error.into()),
        };
    }
}
