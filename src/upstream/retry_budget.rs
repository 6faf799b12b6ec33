//! Bounds retries to a share of the traffic, so that an outage is not met with a multiple of the load.

use parking_lot::Mutex;

use pointsman_config::Failover;

/// What has been spent of the reserve. Each first attempt pays a little back.
#[derive(Default)]
pub struct RetryBudget(Mutex<f64>);

impl RetryBudget {
    pub fn earn(&self, policy: &Failover) {
        let mut spent = self.0.lock();
        *spent = (*spent - policy.retry_ratio).max(0.0);
    }

    pub fn spend(&self, policy: &Failover) -> bool {
        let mut spent = self.0.lock();
        let allowed = *spent + 1.0 <= policy.retry_reserve as f64;
        *spent += f64::from(allowed);
        allowed
    }
}
