//! Which route answers for one that has failed: `on_error`, the plan's fallback, or a guard.

use std::sync::atomic::Ordering;

use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Action, RouteId};
use pointsman_upstream::{Reply, Terms};
use pointsman_wire::Request;

use super::{
    composer::Composer,
    job::{Job, Tools},
};

struct Rescue {
    route: RouteId,
    tools: Tools,
}

impl Job {
    /// `planned` is the route that the config or the plan names for a failure. It is `None` if there is no such route,
    /// or if the failed one has already written a part of the reply. A rescue is recorded, and else the error stands.
    fn rescue(&self, planned: Option<RouteId>, error: ApiError) -> Result<Rescue, ApiError> {
        let routes = &self.answerer.config.routes;
        if let Some(guard) = self.guard_behind(&error).filter(|guard| routes[*guard].model().is_none()) {
            return Ok(Rescue { route: guard, tools: Tools::Withheld });
        }
        let tools = if self.tool_started.load(Ordering::Relaxed) { Tools::Withheld } else { Tools::Allowed };
        let Some(route) = planned.filter(|route| !is_about_request(&error) && self.may_take_over(*route, tools)) else {
            return Err(error);
        };
        self.context.clearance.enter(&routes[route], false);
        self.context.trace.rescued(&routes[route].name, &error);
        Ok(Rescue { route, tools })
    }

    fn may_take_over(&self, route: RouteId, tools: Tools) -> bool {
        let clearance = &self.context.clearance;
        let can_answer = match &self.answerer.config.routes[route].action {
            Action::Reply(_) => true,
            Action::Forward(model) => clearance.may_reach(model.backend()),
            Action::Service(_) if tools == Tools::Withheld => false,
            _ => clearance.seal().is_none(),
        };
        can_answer && self.caller.allows(route)
    }

    /// For a part of a composed reply.
    pub async fn run_or_rescue(
        &self,
        route: RouteId,
        planned: Option<RouteId>,
        request: &Request,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        let start = composer.written().len();
        let Err(error) = self.run(route, request, Tools::Allowed, composer).await else { return Ok(()) };
        let rescue = self.rescue(planned.filter(|_| composer.written().len() == start), error)?;
        self.run(rescue.route, request, rescue.tools, composer).await
    }

    /// For a forwarding route. No reply has begun, so a rescuer that forwards is relayed too.
    pub async fn answer_after_failure(
        self,
        planned: RouteId,
        error: ApiError,
        terms: Terms,
    ) -> Result<Reply, ApiError> {
        let Rescue { route, tools } = self.rescue(Some(planned), error)?;
        if let Action::Forward(model) = self.answerer.action_for(route, &self.original, &self.context).await {
            return self.answerer.forward_to(model, self.original, terms, &self.context).await;
        }
        self.compose(route, move |job, mut composer| async move {
            job.run(route, &job.original, tools, &mut composer).await.map_err(|error| job.last_word(error))?;
            Ok(composer)
        })
        .await
    }
}

/// A request that is at fault itself gets its error.
fn is_about_request(error: &ApiError) -> bool {
    matches!(error.status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY)
}
