//! Gives free memory back to the system. The allocator does so only as it allocates, so at rest it would keep a burst's.

use std::time::Duration;

use tokio::{task::spawn_blocking, time::sleep};

use pointsman_base::{
    background::{Chore, Round},
    error::Fault,
};

const EVERY: Duration = Duration::from_secs(15);

pub struct Trimming;

impl Chore for Trimming {
    async fn work(&mut self) -> Result<(), Fault> {
        let _ = spawn_blocking(|| mimalloc::collect(true)).await;
        Ok(())
    }

    async fn rest(&mut self, _: Round) {
        sleep(EVERY).await;
    }
}
