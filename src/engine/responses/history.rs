//! Fills in the earlier turns that a request refers to. They are found first, and read only once there is room for them.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use http::StatusCode;
use tokio::time::timeout;

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::Config;
use pointsman_context::{
    gate::Clearance,
    storage::{Head, Name, Parent, Reading, Texts},
};
use pointsman_wire::{Json, References, Request, named_items};

use super::{
    Responses,
    sealing::{Opener, opened_item},
    unknown, unreadable,
};

const PATIENCE: Duration = Duration::from_secs(30);

/// What a request refers to, not yet read.
pub struct History {
    wanted: References,
    /// From the first turn to the one that `previous_response_id` names.
    chain: Vec<Head>,
    /// For each wanted item, the response that has it.
    holders: Vec<Head>,
}

/// The response that `previous_response_id` named.
#[derive(Clone)]
pub struct Past {
    pub(super) id: String,
    /// `None` if it has no items.
    pub(super) parent: Option<Parent>,
    /// What its chain takes in the store.
    pub(super) bytes: usize,
}

impl History {
    /// What reading it takes in memory, at most.
    pub fn bytes(&self) -> usize {
        let turns = self.chain.iter().map(|head| head.input_bytes as usize + head.output_bytes as usize);
        turns.chain(self.holders.iter().map(|head| head.output_bytes as usize)).sum()
    }
}

impl Responses {
    pub async fn find(&self, wanted: References, owner: &str, config: &Config) -> Result<History, ApiError> {
        let items = wanted.items.iter().map(|id| Name::of_item(owner, id));
        let names: Vec<Name> = items.chain(wanted.response.iter().map(|id| Name::of_response(owner, id))).collect();
        let mut found = in_time(self.table.find(&names, config.store.keep_responses)).await?;
        let chain = match wanted.response {
            Some(_) => {
                found.pop().flatten().and_then(|last| self.table.chain(last)).ok_or_else(|| no_response(config))?
            }
            None => Vec::new(),
        };
        let holders = found.into_iter().collect::<Option<_>>().ok_or_else(|| no_item(config))?;
        Ok(History { wanted, chain, holders })
    }

    /// The request with its history in it.
    pub async fn expand(
        &self,
        request: &Request,
        History { wanted, chain, holders }: History,
        owner: &str,
        config: &Config,
        clearance: &Clearance,
    ) -> Result<(Request, Option<Past>), ApiError> {
        // This request repeats what those said, wherever it goes itself.
        if chain.iter().chain(&holders).any(|head| head.is_sealed) {
            clearance.withhold();
        }
        let turns = in_time(self.table.read(&chain, Reading::History)).await?;
        let earlier = turns.and_then(|turns| items_of(&chain, &turns, owner, wanted.response.as_deref()));
        let earlier = earlier.ok_or_else(|| no_response(config))?;
        let outputs = in_time(self.table.read(&holders, Reading::Items)).await?;
        let items = outputs.and_then(|outputs| items_among(&holders, &outputs, owner, wanted.items));
        let items = items.ok_or_else(|| no_item(config))?;

        let past = wanted.response.zip(chain.last()).map(|(id, last)| {
            let items = u32::try_from(earlier.len()).ok().and_then(NonZeroU32::new);
            let parent = items.map(|items| Parent { serial: last.serial, items });
            Past { id, parent, bytes: chain.iter().map(|head| head.bytes as usize).sum() }
        });
        let expanded = request.expanded(earlier, &items, config.server.max_body).ok_or_else(|| {
            let message = "With the history that it refers to, the request is larger than `server.max_body`.";
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
        })?;
        Ok((expanded?, past))
    }
}

async fn in_time<T>(reading: impl Future<Output = Result<T, Fault>>) -> Result<T, ApiError> {
    let read = timeout(PATIENCE, reading).await.unwrap_or_else(|_| Err(Fault::new("the store did not answer in time")));
    read.map_err(unreadable)
}

/// All that was said in a chain. `None` if a sealed turn cannot be opened.
fn items_of(chain: &[Head], turns: &[Arc<Texts>], owner: &str, last_id: Option<&str>) -> Option<Vec<Json>> {
    // Each sealed turn has the id that opens the one before it.
    let mut id = last_id.map(String::from);
    let mut opened = Vec::new();
    for (head, texts) in chain.iter().zip(turns).rev() {
        let opener = Opener::of(*head, owner, id.as_deref())?;
        opened.push((head.parent, opener.json(&texts.input)?, opener.json(&texts.output)?));
        id = opener.text(&texts.parent_id);
    }
    let mut items = Vec::new();
    for (parent, input, output) in opened.into_iter().rev() {
        items.truncate(parent.map_or(0, |parent| parent.items.get() as usize));
        items.extend(input.items().chain(output.items()));
    }
    Some(items)
}

fn items_among(
    holders: &[Head],
    outputs: &[Arc<Texts>],
    owner: &str,
    ids: Vec<String>,
) -> Option<HashMap<String, Json>> {
    let mut items = HashMap::new();
    for ((id, head), texts) in ids.into_iter().zip(holders).zip(outputs) {
        if items.contains_key(&id) {
            continue;
        }
        let item = match head.is_sealed {
            true => opened_item(&texts.items, owner, &id)?,
            false => named_items(&Json::parse(&texts.output)?).find(|(own, _)| *own == id)?.1,
        };
        items.insert(id, item);
    }
    Some(items)
}

fn no_response(config: &Config) -> ApiError {
    let error = ApiError::invalid("previous_response_id", unknown("response", config));
    ApiError { code: "previous_response_not_found", ..error }
}

fn no_item(config: &Config) -> ApiError {
    ApiError::invalid("input", unknown("item", config))
}
