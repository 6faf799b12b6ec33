//! Revokes and rotates keys while no reload does: an edit may be refused, and one that is accepted takes a while.

use std::sync::Arc;

use tokio::{task::spawn_blocking, time::sleep};

use pointsman_base::{
    background::{Chore, Round},
    error::Fault,
};
use pointsman_config::{ListedKeys, Location, Sources};

use super::{
    Gateway,
    watch::{POLL, has_changed},
};

pub struct KeyFollowing {
    gateway: Arc<Gateway>,
    location: Location,
    /// The config's files, and the keys that they list if they have been edited since the start.
    config_files: Sources,
    listed: Option<ListedKeys>,
    key_files: Sources,
    /// Of the config that the keys were last applied to.
    version: u64,
}

impl KeyFollowing {
    pub fn new(gateway: Arc<Gateway>, location: Location, config_files: Sources) -> Self {
        Self { gateway, location, config_files, listed: None, key_files: Sources::default(), version: 0 }
    }
}

impl Chore for KeyFollowing {
    async fn work(&mut self) -> Result<(), Fault> {
        // Taken before the files are looked at, so that what they list is never older than this config.
        let snapshot = self.gateway.snapshot();
        let config = snapshot.config.clone();
        let is_new = std::mem::replace(&mut self.version, snapshot.version) != snapshot.version;
        drop(snapshot);
        let is_edited = has_changed(&self.config_files).await;
        if is_edited {
            let location = self.location.clone();
            let running = config.clone();
            if let Ok((keys, sources)) = spawn_blocking(move || ListedKeys::read(&location, &running)).await {
                self.listed = Some(keys);
                self.config_files = sources;
            }
        }
        if let Some(listed) = &self.listed
            && (is_new || is_edited)
        {
            listed.apply_to(&config);
        }
        if is_new || has_changed(&self.key_files).await {
            self.key_files = spawn_blocking(move || config.reread_keys()).await.unwrap_or_default();
        }
        Ok(())
    }

    async fn rest(&mut self, _: Round) {
        sleep(POLL).await;
    }
}
