//! Calls that no client waits for.

use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Default)]
pub struct Background {
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Background {
    pub fn spawn(&self, call: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(call));
    }

    /// Returns once every call is cancelled, and its account closed.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
