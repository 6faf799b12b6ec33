//! What a correction really does, which its author is told.

use std::sync::Arc;

use http::StatusCode;
use serde::Serialize;

use pointsman_base::error::{ApiError, Fault};
use pointsman_config::RouteId;
use pointsman_context::{RequestContext, storage::Learned};
use pointsman_routing::{Mode, Stage};
use pointsman_wire::{Message, Request};

use crate::gateway::{Gateway, Snapshot};

#[derive(Serialize)]
pub struct Effect {
    /// Whether the text, or the request that was named, now takes the example's route.
    pub applies: bool,
    /// The config's `tests` that passed before, and fail now.
    pub broken_tests: Vec<usize>,
    pub message: String,
}

/// How the request was decided that an example is taken from.
pub struct Corrected {
    pub route: String,
    pub stage: String,
    pub reason: String,
    pub has_history: bool,
    /// The conversation before it, where that is recorded.
    pub earlier: Option<Request>,
}

/// The gateway as it was before an example was stored, and what could be told of the example then.
pub struct Forecast {
    before: Arc<Snapshot>,
    applies: bool,
    message: String,
}

impl Forecast {
    /// `request` is the one that is being corrected, if it is known.
    pub async fn of(gateway: &Gateway, example: &Learned, request: Option<&Corrected>) -> Result<Self, ApiError> {
        let before = gateway.snapshot();
        let name = &example.route;
        let context = gateway.internal_context();
        let Some(route) = before.config.route_named(name) else {
            return Err(ApiError::invalid("route", "No route has that name."));
        };
        let alone = Request::new(vec![Message::user(&example.text)]);
        let decision = before.rehearse(&alone, Mode::AsCorrected(route), &context).await;
        let overruled = |stage: &str, other: &str, reason: &str| {
            format!("Stored, but this message still goes to `{other}`: a {stage} comes before examples ({reason}).")
        };
        // Headers, a model name or earlier turns may have decided, which the text alone does not show.
        let forced = request.filter(|entry| entry.route != *name).and_then(|entry| match &*entry.stage {
            "guard" if !entry.reason.contains("matched ") => None,
            "pin" | "rule" | "guard" => Some(overruled(&entry.stage, &entry.route, &entry.reason)),
            "continuation" if entry.reason.contains(": matched ") => {
                Some(overruled("rule", &entry.route, &entry.reason))
            }
            _ => None,
        });
        let is_judged = before.config.routing.judge.as_ref().is_some_and(|judge| judge.unsure_below > 1.0);
        let (applies, message) = match (forced, decision) {
            (Some(message), _) => (false, message),
            (_, Err(fault)) => (false, format!("Stored, but its effect could not be checked: {fault}")),
            (_, Ok(it)) if it.route() != Some(route) => {
                (false, overruled(it.stage.name(), &it.label(&before.config), &it.reason))
            }
            (_, Ok(it)) if it.stage != Stage::Semantic => (true, format!("Learned: this message goes to `{name}`.")),
            _ if is_judged => (false, "Stored, but the judge decides every message here (`when: always`).".into()),
            _ if leans_on_history(&before, &alone, route, request, &context).await => {
                return Err(needs_its_conversation());
            }
            _ if !before.router.is_follow_up(&example.text, &context).await => {
                (true, format!("Learned: this message goes to `{name}`."))
            }
            _ if request.is_some_and(|entry| entry.has_history) => return Err(needs_its_conversation()),
            _ => (
                true,
                format!("Learned: this goes to `{name}` as a first message. Later, it follows its conversation."),
            ),
        };
        Ok(Self { before, applies, message })
    }

    /// Once the example is stored. With `tests` in the config, this waits for the refit.
    pub async fn confirmed(self, gateway: &Gateway) -> Effect {
        let Self { before, applies, mut message } = self;
        let checking = async {
            if before.config.tests.is_empty() {
                return Ok(Vec::new());
            }
            gateway.relearn().await?;
            broken_tests(gateway, &before, &gateway.snapshot()).await
        };
        let broken_tests = checking.await.unwrap_or_else(|fault| {
            message += &format!(" The config's tests could not be run: {fault}");
            Vec::new()
        });
        if !broken_tests.is_empty() {
            let listed = named_tests(&broken_tests);
            tracing::warn!("a correction breaks {listed}");
            message += &format!(" It breaks {listed} of the config. Remove the example, or change the test.");
        }
        Effect { applies, broken_tests, message }
    }
}

/// Whether a short message belongs to `route` only because its conversation is there.
async fn leans_on_history(
    snapshot: &Snapshot,
    alone: &Request,
    route: RouteId,
    corrected: Option<&Corrected>,
    context: &Arc<RequestContext>,
) -> bool {
    const LONGEST_WORDS: usize = 16;
    const STANDS_ALONE: f32 = 0.7;
    let Some(corrected) = corrected.filter(|it| it.has_history && route != snapshot.config.routing.default) else {
        return false;
    };
    let goes_there = async |request: &Request, least: f32| {
        let decision = snapshot.rehearse(request, Mode::WithoutJudge, context).await;
        decision.is_ok_and(|it| it.route() == Some(route) && it.confidence >= least)
    };
    let was_there = match &corrected.earlier {
        Some(earlier) => goes_there(earlier, 0.0).await,
        None => corrected.stage == "context" && corrected.route == *snapshot.config.routes[route].name,
    };
    let is_short = alone.latest_user_text().split_whitespace().count() <= LONGEST_WORDS;
    was_there && is_short && !goes_there(alone, STANDS_ALONE).await
}

fn needs_its_conversation() -> ApiError {
    let message = "Not learned: this message only follows up on its conversation, and means something else in each. \
                   Correct the turn that set the topic, or teach it as `text` if it does stand by itself.";
    ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "follow_up", message)
}

pub fn named_tests(tests: &[usize]) -> String {
    tests.iter().map(|test| format!("`tests[{test}]`")).collect::<Vec<_>>().join(", ")
}

/// The tests that pass `before` and fail `after`. There are none across a reload.
pub async fn broken_tests(gateway: &Gateway, before: &Snapshot, after: &Snapshot) -> Result<Vec<usize>, Fault> {
    let metrics = &gateway.services.metrics;
    let mut broken =
        if before.version == after.version { after.failing_tests(Mode::Full, metrics).await? } else { Vec::new() };
    if !broken.is_empty() {
        let known = before.failing_tests(Mode::Full, metrics).await?;
        broken.retain(|failed| known.iter().all(|it| it.test != failed.test));
    }
    Ok(broken.into_iter().map(|failed| failed.test).collect())
}
