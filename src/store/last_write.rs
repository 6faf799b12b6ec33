//! The last write of a process that is about to end.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::error::Fault;

const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);

/// No later write would make up for a failure, so this one is tried until its time is up.
pub async fn last_write<T, F: Future<Output = Result<T, Fault>>>(write: impl Fn() -> F) -> Result<(), Fault> {
    let mut failure = Fault::new("the store did not answer in time");
    let trying = async {
        while let Err(fault) = write().await {
            failure = fault;
            sleep(PAUSE).await;
        }
    };
    timeout(PATIENCE, trying).await.map_err(|_| failure)
}
