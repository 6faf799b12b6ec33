//! The store's keys, all in memory, so that checking one never waits.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use foldhash::fast::RandomState;
use parking_lot::RwLock;

use pointsman_base::clock::unix_time_ms;
use pointsman_config::{ApiKey, Config, KeyHash, SIGNED_IN};
use pointsman_context::storage::ChangeLog;

use super::{Change, Deed, StoredKey, time_text};

pub struct Keyring {
    pub(super) log: Arc<dyn ChangeLog>,
    pub(super) keys: RwLock<Keys>,
    /// The last entry that `keys` reflects. It is held while the log is read on or added to.
    pub(super) position: tokio::sync::Mutex<u64>,
}

#[derive(Default)]
pub(super) struct Keys {
    pub by_name: BTreeMap<Arc<str>, Arc<StoredKey>>,
    /// By the start of each hash, which keeps the table small enough for the processor's cache.
    by_hash: HashMap<u64, Arc<StoredKey>, RandomState>,
    /// Each team's name is in memory once.
    teams: HashSet<Arc<str>>,
    /// There has been a key, even if none is left.
    pub was_used: bool,
}

impl Keys {
    pub fn apply(&mut self, change: &Change) {
        match &change.key {
            Some(key) => self.put(key.clone()),
            None if change.action == Deed::RevokeKey => self.remove(&change.subject),
            None => {}
        }
    }

    pub fn put(&mut self, mut key: StoredKey) {
        self.remove(&key.name);
        if let Some(team) = &mut key.terms.team {
            *team = self.teams.get(team).unwrap_or(team).clone();
            self.teams.insert(team.clone());
        }
        let key = Arc::new(key);
        self.by_hash.extend(key.hashes().map(|hash| (hash.start(), key.clone())));
        self.by_name.insert(key.name.clone(), key);
        self.was_used = true;
    }

    fn remove(&mut self, name: &str) {
        for hash in self.by_name.remove(name).iter().flat_map(|key| key.hashes()) {
            self.by_hash.remove(&hash.start());
        }
    }
}

/// Why a key that the gateway knows does not let its holder in. Each is a sentence for the client.
pub enum NoAccess {
    Ended(String),
    Unusable(String),
}

impl Keyring {
    /// It is empty until `load` has been called.
    pub fn new(log: Arc<dyn ChangeLog>) -> Self {
        Self { log, keys: RwLock::default(), position: Default::default() }
    }

    /// Revoking the last key does not open a gateway, unless its config asks for that.
    pub fn closes(&self, config: &Config) -> bool {
        let keys = self.keys.read();
        !keys.by_name.is_empty() || (keys.was_used && !config.server.allow_anonymous)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.read().by_name.is_empty()
    }

    /// Among the config's keys and the store's. `None` for one that is unknown or revoked.
    pub fn find(&self, hash: KeyHash, config: &Config) -> Option<Result<Arc<ApiKey>, NoAccess>> {
        let key = match config.server.api_keys.find(hash) {
            Some(listed) => Ok(listed.clone()),
            None => {
                let stored = self
                    .keys
                    .read()
                    .by_hash
                    .get(&hash.start())
                    .filter(|key| key.hashes().any(|own| own == hash))
                    .cloned()?;
                usable(&stored, hash, config)
            }
        };
        Some(key.and_then(|key| match key.expires_ms.filter(|time| *time <= unix_time_ms()) {
            Some(time) => Err(NoAccess::Ended(format!("The key expired at {}.", time_text(time)))),
            None => Ok(key),
        }))
    }

    pub fn named(&self, name: &str) -> Option<Arc<StoredKey>> {
        self.keys.read().by_name.get(name).cloned()
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Arc<StoredKey>> {
        self.keys.read().by_name.values().cloned().collect()
    }

    /// The key of a past request, as this config has it. `team` is the one that it had then.
    pub fn recall(&self, name: &str, team: Option<&str>, config: &Config) -> Option<Arc<ApiKey>> {
        if let Some(listed) = config.server.api_keys.named(name) {
            return Some(listed.clone());
        }
        let key = match name {
            SIGNED_IN => ApiKey::plain(name.into(), team.and_then(|team| config.server.teams.get(team).cloned())),
            _ => self.named(name).and_then(|stored| config.key_with(&stored.name, &stored.terms).ok())?,
        };
        Some(Arc::new(key))
    }
}

fn usable(stored: &StoredKey, hash: KeyHash, config: &Config) -> Result<Arc<ApiKey>, NoAccess> {
    if let Some(earlier) = stored.earlier.as_ref().filter(|it| it.sha256 == hash && it.until_ms <= unix_time_ms()) {
        let end = time_text(earlier.until_ms);
        return Err(NoAccess::Ended(format!("The key has been replaced by a new one, and ended at {end}.")));
    }
    let key = config.key_with(&stored.name, &stored.terms);
    key.map(Arc::new).map_err(|cause| NoAccess::Unusable(format!("The key cannot be used, because {cause}.")))
}
