//! What each key has spent: this process's own count, and all the others' from the ledger.

use std::{
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime};
use http::StatusCode;
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep, timeout},
};

use crate::{
    config::{ApiKey, KeyBudget, Period, RouteId},
    error::ApiError,
    gateway::Gateway,
    store::Tail,
    telemetry::{DAY_MS, DailyCosts},
    wire::unix_time_ms,
};

const POLL: Duration = Duration::from_secs(1);
/// Each look at a remote store is a paid request, so it is looked at only this often while no budget is asked about.
const IDLE_POLL: Duration = Duration::from_secs(30);
/// How long requests wait for the first reading. After that, a slow store holds up none.
const FIRST_WAIT: Duration = Duration::from_secs(15);

pub struct Budgets {
    gateway: Arc<Gateway>,
    of_others: RwLock<DailyCosts>,
    was_read: SetOnce<()>,
    was_asked: AtomicBool,
}

impl Budgets {
    pub(super) fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        let (of_others, was_read, was_asked) = Default::default();
        let budgets = Arc::new(Self { gateway: gateway.clone(), of_others, was_read, was_asked });
        tokio::spawn(budgets.clone().follow());
        budgets
    }

    /// The route that must answer because the key's budget is spent, or the refusal if it names none.
    pub async fn admit(&self, key: &ApiKey) -> Result<Option<RouteId>, ApiError> {
        let Some(budget) = self.spent_budget(key).await else { return Ok(None) };
        budget.then.map(Some).ok_or_else(|| refusal(budget))
    }

    /// For work that no other route could do.
    pub async fn admit_or_refuse(&self, key: &ApiKey) -> Result<(), ApiError> {
        self.spent_budget(key).await.map(refusal).map_or(Ok(()), Err)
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

    async fn spent_budget(&self, key: &ApiKey) -> Option<KeyBudget> {
        let budget = key.budget?;
        if !self.was_asked.load(Ordering::Relaxed) {
            self.was_asked.store(true, Ordering::Relaxed);
        }
        if !self.was_read.initialized() {
            let _ = Box::pin(timeout(FIRST_WAIT, self.was_read.wait())).await;
            let _ = self.was_read.set(());
        }
        // Ten calls of 0.1 add up to a little less than 1.
        (self.spent(&key.name, budget) >= budget.amount * (1.0 - 1e-9)).then_some(budget)
    }

    fn spent(&self, key: &str, budget: KeyBudget) -> f64 {
        let first_day = start_ms(period_around(today(), budget.per).0) / DAY_MS;
        let of_others = self.of_others.read().unwrap_or_else(PoisonError::into_inner).since(key, first_day);
        of_others + self.gateway.services.metrics.ledger.spent().since(key, first_day)
    }

    async fn follow(self: Arc<Self>) {
        let (store, mut tail) = (&self.gateway.services.store, Tail::default());
        let (mut read_at, mut is_failing) = (None::<Instant>, false);
        loop {
            let has_budgets = self.gateway.snapshot().config.server.budgets().next().is_some();
            let is_idle = store.is_remote() && !self.was_asked.swap(false, Ordering::Relaxed);
            if has_budgets && (!is_idle || read_at.is_none_or(|time| time.elapsed() >= IDLE_POLL)) {
                let read = store.ledger.new_costs(&mut tail, start_ms(period_around(today(), Period::Month).0)).await;
                let had_failed = std::mem::replace(&mut is_failing, read.is_err());
                match read {
                    Ok(costs) => self.of_others.write().unwrap_or_else(PoisonError::into_inner).absorb(costs),
                    Err(_) if had_failed => {}
                    Err(fault) => tracing::warn!("budgets miss what other gateways spend for now: {fault}"),
                }
                read_at = Some(Instant::now());
                let _ = self.was_read.set(());
            }
            sleep(POLL).await;
        }
    }
}

fn refusal(budget: KeyBudget) -> ApiError {
    let (amount, per, next) = (budget.amount, budget.per.name(), period_around(today(), budget.per).1);
    let message = format!("This key has spent its budget of {amount} a {per}. It starts again on {next} at 00:00 UTC.");
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", message).without_retry()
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
        let (mut costs, new_year) = (DailyCosts::default(), start_ms(day("2028-01-01")));
        [(-1, 1.0), (0, 2.0), (DAY_MS, 4.0)]
            .into_iter()
            .for_each(|(offset, cost)| costs.add("a", new_year + offset, cost));
        assert_eq!([0, 1].map(|later| costs.since("a", new_year / DAY_MS + later)), [6.0, 4.0]);
    }
}
