//! Keys, of which only the hashes are kept.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use arc_swap::ArcSwapOption;
use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// A key's SHA-256. The time that comparing two takes tells nothing of a key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyHash([u8; 32]);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(digest(&SHA256, key).as_ref());
        Self(bytes)
    }

    /// Its first 64 bits.
    pub fn start(self) -> u64 {
        self.0.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }

    pub(super) fn of_written(key: &str) -> Result<Self, &'static str> {
        let key = key.trim();
        let is_usable = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        is_usable.then(|| Self::of(key.as_bytes())).ok_or("a key is one word of ASCII, and not empty")
    }

    pub(super) fn from_hex(text: &str) -> Result<Self, &'static str> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.trim(), &mut bytes)
            .map_err(|_| "expected 64 hexadecimal digits, as `printf %s \"$KEY\" | sha256sum` prints them")?;
        if Self(bytes) == Self::of(b"") { Err("this is the hash of an empty key") } else { Ok(Self(bytes)) }
    }
}

impl Serialize for KeyHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(self.0))
    }
}

impl<'de> Deserialize<'de> for KeyHash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_hex(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// A key of the config. It can be revoked while that config is in use.
pub struct Secret {
    /// `None` while its file is gone.
    hash: ArcSwapOption<KeyHash>,
    /// The config's files no longer have it.
    is_unlisted: AtomicBool,
}

impl Secret {
    pub(super) fn new(hash: Option<KeyHash>) -> Self {
        Self { hash: hash.map(Arc::new).into(), is_unlisted: AtomicBool::new(false) }
    }

    pub fn is(&self, hash: KeyHash) -> bool {
        self.hash() == Some(hash) && !self.is_unlisted.load(Ordering::Relaxed)
    }

    pub fn hash(&self) -> Option<KeyHash> {
        self.hash.load().as_deref().copied()
    }

    /// Returns whether that is a change.
    pub(super) fn replace(&self, hash: Option<KeyHash>) -> bool {
        self.hash.swap(hash.map(Arc::new)).as_deref() != hash.as_ref()
    }

    /// Returns whether that revokes it.
    pub(super) fn set_listed(&self, is_listed: bool) -> bool {
        !self.is_unlisted.swap(!is_listed, Ordering::Relaxed) && !is_listed
    }
}
