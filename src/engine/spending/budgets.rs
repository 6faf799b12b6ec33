//! What each key has spent: this process's own count, and all the others' from the ledger.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime};
use http::StatusCode;
use parking_lot::RwLock;
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep, timeout, timeout_at},
};

use pointsman_base::{
    background::{Chore, Round},
    clock::{DAY_MS, unix_time_ms},
    error::{ApiError, Fault},
};
use pointsman_config::{ApiKey, KeyBudget, Period, RouteId};
use pointsman_context::{RequestContext, accounts::DailyCosts, storage::Tail};

use super::holds::{Hold, Holds, Likely};
use crate::gateway::Gateway;

const POLL: Duration = Duration::from_secs(1);
const REMOTE_POLL: Duration = Duration::from_millis(2500);
/// Each look at a remote store is a paid request, so it is looked at only this often while no budget is asked about.
const IDLE_POLL: Duration = Duration::from_secs(30);
/// How long requests wait for the first reading. After that, a slow store holds up none.
const FIRST_WAIT: Duration = Duration::from_secs(15);

/// How long a request waits for room that the key's open requests hold. Most of them cost less than they hold.
const ROOM_WAIT: Duration = Duration::from_secs(3);

pub enum Admission {
    /// With its likely cost held, if the key has a budget.
    Granted(Option<Hold>),
    /// The budget has no room, so this route must answer. The error is for work that no other route could do.
    Diverted(RouteId, ApiError),
}

pub struct Budgets {
    gateway: Arc<Gateway>,
    of_others: RwLock<DailyCosts>,
    was_read: SetOnce<()>,
    was_asked: AtomicBool,
    holds: Arc<Holds>,
}

impl Budgets {
    pub(super) fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        let budgets = Arc::new(Self {
            gateway: gateway.clone(),
            of_others: RwLock::default(),
            was_read: SetOnce::new(),
            was_asked: AtomicBool::new(false),
            holds: Arc::default(),
        });
        gateway.services.background.repeat(OthersSpending {
            budgets: budgets.clone(),
            tail: Tail::default(),
            read_at: None,
        });
        budgets
    }

    /// A request is admitted while what the key has spent, with what its open requests hold, is under the amount.
    pub async fn admit(
        &self,
        key: &ApiKey,
        likely: impl FnOnce() -> Likely,
        context: &Arc<RequestContext>,
    ) -> Result<Admission, ApiError> {
        let Some(budget) = key.budget else { return Ok(Admission::Granted(None)) };
        self.await_first_reading().await;
        let room = || self.room(&key.name, budget);
        let likely = likely();
        let deadline = Instant::now() + ROOM_WAIT;
        let error = loop {
            let eased = self.holds.eased();
            if let Some(hold) = self.holds.take(&key.name, room, likely, context) {
                return Ok(Admission::Granted(Some(hold)));
            }
            if room() <= 0.0 {
                break refusal(budget);
            }
            if Instant::now() >= deadline {
                break all_held(budget);
            }
            let _ = Box::pin(timeout_at(deadline, eased)).await;
        };
        match budget.then {
            Some(route) => Ok(Admission::Diverted(route, error)),
            None => Err(error),
        }
    }

    /// The refusal that `admit` is sure to give, for a request whose cost is not yet known.
    pub fn refuse_if_spent(&self, key: &ApiKey) -> Result<(), ApiError> {
        let spent = key.budget.filter(|budget| budget.then.is_none() && self.room(&key.name, *budget) <= 0.0);
        spent.map_or(Ok(()), |budget| Err(refusal(budget)))
    }

    /// Each key that has a budget, with what it has spent of it.
    pub fn all(&self) -> Vec<(Arc<str>, KeyBudget, f64)> {
        let snapshot = self.gateway.snapshot();
        let by_name: indexmap::IndexMap<_, _> = snapshot.config.server.budgets().collect();
        by_name.into_iter().map(|(name, budget)| (name.clone(), budget, self.spent(name, budget))).collect()
    }

    /// Sets the gauges, at each scrape.
    pub fn measure(&self) {
        let gauge = &self.gateway.services.metrics.budget_used;
        gauge.reset();
        for (name, budget, spent) in self.all() {
            gauge.with_label_values(&[&*name]).set(if budget.amount > 0.0 { spent / budget.amount } else { 1.0 });
        }
    }

    async fn await_first_reading(&self) {
        if !self.was_asked.load(Ordering::Relaxed) {
            self.was_asked.store(true, Ordering::Relaxed);
        }
        if !self.was_read.initialized() {
            let _ = Box::pin(timeout(FIRST_WAIT, self.was_read.wait())).await;
            let _ = self.was_read.set(());
        }
    }

    fn room(&self, key: &str, budget: KeyBudget) -> f64 {
        // Ten calls of 0.1 add up to a little less than 1.
        budget.amount * (1.0 - 1e-9) - self.spent(key, budget)
    }

    fn spent(&self, key: &str, budget: KeyBudget) -> f64 {
        let first_day = start_ms(period_around(today(), budget.per).0) / DAY_MS;
        let of_others = self.of_others.read().since(key, first_day);
        of_others + self.gateway.services.metrics.ledger.spent().since(key, first_day)
    }
}

/// Reads what other gateways, past and present, have added to the ledger.
struct OthersSpending {
    budgets: Arc<Budgets>,
    tail: Tail,
    read_at: Option<Instant>,
}

impl Chore for OthersSpending {
    async fn work(&mut self) -> Result<(), Fault> {
        let budgets = &self.budgets;
        let store = &budgets.gateway.services.store;
        let has_budgets = budgets.gateway.snapshot().config.server.budgets().next().is_some();
        let is_idle = store.upkeep.is_remote() && !budgets.was_asked.swap(false, Ordering::Relaxed);
        let is_recent = self.read_at.is_some_and(|time| time.elapsed() < IDLE_POLL);
        if !has_budgets || (is_idle && is_recent) {
            return Ok(());
        }
        let month_start = start_ms(period_around(today(), Period::Month).0);
        let read = store.ledger.new_costs(&mut self.tail, month_start).await;
        let absorbed = read.map(|costs| budgets.of_others.write().absorb(costs));
        self.read_at = Some(Instant::now());
        let _ = budgets.was_read.set(());
        absorbed
    }

    async fn rest(&mut self, _: Round) {
        sleep(if self.budgets.gateway.services.store.upkeep.is_remote() { REMOTE_POLL } else { POLL }).await;
    }

    fn report_failure(&self, fault: &Fault) {
        tracing::warn!("budgets miss what other gateways spend for now: {fault}");
    }
}

fn refusal(budget: KeyBudget) -> ApiError {
    let amount = budget.amount;
    let per = budget.per.name();
    let next = period_around(today(), budget.per).1;
    let message = format!("This key has spent its budget of {amount} a {per}. It starts again on {next} at 00:00 UTC.");
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", message).without_retry()
}

fn all_held(budget: KeyBudget) -> ApiError {
    let message = format!(
        "This key's open requests may spend all that is left of its budget of {} a {}. Try again once they have ended.",
        budget.amount,
        budget.per.name()
    );
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "budget_reserved", message).with_header("retry-after", "1")
}

fn today() -> NaiveDate {
    DateTime::from_timestamp_millis(unix_time_ms()).unwrap_or_default().date_naive()
}

pub(super) fn start_ms(day: NaiveDate) -> i64 {
    day.and_time(NaiveTime::MIN).and_utc().timestamp_millis()
}

/// The first day of the period that holds `day`, and of the next.
fn period_around(day: NaiveDate, period: Period) -> (NaiveDate, NaiveDate) {
    match period {
        Period::Day => (day, day.succ_opt().unwrap_or(day)),
        Period::Month => {
            let first = day.with_day(1).unwrap_or(day);
            (first, first + Months::new(1))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_counts_only_its_own_days() {
        let day = |text: &str| text.parse::<NaiveDate>().unwrap();
        assert_eq!(period_around(day("2028-02-29"), Period::Day), (day("2028-02-29"), day("2028-03-01")));
        assert_eq!(period_around(day("2027-12-31"), Period::Month), (day("2027-12-01"), day("2028-01-01")));
        let mut costs = DailyCosts::default();
        let new_year = start_ms(day("2028-01-01"));
        for (offset, cost) in [(-1, 1.0), (0, 2.0), (DAY_MS, 4.0)] {
            costs.add("a", new_year + offset, cost);
        }
        assert_eq!([0, 1].map(|later| costs.since("a", new_year / DAY_MS + later)), [6.0, 4.0]);
    }
}
