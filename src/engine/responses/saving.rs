//! Stores a response as the next turn of its conversation, or refuses the request if that cannot be done.

use std::{
    num::NonZeroU32,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::BoxFuture;
use http::StatusCode;
use tokio::time::timeout;

use pointsman_base::{
    background::Background,
    clock::unix_time_ms,
    error::{ApiError, Fault},
    write_together::SharedWrites,
};
use pointsman_config::Config;
use pointsman_context::{
    RequestContext,
    gate::Gate,
    storage::{Name, Parent, ResponseTable, StoredResponse, running_digests},
};
use pointsman_wire::{Json, last_id_among};

use super::{Past, Responses, sealing};

const MAX_WAITING: usize = 4096;
/// A model's answer is worth a longer wait than a request that has cost nothing yet.
const PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE_BEFORE_ANSWERING: Duration = Duration::from_secs(5);
/// A shorter history is stored again, which costs less than looking for it.
const WORTH_SHARING: usize = 4 << 10;

/// Is given the finished response, and returns once that is in the store.
pub type ResponseSaver = Box<dyn FnOnce(Json) -> BoxFuture<'static, Result<(), ApiError>> + Send>;

/// A request whose response is to be stored.
pub struct Asked {
    pub owner: Arc<str>,
    pub user: Option<Arc<str>>,
    /// With all of its history.
    pub input: Vec<Json>,
    pub past: Option<Past>,
}

impl Asked {
    fn parent(&self) -> Option<Parent> {
        self.past.as_ref()?.parent
    }

    fn after(&self, parent: Option<Parent>) -> &[Json] {
        &self.input[parent.map_or(0, |parent| parent.items.get() as usize).min(self.input.len())..]
    }
}

fn size_of(items: &[Json]) -> usize {
    items.iter().map(|item| item.bytes().len()).sum()
}

pub(super) fn start(
    table: Arc<dyn ResponseTable>,
    background: &Background,
) -> SharedWrites<Option<Arc<StoredResponse>>, Result<bool, Fault>> {
    SharedWrites::start(background, MAX_WAITING, move |waiting: Vec<Option<Arc<StoredResponse>>>| {
        let table = table.clone();
        async move {
            let rows: Vec<&StoredResponse> = waiting.iter().flatten().map(Arc::as_ref).collect();
            let written = match rows.is_empty() {
                true => table.try_writing().await.map(|()| Vec::new()),
                false => table.add(&rows).await,
            };
            let mut whole = written.map(Vec::into_iter);
            let outcome = |row: &Option<_>| match &mut whole {
                Ok(whole) => Ok(row.is_none() || whole.next() == Some(true)),
                Err(fault) => Err(fault.clone()),
            };
            waiting.iter().map(outcome).collect()
        }
    })
}

impl Responses {
    /// Refuses, before a model is paid for it, a response that could not be kept.
    pub async fn admit(&self, asked: &Asked, config: &Config) -> Result<(), ApiError> {
        let bytes = asked.past.as_ref().map_or(0, |past| past.bytes) + size_of(asked.after(asked.parent()));
        if !self.table.has_room(&asked.owner, bytes, config.store.responses_size) {
            let message = "The conversation is larger than this key's share of `store.responses_size`, so its response \
                           could not be kept. Send `store: false`, or a shorter history.";
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
        }
        if self.is_failing.load(Ordering::Relaxed) {
            Box::pin(self.write(None, PATIENCE_BEFORE_ANSWERING)).await?;
        }
        Ok(())
    }

    pub async fn keep(
        &self,
        asked: Asked,
        response: Json,
        keep: Duration,
        gate: &Gate,
        context: &RequestContext,
    ) -> Result<(), ApiError> {
        let is_sealed = !gate.may_store_in_clear(&response, &context.clearance);
        let digests: Vec<u64> = if asked.past.is_some() { Vec::new() } else { running_digests(&asked.input).collect() };
        let follows = match &asked.past {
            Some(past) => Some(Name::of_response(&asked.owner, &past.id)),
            None => last_id_among(&asked.input).map(|id| Name::of_item(&asked.owner, &id)),
        };
        let row = |parent: Option<Parent>, time_ms: i64| {
            let row = StoredResponse {
                request_id: Some(context.trace.id_text().into()),
                user: asked.user.as_deref().map(String::from),
                follows,
                parent,
                digest: digests.last().copied().unwrap_or(0),
                ..StoredResponse::new(&asked.owner, asked.after(parent), &response, fastrand::u64(..), time_ms)
            };
            let parent_id = asked.past.as_ref().map(|past| past.id.as_str());
            let row = if is_sealed { sealing::sealed(row, &response, parent_id) } else { Some(row) };
            row.map(Arc::new).ok_or_else(unwritable)
        };
        let parent = match follows {
            Some(item) if asked.past.is_none() && size_of(&asked.input) >= WORTH_SHARING => {
                self.quoted(item, &digests, keep).await
            }
            _ => asked.parent(),
        };
        let time_ms = unix_time_ms();
        if !self.write(Some(row(parent, time_ms)?), PATIENCE).await? {
            // Of two rows with one id, the later is found.
            self.write(Some(row(None, unix_time_ms().max(time_ms + 1))?), PATIENCE).await?;
        }
        Ok(())
    }

    /// For a client that sends the whole history each time: the response that has this item, if its input is how this
    /// one begins.
    async fn quoted(&self, item: Name, digests: &[u64], keep: Duration) -> Option<Parent> {
        let head = timeout(PATIENCE_BEFORE_ANSWERING, self.table.find(&[item], keep)).await.ok()?.ok()?.pop()?;
        let shared = digests.iter().position(|digest| *digest == head.digest)? + 1;
        Some(Parent { serial: head.serial, items: NonZeroU32::new(u32::try_from(shared).ok()?)? })
    }

    /// Whether the row's chain is whole.
    async fn write(&self, row: Option<Arc<StoredResponse>>, patience: Duration) -> Result<bool, ApiError> {
        let written = timeout(patience, self.writes.write(row)).await.ok().flatten();
        let written = written.unwrap_or_else(|| Err(Fault::new("the store is not keeping up")));
        let was_failing = self.is_failing.swap(written.is_err(), Ordering::Relaxed);
        match &written {
            Err(fault) if !was_failing => tracing::warn!("requests that store a response are refused for now: {fault}"),
            Ok(_) if was_failing => tracing::info!("responses are being stored again"),
            _ => {}
        }
        written.map_err(|_| unwritable())
    }
}

fn unwritable() -> ApiError {
    let message = "The response cannot be stored now, so it could not be continued. Try again, or send `store: false`.";
    ApiError::unavailable("store_unavailable", message)
}
