//! Encrypts a private response under its own id. The client has that id, and the store has only a hash of it.

use std::sync::LazyLock;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, prelude::BASE64_STANDARD};

use pointsman_context::storage::StoredReply;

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

/// A link has no text, and only the id of its response is hidden.
pub fn sealed(row: StoredReply) -> Option<StoredReply> {
    let response_id = StoredReply::sealed_id(&row.response_id);
    if row.json.is_empty() {
        return Some(StoredReply { response_id, ..row });
    }
    let key = key_for(&row.owner, &row.id)?;
    let seal = |text: String| {
        if text.is_empty() {
            return Some(text);
        }
        let mut bytes = text.into_bytes();
        let nonce = key.seal_in_place_append_tag(Aad::empty(), &mut bytes).ok()?;
        bytes.extend_from_slice(nonce.as_ref());
        Some(BASE64_STANDARD.encode(bytes))
    };
    let id = StoredReply::sealed_id(&row.id);
    Some(StoredReply { id, response_id, input: seal(row.input)?, json: seal(row.json)?, owner: row.owner })
}

/// The row with its texts in the clear. Its ids stay as they are stored.
pub fn opened(row: StoredReply, id: &str) -> Option<StoredReply> {
    if !row.is_sealed() {
        return Some(row);
    }
    let key = key_for(&row.owner, id)?;
    let open = |text: &str| {
        if text.is_empty() {
            return Some(String::new());
        }
        let mut bytes = BASE64_STANDARD.decode(text).ok()?;
        let nonce = bytes.split_off(bytes.len().checked_sub(NONCE_LEN)?);
        let text = key.open_in_place(Nonce::try_assume_unique_for_key(&nonce).ok()?, Aad::empty(), &mut bytes).ok()?;
        String::from_utf8(text.into()).ok()
    };
    Some(StoredReply { input: open(&row.input)?, json: open(&row.json)?, ..row })
}
