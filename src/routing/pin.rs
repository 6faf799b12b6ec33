//! The `pin` stage: the client names its route or backend.

use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::did_you_mean;

use super::{Decider, Decision, Stage, Target};

impl Decider<'_> {
    pub(super) fn pin(&self) -> Result<Option<Decision>, ApiError> {
        let config = self.config;
        let model = self.query.request.model().filter(|_| config.routing.allow_pinning).unwrap_or_default();
        // Some clients take a slash to name a provider, so a colon will do.
        let target = match model.split_once(['/', ':']) {
            Some(("route", name)) => config.route_named(name).map(Target::Route),
            Some(("backend", name)) => config
                .backends
                .iter()
                .find(|backend| backend.is_pinnable() && &*backend.name == name)
                .cloned()
                .map(Target::Backend),
            _ => return Ok(None),
        };
        let target = target.ok_or_else(|| {
            let models = self.router.models(self.query.caller);
            let message = format!(
                "No such route or exposed backend. {}",
                did_you_mean(&model, models.iter().map(String::as_str))
            );
            ApiError { param: Some("model"), ..ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message) }
        })?;
        Ok(Some(Decision::new(target, Stage::Pin, 1.0, "pinned by the model name")))
    }
}
