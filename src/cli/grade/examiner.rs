//! Asks backends for answers and for scores.

use std::sync::Arc;

use pointsman_base::{
    background::Background,
    error::{ApiError, Fault},
};
use pointsman_config::{Config, Model, Prompt};
use pointsman_context::{RequestContext, accounts::Purpose, storage::Store, telemetry::Metrics};
use pointsman_engine::spending::write_ledger;
use pointsman_upstream::{Dispatcher, Upstream};
use pointsman_wire::Request;

use super::{grader, reference};

/// A backend that has failed this often, and given no score, is taken to be down.
pub const MAX_FAILURES: usize = 5;

pub struct Examiner {
    dispatcher: Dispatcher,
    metrics: Arc<Metrics>,
    background: Background,
}

impl Examiner {
    /// Its calls go into the store's ledger.
    pub fn start(config: &Config, store: &Arc<Store>) -> Result<Self, Fault> {
        let metrics = Arc::new(Metrics::new()?);
        metrics.ledger.switch(config.ledger.is_on);
        let background = Background::default();
        write_ledger(store, &metrics, &background);
        let dispatcher = Dispatcher::new(Arc::new(Upstream::new(background.clone())), config);
        Ok(Self { dispatcher, metrics, background })
    }

    pub async fn finish(&self) {
        self.background.stop().await;
    }

    pub async fn score(&self, prompt: &Prompt, model: &Model, grader: Option<&Model>) -> Result<f64, String> {
        let answer = self.ask(model, prompt.request.clone()).await.map_err(|error| error.message)?;
        let Some(grader) = grader else {
            return Ok(prompt.reference.as_ref().is_some_and(|it| reference::is_given_by(it, &answer)).into());
        };
        self.grade(grader, &prompt.request, prompt.reference.as_deref(), &answer).await
    }

    pub async fn grade(
        &self,
        grader: &Model,
        request: &Request,
        reference: Option<&str>,
        answer: &str,
    ) -> Result<f64, String> {
        let verdict = self.ask(grader, grader::brief(request, reference, answer)).await;
        grader::score_in(&verdict.map_err(|error| format!("The grader failed. {error}"))?)
            .ok_or_else(|| "The grader gave no score from 1 to 5.".into())
    }

    async fn ask(&self, model: &Model, request: Request) -> Result<String, ApiError> {
        let context = || RequestContext::internal(self.metrics.clone());
        self.dispatcher.ask_patiently(model, request, Purpose::Evaluation, context).await
    }
}
