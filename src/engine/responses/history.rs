//! Fills in the earlier turns that a request refers to. They are found first, and read only once there is room for them.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use http::StatusCode;
use indexmap::IndexMap;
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
    previous_id: Option<String>,
    /// From the first turn to the one that `previous_response_id` names.
    chain: Vec<Head>,
    /// Each item's id, with the response that has it.
    items: Vec<(String, Head)>,
    /// What reading it and putting it together takes in memory, at most.
    pub bytes: usize,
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

impl Responses {
    pub async fn find(&self, wanted: References, owner: &str, config: &Config) -> Result<History, ApiError> {
        let mut mentions = IndexMap::<String, usize>::new();
        wanted.items.into_iter().for_each(|id| *mentions.entry(id).or_default() += 1);
        let previous = wanted.response.iter().map(|id| Name::of_response(owner, id));
        let names: Vec<Name> = previous.chain(mentions.keys().map(|id| Name::of_item(owner, id))).collect();
        let mut found = in_time(self.table.find(&names, config.store.keep_responses)).await?.into_iter();
        let chain = match wanted.response {
            Some(_) => found.next().and_then(|last| self.table.chain(last)).ok_or_else(|| no_response(config))?,
            None => Vec::new(),
        };
        let holders: Vec<Head> = found.collect();
        if holders.len() < mentions.len() {
            return Err(no_item(config));
        }
        let of_turns: usize = chain.iter().map(|head| head.input_bytes as usize + head.output_bytes as usize).sum();
        let outputs: HashMap<u64, usize> = holders.iter().map(|it| (it.serial, it.output_bytes as usize)).collect();
        let mentioned: usize = holders.iter().zip(mentions.values()).map(|(it, n)| it.output_bytes as usize * n).sum();
        let bytes = of_turns + mentioned.min(config.server.max_body).max(outputs.values().sum());
        Ok(History { previous_id: wanted.response, chain, items: mentions.into_keys().zip(holders).collect(), bytes })
    }

    /// The request with its history in it.
    pub async fn expand(
        &self,
        request: &Request,
        History { previous_id, chain, items, .. }: History,
        owner: &str,
        config: &Config,
        clearance: &Clearance,
    ) -> Result<(Request, Option<Past>), ApiError> {
        let (item_ids, holders): (Vec<String>, Vec<Head>) = items.into_iter().unzip();
        // This request repeats what those said, wherever it goes itself.
        if chain.iter().chain(&holders).any(|head| head.is_sealed) {
            clearance.withhold();
        }
        let turns = in_time(self.table.read(&chain, Reading::History)).await?;
        let earlier = turns.and_then(|turns| items_of(&chain, &turns, owner, previous_id.as_deref()));
        let earlier = earlier.ok_or_else(|| no_response(config))?;
        let outputs = in_time(self.table.read(&holders, Reading::Items)).await?;
        let items = outputs.and_then(|outputs| items_among(&holders, &outputs, owner, item_ids));
        let items = items.ok_or_else(|| no_item(config))?;

        let past = previous_id.zip(chain.last()).map(|(id, last)| {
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
