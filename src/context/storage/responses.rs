//! What later requests of the Responses API can refer to.
//!
//! A conversation is a chain. Each turn holds only what it adds, and names the turn that has the rest.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;

use pointsman_base::error::Fault;
use pointsman_wire::{Json, last_id_among, named_items};

/// No key has it in its name.
pub const OWNER_BREAK: char = '\n';

#[async_trait]
pub trait ResponseTable: Send + Sync {
    /// Once this returns, every gateway on the store finds the rows. For each it says whether its chain is whole, because
    /// a parent may have gone while the model was answering.
    async fn add(&self, rows: &[&StoredResponse]) -> Result<Vec<bool>, Fault>;

    /// Fails if `add` would.
    async fn try_writing(&self) -> Result<(), Fault>;

    /// For each name, the latest response that has it and is younger than `keep`. Some servers repeat ids. The list
    /// ends before the first name that has none.
    async fn find(&self, names: &[Name], keep: Duration) -> Result<Vec<Head>, Fault>;

    /// The turns that hold this one's history, from the first to itself. `None` if one has gone.
    fn chain(&self, last: Head) -> Option<Vec<Head>>;

    /// `None` if one has gone since it was found.
    async fn read(&self, heads: &[Head], reading: Reading) -> Result<Option<Vec<Arc<Texts>>>, Fault>;

    /// False if there is none. A deleted response's text stays for as long as a later turn needs it.
    async fn delete(&self, name: Name, keep: Duration) -> Result<bool, Fault>;

    /// Whether a conversation of this size would be kept, within the owner's share of `most` bytes.
    fn has_room(&self, owner: &str, bytes: usize, most: usize) -> bool;
}

/// Stands for an id of one key's. The id itself may be the key to a sealed response, so the store has only this hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub u64);

impl Name {
    pub fn of_response(owner: &str, id: &str) -> Self {
        Self(short_hash(&["response", owner, id]))
    }

    pub fn of_item(owner: &str, id: &str) -> Self {
        Self(short_hash(&["item", owner, id]))
    }
}

/// It is stored, so it must never change.
pub fn short_hash(texts: &[&str]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for text in texts {
        hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
    }
    first_bits(&hasher)
}

fn first_bits(hasher: &blake3::Hasher) -> u64 {
    let mut bytes = [0; 8];
    hasher.finalize_xof().fill(&mut bytes);
    u64::from_le_bytes(bytes)
}

/// A hash of the first item, one of the first two, and so on.
pub fn running_digests(items: &[Json]) -> impl Iterator<Item = u64> {
    let mut hasher = blake3::Hasher::new();
    items.iter().map(move |item| first_bits(hasher.update(item.bytes())))
}

/// What is known of a stored response without reading its text.
#[derive(Clone, Copy)]
pub struct Head {
    /// The row's own number, as ids may repeat.
    pub serial: u64,
    pub time_ms: i64,
    pub parent: Option<Parent>,
    /// Of its whole input. Zero if it has none.
    pub digest: u64,
    pub is_sealed: bool,
    pub input_bytes: u32,
    pub output_bytes: u32,
    /// What counts against `store.responses_size`.
    pub bytes: u32,
}

#[derive(Clone, Copy)]
pub struct Parent {
    pub serial: u64,
    /// How many items of the parent's history and output come before the turn's own input. Never none.
    pub items: std::num::NonZeroU32,
}

#[derive(Clone, Default)]
pub struct Texts {
    /// These two are JSON lists.
    pub input: Bytes,
    pub output: Bytes,
    /// The response, with an empty `output`.
    pub envelope: Bytes,
    /// Only a sealed turn has these two: the id that opens its parent, and each output item under its own id.
    pub parent_id: Bytes,
    pub items: Bytes,
}

impl Texts {
    pub fn size(&self) -> usize {
        self.input.len() + self.output.len() + self.envelope.len() + self.parent_id.len() + self.items.len()
    }
}

/// Which of the `Texts` are wanted. The others stay empty.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    History,
    Items,
    Response,
}

#[derive(Clone, Default)]
pub struct StoredResponse {
    pub serial: u64,
    pub time_ms: i64,
    /// The name of the client's key, or nothing. For one who has signed in, `OWNER_BREAK` and their own mark follow.
    pub owner: String,
    pub user: Option<String>,
    pub request_id: Option<String>,
    /// Of the response, and of its output items.
    pub names: Vec<Name>,
    /// What its request referred to, so that `forget` can follow the conversation.
    pub follows: Option<Name>,
    pub parent: Option<Parent>,
    pub digest: u64,
    pub is_sealed: bool,
    pub texts: Texts,
}

impl StoredResponse {
    /// A turn in the clear, which holds all of `input` itself.
    pub fn new(owner: &str, input: &[Json], response: &Json, serial: u64, time_ms: i64) -> Self {
        let output = Json::list(response.get("output").items());
        let mut names = vec![Name::of_response(owner, &response.get("id").text())];
        names.extend(named_items(&output).map(|(id, _)| Name::of_item(owner, &id)));
        let texts = Texts {
            input: Json::list(input).into_bytes(),
            output: output.into_bytes(),
            envelope: response.with("output", Json::list::<Json>([])).into_bytes(),
            ..Texts::default()
        };
        let follows = last_id_among(input).map(|id| Name::of_item(owner, &id));
        Self { serial, time_ms, owner: owner.into(), names, follows, texts, ..Self::default() }
    }
}
