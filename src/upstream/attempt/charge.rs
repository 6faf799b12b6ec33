//! What a call is charged: what the backend reported, and estimates for what it did not. A refusal costs nothing.

use pointsman_config::Price;
use pointsman_wire::{
    Usage,
    relay::{Kind, Meter},
};

use super::{Attempt, Prompt};
use crate::outcome::Outcome;

pub struct Charge {
    pub usage: Usage,
    pub units: Option<f64>,
    pub cost: Option<f64>,
    pub is_estimated: bool,
}

impl Attempt {
    pub(super) fn charge(&self, outcome: Outcome) -> Charge {
        let has_error_status = self.status.is_some_and(|status| !status.is_success());
        let was_refused = has_error_status || (self.is_refused && self.estimated_output == 0);
        let did_work = !was_refused && self.progress.is_sent && outcome != Outcome::Stale;
        let price = self.backend().price_for(self.clients_model.as_deref().unwrap_or_default());
        let usage = match &self.prompt {
            _ if !did_work => self.reported,
            Prompt::Relayed(meter) => return of_relayed(meter, price),
            _ => self.tokens(outcome),
        };
        Charge { usage, units: None, cost: price.map(|price| price.of(usage)), is_estimated: usage != self.reported }
    }

    fn tokens(&self, outcome: Outcome) -> Usage {
        let Usage { prompt, completion, .. } = self.reported;
        let is_final = outcome == Outcome::Ok && completion > 0;
        Usage {
            prompt: if prompt > 0 { prompt } else { self.prompt_tokens().max(1) as u64 },
            completion: if is_final { completion } else { completion.max(self.estimated_output) },
            ..self.reported
        }
    }

    pub(super) fn prompt_tokens(&self) -> usize {
        match &self.prompt {
            Prompt::Request(request) => request.estimated_tokens(),
            Prompt::Tokens(tokens) => *tokens,
            Prompt::Relayed(_) => 0,
        }
    }
}

fn of_relayed(meter: &Meter, price: Option<&Price>) -> Charge {
    let price = price.filter(|price| price.covers(meter.kind));
    let (measure, is_estimated) = meter.charge(Price::counts_tokens(price, meter.kind));
    // No provider says how long its speech is.
    let is_by_length = |price: &Price| price.rates.characters.is_none() && price.rates.minute.is_some();
    let is_estimated = is_estimated || (meter.kind == Kind::Speech && price.is_some_and(is_by_length));
    let cost = price.map(|price| price.of_relayed(measure, &meter.picture));
    Charge { usage: measure.usage, units: measure.units.count(), cost, is_estimated }
}
