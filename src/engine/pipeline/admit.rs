//! The phase that holds a request against the budgets and rate limits of its user, its key and its team.

use pointsman_base::error::ApiError;
use pointsman_config::Config;

use super::{Conversation, Embeddings, Engine, Origin, Task};
use crate::spending::{Admission, Demand, Hold, Likely, Reservation};

/// What a request has taken of its limits. It must outlive the request's record.
#[derive(Default)]
pub struct Allowance {
    pub(super) reservation: Option<Box<Reservation>>,
    pub(super) hold: Option<Hold>,
    /// Whether it has been counted against `requests_per_minute` already.
    pub(super) is_counted: bool,
}

impl Engine {
    /// A conversation that a budget has no room for may be diverted to another route.
    pub async fn admit(&self, task: &mut Task, origin: &mut Origin, allowance: &mut Allowance) -> Result<(), ApiError> {
        let Origin { caller, snapshot, context } = origin;
        let config = &snapshot.config;
        if task.may_call_backend() && caller.key.as_ref().is_some_and(|key| key.budgets().next().is_some()) {
            context.trace.attribute(|attribution| attribution.needs_prices = true);
            let admitting = self.ledger.budgets.admit(caller, task.likely_cost(config), context);
            let Admission { hold, diversion } = admitting.await?;
            allowance.hold = hold;
            match diversion {
                Some((_, refusal)) if matches!(task, Task::Embed(_) | Task::Relay(_)) => return Err(refusal),
                diversion => caller.diverted_to = diversion.map(|(route, _)| route),
            }
        }
        if caller.key.is_some() && !matches!(task, Task::CountTokens(_)) {
            let reserving =
                self.limiter.admit(&config.server, caller, allowance.is_counted, || task.prompt_tokens(), context);
            allowance.reservation = Box::pin(reserving).await?;
        }
        if let Task::Answer(Conversation { asked: Some(asked), .. }) = task {
            self.responses.admit(asked, config).await?;
        }
        if let Task::Answer(_) | Task::Explain(_) = task {
            self.learner.note_traffic();
        }
        Ok(())
    }
}

impl Task {
    fn may_call_backend(&self) -> bool {
        match self {
            Self::Answer(_) | Self::Explain(_) | Self::Compact(_) | Self::Relay(_) => true,
            Self::Embed(embeddings) => !embeddings.chosen.backends.is_empty(),
            Self::CountTokens(_) | Self::Feedback(_) => false,
        }
    }

    /// Only the tokens of deciding count against the key of a dry run, so nothing is held for one.
    fn likely_cost(&mut self, config: &Config) -> Likely {
        match self {
            Self::Answer(conversation) | Self::Compact(conversation) => {
                conversation.demand = Demand::of(&conversation.request);
                conversation.demand.on(&config.backends)
            }
            Self::Embed(Embeddings { request, chosen }) => {
                Demand::of_embeddings(request.estimated_tokens(), &chosen.model).on(&chosen.backends)
            }
            Self::Relay(relay) => Likely::of_relayed(&relay.meter, &relay.chosen.model, &relay.chosen.backends),
            Self::Explain(_) | Self::CountTokens(_) | Self::Feedback(_) => Likely::default(),
        }
    }

    fn prompt_tokens(&self) -> usize {
        match self {
            Self::Answer(conversation) | Self::Explain(conversation) | Self::Compact(conversation) => {
                conversation.request.estimated_tokens()
            }
            Self::Embed(embeddings) => embeddings.request.estimated_tokens(),
            Self::Relay(relay) => relay.meter.likely(relay.meter.kind.is_textual()).usage.prompt as usize,
            Self::CountTokens(_) | Self::Feedback(_) => 0,
        }
    }
}
