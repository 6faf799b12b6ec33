//! A serving gateway's dealings with the log of changes: it follows the log, and writes admins' changes to it.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use pointsman_base::{
    background::{Chore, Round},
    error::{ApiError, Fault},
    write_together::SharedWrites,
};

use super::{Change, Edit, Edited, Keyring, edits::Order};
use crate::gateway::Gateway;

const POLL: Duration = Duration::from_millis(250);
const REMOTE_POLL: Duration = Duration::from_secs(1);
/// A look that hangs is given up and made again, so that it keeps no revocation waiting. What it has read is kept.
const LONGEST_LOOK: Duration = Duration::from_secs(5);
const LONGEST_WRITE: Duration = Duration::from_secs(20);
const MAX_WAITING: usize = 1024;

pub struct KeyOffice {
    keyring: Arc<Keyring>,
    writes: SharedWrites<Order, Result<Edited, ApiError>>,
}

impl KeyOffice {
    pub fn start(gateway: &Arc<Gateway>) -> Self {
        let services = &gateway.services;
        let pause = if services.store.upkeep.is_remote() { REMOTE_POLL } else { POLL };
        services.background.repeat(Following { keyring: services.keyring.clone(), pause });
        let writing = gateway.clone();
        let write = move |orders: Vec<Order>| {
            let keyring = writing.services.keyring.clone();
            let config = writing.snapshot().config.clone();
            async move { keyring.edit_all(&orders, &config).await }
        };
        Self {
            keyring: services.keyring.clone(),
            writes: SharedWrites::start(&services.background, MAX_WAITING, write),
        }
    }

    pub async fn edit(&self, by: &Arc<str>, name: &str, edit: Edit) -> Result<Edited, ApiError> {
        let writing = self.writes.write(Order { by: by.clone(), name: name.into(), edit });
        let slow =
            |_| ApiError::unavailable("store_unavailable", "The change is not confirmed: the store is too slow.");
        let outcome = timeout(LONGEST_WRITE, writing).await.map_err(slow)?;
        outcome.unwrap_or_else(|| Err(ApiError::overloaded("changes to keys")))
    }

    /// For a change to something other than a key, before it is made. So hanging up leaves no change unrecorded.
    pub async fn record(&self, change: Change) -> Result<(), ApiError> {
        let written = timeout(LONGEST_WRITE, self.keyring.record(change)).await;
        written.unwrap_or_else(|_| Err(Fault::new("the store is too slow"))).map_err(|fault| {
            ApiError::unavailable(
                "store_unavailable",
                format!("The change cannot be recorded, so it is not made: {fault}."),
            )
        })
    }
}

struct Following {
    keyring: Arc<Keyring>,
    pause: Duration,
}

impl Chore for Following {
    async fn work(&mut self) -> Result<(), Fault> {
        let looking = timeout(LONGEST_LOOK, self.keyring.catch_up()).await;
        looking.unwrap_or_else(|_| Err(Fault::new("the store is too slow")))
    }

    async fn rest(&mut self, last: Round) {
        sleep(self.pause.saturating_sub(last.took).max(POLL)).await;
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("changes to the store's keys are not seen for now, and the known keys go on working: {fault}");
    }

    fn report_recovery(&self) {
        tracing::info!("changes to the store's keys are seen again");
    }
}
