//! The teacher: a strong model that writes examples for routes, and labels requests. No client's request calls it.

mod briefs;
mod chore;
mod exam;
mod standing;
mod writing;

use std::sync::Arc;

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::{Config, Model, Route, RouteId};
use pointsman_context::{RequestContext, accounts::Purpose, gate::REFUSED, telemetry::Metrics};
use pointsman_upstream::Dispatcher;
use pointsman_wire::Request;

use super::screening::Screened;
use crate::gateway::Services;
pub use briefs::{Draft, LABEL_TOKENS, labelling_brief};
pub use chore::Writing;
pub use exam::{Exam, QUESTIONS};
pub use standing::Standing;
pub use writing::Writer;

pub struct Teacher {
    model: Model,
    dispatcher: Dispatcher,
    metrics: Arc<Metrics>,
}

impl Teacher {
    /// The config's `routing.teacher`.
    pub fn of(config: &Config, services: &Services) -> Result<Self, Fault> {
        let missing = || Fault::new("the config has no teacher. Name a strong backend as `routing.teacher`");
        Ok(Self::new(config.routing.teacher.clone().ok_or_else(missing)?, config, services))
    }

    pub fn new(model: Model, config: &Config, services: &Services) -> Self {
        // The shadows' connections, so that its failures mark no backend as down for clients.
        let dispatcher = Dispatcher::new(services.shadows.upstream.clone(), config);
        Self { model, dispatcher, metrics: services.metrics.clone() }
    }

    pub fn name(&self) -> &str {
        &self.model.backend().name
    }

    /// Asks for `count` examples. The draft holds those that are new and usable.
    pub async fn write(&self, config: &Config, route: &Route, count: usize) -> Result<Draft, Fault> {
        let brief = briefs::writing_brief(config, route, count, self.model.backend());
        let reply = self.ask(brief).await.map_err(|error| self.failed(&error))?;
        Ok(Draft::in_reply(&reply, route, count))
    }

    /// `None` if it names no route, or refuses this one text.
    pub async fn label(&self, config: &Config, request: &Screened) -> Result<Option<RouteId>, Fault> {
        match self.ask(labelling_brief(config, request)).await {
            Ok(reply) => Ok(briefs::label_in(&reply, config)),
            Err(error) if error.code == REFUSED => Ok(None),
            Err(error) => Err(self.failed(&error)),
        }
    }

    async fn ask(&self, brief: Request) -> Result<String, ApiError> {
        let context = || RequestContext::internal(self.metrics.clone());
        self.dispatcher.ask_patiently(&self.model, brief, Purpose::Teacher, context).await
    }

    fn failed(&self, error: &ApiError) -> Fault {
        Fault(format!("the teacher `{}` failed: {}", self.name(), error.message.trim_end_matches('.')))
    }
}
