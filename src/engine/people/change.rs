//! What the log of changes holds. It is stored, so a field's name and meaning must never change.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use pointsman_base::clock::unix_time_ms;
use pointsman_config::{KeyHash, KeyTerms};

/// Every key that the gateway makes begins so. Scanners can look for it, and it is never passed on to a backend.
pub const KEY_PREFIX: &str = "sk-pointsman-";

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredKey {
    pub name: Arc<str>,
    pub sha256: KeyHash,
    /// Of the latest secret, so that a person can tell which one they hold.
    pub ends_in: Box<str>,
    pub created_ms: i64,
    /// The secret before the last rotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Box<EarlierSecret>>,
    pub terms: KeyTerms,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EarlierSecret {
    pub sha256: KeyHash,
    pub until_ms: i64,
}

impl StoredKey {
    pub(super) fn hashes(&self) -> impl Iterator<Item = KeyHash> {
        [self.sha256].into_iter().chain(self.earlier.as_ref().map(|earlier| earlier.sha256))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    AddKey,
    ChangeKey,
    RotateKey,
    RevokeKey,
    AddExamples,
    RemoveExamples,
    Forget,
}

/// One line of an entry. It holds no secret and no message's text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub time_ms: i64,
    pub by: Arc<str>,
    pub action: Deed,
    /// A key's name, or else a few words.
    pub subject: Arc<str>,
    /// The key as the change leaves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<StoredKey>,
}

impl Change {
    pub fn now(by: &Arc<str>, action: Deed, subject: &str) -> Self {
        Self { time_ms: unix_time_ms(), by: by.clone(), action, subject: subject.into(), key: None }
    }
}
