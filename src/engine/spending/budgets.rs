//! Holds a request against the budgets of its user, its key and its team.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use tokio::time::{Instant, timeout_at};

use pointsman_base::error::ApiError;
use pointsman_config::{Budget, RouteId};
use pointsman_context::{
    RequestContext,
    accounts::{Calendar, Payer},
};
use pointsman_routing::Caller;

use super::{
    holds::{Hold, Holds, Likely},
    others::OthersSpending,
};
use crate::gateway::Gateway;

/// How long a request waits for room that open requests hold. Most of them cost less than they hold.
const ROOM_WAIT: Duration = Duration::from_secs(3);

pub struct Admission {
    /// Its likely cost, held against each budget that has room.
    pub hold: Option<Hold>,
    /// A budget has no room, so this route must answer. The error is for work that no other route could do.
    pub diversion: Option<(RouteId, ApiError)>,
}

pub struct Budgets {
    pub(super) gateway: Arc<Gateway>,
    pub(super) others: Arc<OthersSpending>,
    holds: Arc<Holds>,
}

impl Budgets {
    pub(super) fn start(gateway: &Arc<Gateway>) -> Arc<Self> {
        Arc::new(Self { gateway: gateway.clone(), others: OthersSpending::start(gateway), holds: Holds::new() })
    }

    /// A request is admitted while, for each budget, what is spent and what open requests hold is under the amount.
    pub async fn admit(
        &self,
        caller: &Caller,
        likely: Likely,
        context: &Arc<RequestContext>,
    ) -> Result<Admission, ApiError> {
        self.others.await_first_reading().await;
        let mut budgets = self.of(caller);
        let mut diversion = None;
        let deadline = Instant::now() + ROOM_WAIT;
        while !budgets.is_empty() {
            let eased = self.holds.eased();
            let full = match self.holds.take(&budgets, |payer, budget| self.room(payer, budget), likely, context) {
                Ok(hold) => return Ok(Admission { hold: Some(hold), diversion }),
                Err(position) => position,
            };
            let spent = budgets.iter().position(|(payer, budget)| self.room(*payer, *budget) <= 0.0);
            if spent.is_none() && Instant::now() < deadline {
                let _ = Box::pin(timeout_at(deadline, eased)).await;
                continue;
            }
            let (payer, budget) = budgets.remove(spent.unwrap_or(full));
            let error = if spent.is_some() { refusal(payer, budget) } else { all_held(payer, budget) };
            // The other budgets still apply to the route that takes over.
            match budget.then {
                Some(route) => diversion = diversion.or(Some((route, error))),
                None => return Err(error),
            }
        }
        Ok(Admission { hold: None, diversion })
    }

    /// The refusal that `admit` is sure to give, for a request whose cost is not yet known.
    pub fn refuse_if_spent(&self, caller: &Caller) -> Result<(), ApiError> {
        let is_final = |(payer, budget): &(Payer, Budget)| budget.then.is_none() && self.room(*payer, *budget) <= 0.0;
        self.of(caller).into_iter().find(is_final).map_or(Ok(()), |(payer, budget)| Err(refusal(payer, budget)))
    }

    /// The narrowest first. A `then` that the caller may not use is left out.
    fn of<'a>(&self, caller: &'a Caller) -> Vec<(Payer<'a>, Budget)> {
        let payers = caller.key.iter().flat_map(|key| Payer::with_caps(key, caller.user.as_deref()));
        let budgets = payers.filter_map(|(payer, caps)| {
            let budget = caps.budget?;
            let then = budget.then.filter(|route| caller.allows(*route));
            Some((self.gateway.services.metrics.ledger.spent().counted_as(payer), Budget { then, ..budget }))
        });
        budgets.collect()
    }

    fn room(&self, payer: Payer, budget: Budget) -> f64 {
        let calendar = Calendar::now();
        let spent = self.gateway.services.metrics.ledger.spent().by(payer, budget.per, calendar);
        // Ten calls of 0.1 add up to a little less than 1.
        budget.amount * (1.0 - 1e-9) - spent
    }
}

fn refusal(payer: Payer, budget: Budget) -> ApiError {
    let message = format!(
        "{} has spent its budget of {} a {}. It starts again on {} at 00:00 UTC.",
        payer.in_words(),
        budget.amount,
        budget.per.name(),
        Calendar::now().next(budget.per)
    );
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", message).without_retry()
}

fn all_held(payer: Payer, budget: Budget) -> ApiError {
    let message = format!(
        "{} has open requests that may spend all that is left of its budget of {} a {}. Try again once they have ended.",
        payer.in_words(),
        budget.amount,
        budget.per.name()
    );
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "budget_reserved", message).with_header("retry-after", "1")
}
