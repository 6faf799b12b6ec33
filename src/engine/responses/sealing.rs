//! Encrypts a private response under its own id. The client has that id, and the store has only a hash of it.

use std::sync::LazyLock;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;

use pointsman_context::storage::{Head, StoredResponse, Texts};
use pointsman_wire::{Json, named_items};

/// Some servers number their responses, so a shorter id could be guessed. Its key takes this process's secret as well,
/// and no other process can open it.
const MIN_RANDOM_ID_BYTES: usize = 24;
static PROCESS_SECRET: LazyLock<Option<[u8; 32]>> = LazyLock::new(|| {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret).ok().map(|()| secret)
});

fn key_for(owner: &str, id: &str) -> Option<RandomizedNonceKey> {
    let mut hasher = blake3::Hasher::new_derive_key("pointsman 2026 sealed responses");
    hasher.update(owner.as_bytes()).update(b"\0").update(id.as_bytes());
    if id.len() < MIN_RANDOM_ID_BYTES {
        hasher.update(PROCESS_SECRET.as_ref()?);
    }
    RandomizedNonceKey::new(&AES_256_GCM, hasher.finalize().as_bytes()).ok()
}

fn seal(key: &RandomizedNonceKey, text: &[u8]) -> Option<Bytes> {
    let mut bytes = text.to_vec();
    let nonce = key.seal_in_place_append_tag(Aad::empty(), &mut bytes).ok()?;
    bytes.extend_from_slice(nonce.as_ref());
    Some(bytes.into())
}

fn open(key: &RandomizedNonceKey, sealed: &[u8]) -> Option<Bytes> {
    let (text, nonce) = sealed.split_last_chunk::<NONCE_LEN>()?;
    let mut text = text.to_vec();
    let length = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut text).ok()?.len();
    text.truncate(length);
    Some(text.into())
}

/// Each output item is sealed under its own id as well, so that its id opens nothing else.
pub fn sealed(row: StoredResponse, response: &Json, parent_id: Option<&str>) -> Option<StoredResponse> {
    let key = key_for(&row.owner, &response.get("id").text())?;
    let mut items = Vec::new();
    for (id, item) in named_items(&response.get("output")) {
        items.push(BASE64_STANDARD.encode(seal(&key_for(&row.owner, &id)?, item.bytes())?));
    }
    let texts = Texts {
        input: seal(&key, &row.texts.input)?,
        output: seal(&key, &row.texts.output)?,
        envelope: seal(&key, &row.texts.envelope)?,
        parent_id: seal(&key, parent_id.unwrap_or_default().as_bytes())?,
        items: items.join("\n").into(),
    };
    // With a hash of the input, a guess at it could be checked.
    Some(StoredResponse { is_sealed: true, digest: 0, texts, ..row })
}

pub fn opened_item(items: &[u8], owner: &str, id: &str) -> Option<Json> {
    let key = key_for(owner, id)?;
    let mut lines = items.split(|byte| *byte == b'\n');
    Json::parse(&lines.find_map(|line| open(&key, &BASE64_STANDARD.decode(line).ok()?))?)
}

/// Reads the texts of one turn, sealed or not.
pub struct Opener(Option<RandomizedNonceKey>);

impl Opener {
    /// A sealed turn needs its id.
    pub fn of(head: Head, owner: &str, id: Option<&str>) -> Option<Self> {
        Some(Self(if head.is_sealed { Some(key_for(owner, id?)?) } else { None }))
    }

    pub fn json(&self, stored: &Bytes) -> Option<Json> {
        Json::parse(&self.bytes(stored)?)
    }

    pub fn text(&self, stored: &Bytes) -> Option<String> {
        String::from_utf8(self.bytes(stored)?.into()).ok()
    }

    fn bytes(&self, stored: &Bytes) -> Option<Bytes> {
        self.0.as_ref().map_or_else(|| Some(stored.clone()), |key| open(key, stored))
    }
}
