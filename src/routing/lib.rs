//! From a request to a `Decision`, with one file for each stage. Never knows how answers are made.

mod budget;
mod caller;
pub mod choice;
mod constants;
mod context;
mod corrected;
mod decision;
pub mod evaluation;
mod explanation;
mod guard;
mod intents;
mod judge;
mod message;
mod pin;
mod plan;
mod reader;
mod relayed;
mod rules;
mod scorer;
mod semantic;
mod syllabus;
mod teaching;
mod text;
mod training;
mod vetting;
mod windows;

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use futures::future::BoxFuture;
use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_config::{Action, Config, RouteId, Scope, ToolMode};
use pointsman_context::{RequestContext, gate::Gate};
use pointsman_encoder::{EncodeError, Urgency};
use pointsman_similarity::rounded;
use pointsman_upstream::Dispatcher;
use pointsman_wire::Request;

pub use caller::Caller;
pub use constants::Constants;
pub use decision::{Choice, Decision, Expectation, Stage, Target};
pub use explanation::Explanation;
use judge::JudgeClient;
pub use message::{has_history, request_in, shortened, windows_of};
pub use plan::Intent;
pub use reader::Reader;
pub use relayed::stopped_by;
use rules::Subject;
use scorer::Scores;
pub use scorer::{Example, Guise, Kinds, Lesson, Material, Reference, Scorer, Source, Themes, on_one_core};
use semantic::Basis;
pub use syllabus::{EXAMPLES_FOR_ROUTE, Edition, Syllabus};
pub use training::train;
pub use windows::both_ends;

/// How the message begins in which Codex passes on a project's own instructions.
const CODEX_INSTRUCTIONS: &str = "# AGENTS.md instructions";

/// A request, with all that its decision may depend on.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub request: &'a Request,
    pub caller: &'a Caller,
    pub context: &'a Arc<RequestContext>,
    pub prefetch: &'a dyn Prefetch,
}

/// Work that helps whichever route wins, and so can run while the judge thinks. It has no side effects.
pub trait Prefetch: Sync {
    fn prepare_for<'a>(&'a self, request: &'a Request, context: &'a Arc<RequestContext>) -> BoxFuture<'a, ()>;
}

impl Query<'_> {
    pub fn allows(&self, route: RouteId) -> bool {
        self.caller.allows(route)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Full,
    /// A decision that the judge would be asked for is the local one, with `was_judged` set.
    WithoutJudge,
    /// As if a person had given the message this route. The judge is not asked.
    AsCorrected(RouteId),
}

pub struct Router {
    config: Arc<Config>,
    /// `None` if no route has utterances.
    reader: Option<Reader>,
    constants: Constants,
    judge: Arc<JudgeClient>,
    gate: Arc<Gate>,
    /// The routes that have rules.
    ruled: Vec<RouteId>,
    has_guards: bool,
    has_sticky_guards: bool,
    guards_by_meaning: BTreeSet<RouteId>,
}

impl Router {
    pub fn new(config: Arc<Config>, reader: Option<Reader>, dispatcher: Dispatcher) -> Self {
        let gate = dispatcher.gate.clone();
        Self::assemble(Arc::new(JudgeClient::new(dispatcher, config.routing.cache_size)), gate, config, reader)
    }

    pub fn reader(&self) -> Option<&Reader> {
        self.reader.as_ref()
    }

    /// The same config with other examples. The judge's verdicts and its health carry over.
    pub fn with_reader(&self, reader: Option<Reader>) -> Self {
        Self::assemble(self.judge.clone(), self.gate.clone(), self.config.clone(), reader)
    }

    fn assemble(judge: Arc<JudgeClient>, gate: Arc<Gate>, config: Arc<Config>, reader: Option<Reader>) -> Self {
        let ruled = (0..config.routes.len()).filter(|id| !config.routes[*id].rules.is_empty()).collect();
        let scorer = reader.as_ref().map(|reader| &reader.scorer);
        let taught = scorer.iter().flat_map(|it| it.examples.iter().map(|it| it.route).chain(it.corrections.routes()));
        let guards_by_meaning = taught.filter(|id| config.routes[*id].guard).collect();
        Self {
            constants: scorer.map(|scorer| scorer.constants).unwrap_or_default(),
            has_guards: config.routes.iter().any(|route| route.guard),
            has_sticky_guards: config.routes.iter().any(|route| route.guard && route.sticky),
            judge,
            gate,
            config,
            reader,
            ruled,
            guards_by_meaning,
        }
    }

    /// The request with an agent's notes to its model told apart from the user's words, if it has any.
    pub fn with_notes_marked(&self, request: &Request) -> Option<Request> {
        let is_note = |text: &str| {
            let rest = text::without_blocks(text, &self.config.routing.ignore_tags);
            rest.trim().is_empty() || rest.starts_with(CODEX_INSTRUCTIONS)
        };
        request.with_notes_marked(is_note)
    }

    // Boxed, so that the stages are compiled in this crate alone, and not again in each caller.
    pub fn decide<'a>(&'a self, query: Query<'a>, mode: Mode) -> BoxFuture<'a, Result<Decision, ApiError>> {
        Box::pin(self.run_stages(query, mode))
    }

    async fn run_stages(&self, query: Query<'_>, mode: Mode) -> Result<Decision, ApiError> {
        let marked = self.with_notes_marked(query.request);
        let query = Query { request: marked.as_ref().unwrap_or(query.request), ..query };
        let clearance = &query.context.clearance;
        let mut subject = Subject::new(query.request, query.caller, &self.gate);
        subject.found =
            self.gate.receive(query.request, || subject.watches(&self.config, &[Scope::All]), clearance).await;
        let decider = Decider::new(self, query, mode, subject);
        decider.check_name()?;
        let decision = decider.decide().await?;
        // Before the budget has its say, so that another route does not store what this one would not.
        decider.enter(&decision);
        let decision = decider.within_budget(decision)?;
        if decision.stage == Stage::Budget {
            decider.enter(&decision);
        }
        decider.log_step("decided", Some(&decision));
        if decision.stage != Stage::Guard
            && !(mode == Mode::WithoutJudge && decision.was_judged)
            && !decision.route().map_or(!query.caller.is_limited(), |route| query.allows(route))
        {
            let message = if decision.stage == Stage::Pin {
                "This key may not use that model."
            } else {
                "None of this key's routes matches the request."
            };
            return Err(ApiError::new(StatusCode::FORBIDDEN, "route_forbidden", message));
        }
        Ok(Decision {
            cached: (decision.scores.is_some() || decision.was_judged) && !decider.computed.load(Ordering::Relaxed),
            ..decision
        })
    }

    /// Whether the text only carries on a conversation, as "yes please" does.
    pub async fn is_follow_up(&self, text: &str, context: &Arc<RequestContext>) -> bool {
        const LONGEST: usize = 12;
        if message::is_elliptical(text) {
            return true;
        }
        let Some(reader) = self.reader.as_ref().filter(|_| !text::exceeds(text, LONGEST)) else {
            return false;
        };
        let scored = reader
            .read(&[windows::Window::alone(text.trim(), 0.0)], &mut Default::default(), Urgency::default(), context)
            .await
            .map(|(scored, _)| scored)
            .unwrap_or_default();
        scored.iter().any(|scores| scores.follow_up >= self.constants.caution.stock_phrase)
    }

    /// Blocking a user, or giving a fixed reply in place of an answer, takes more evidence than choosing a model.
    fn evidence_needed(&self, route: RouteId) -> f32 {
        let caution = &self.constants.caution;
        match (self.config.routes[route].guard, self.config.withholds_an_answer(route)) {
            (true, true) => caution.block,
            (true, false) => caution.guard,
            (false, true) => caution.fixed_reply,
            (false, false) => 0.0,
        }
    }

    fn nearest<'a>(&'a self, scores: &'a Scores) -> impl Iterator<Item = (&'a Example, f32)> {
        scores
            .nearest
            .iter()
            .filter_map(|(example, cosine)| Some((self.reader.as_ref()?.scorer.examples.get(*example)?, *cosine)))
    }
}

/// One decision in the making.
struct Decider<'a> {
    router: &'a Router,
    config: &'a Config,
    query: Query<'a>,
    mode: Mode,
    /// Something was not in the cache.
    computed: AtomicBool,
    texts_scored: AtomicUsize,
    subject: Subject<'a>,
}

impl<'a> Decider<'a> {
    fn new(router: &'a Router, query: Query<'a>, mode: Mode, subject: Subject<'a>) -> Self {
        let computed = AtomicBool::new(false);
        Self { router, config: &router.config, query, mode, computed, texts_scored: AtomicUsize::new(0), subject }
    }

    async fn decide(&self) -> Result<Decision, ApiError> {
        let request = self.query.request;
        // A pinned request's text is read only if a guard must see it.
        if !self.router.has_guards
            && let Some(decision) = self.logged("pin", self.pin()?)
        {
            return Ok(decision);
        }
        let latest = request.latest_user_text();
        if self.router.has_guards
            && let Some(decision) = Box::pin(self.guard_then_pin()).await?
        {
            return Ok(decision);
        }
        let may_judge = !matches!(self.mode, Mode::AsCorrected(_)) && self.query.caller.diverted_to.is_none();
        let judge = self.config.routing.judge.as_ref().filter(|_| may_judge);
        let asked = judge.and_then(|_| judge::asked_before(request));
        let (text, question) =
            asked.as_ref().map_or((&*latest, None), |(joined, question)| (joined, Some(question.as_str())));
        let decision = match self.logged("rule", self.rule(text)) {
            Some(decision) => decision,
            None => {
                let local = match Box::pin(self.by_meaning(text)).await {
                    Ok(decision) => decision,
                    Err(error) => self
                        .report(error)
                        .map(|()| Decision { degraded: true, ..self.default(0.0, "the encoder failed") })?,
                };
                match judge {
                    Some(judge) => Box::pin(self.judge(judge, text, question, local)).await,
                    None => local,
                }
            }
        };
        if self.continues() {
            let reason = format!("a tool result continues the last user turn: {}", decision.reason);
            return Ok(Decision { stage: Stage::Continuation, reason, ..decision });
        }
        Ok(decision)
    }

    fn enter(&self, decision: &Decision) {
        for route in decision.route().into_iter().chain(decision.intents.iter().map(|intent| intent.route)) {
            self.query.context.clearance.enter(&self.config.routes[route], decision.stage == Stage::Guard);
        }
    }

    async fn guard_then_pin(&self) -> Result<Option<Decision>, ApiError> {
        match self.guard_or_refuse().await? {
            None => Ok(self.logged("pin", self.pin()?)),
            caught => Ok(caught),
        }
    }

    async fn guard_or_refuse(&self) -> Result<Option<Decision>, ApiError> {
        match self.guard().await {
            Ok(caught) => Ok(self.logged("guard", caught)),
            Err(error) => {
                self.report(error)?;
                Err(ApiError::unavailable(
                    "guard_unavailable",
                    "The request cannot be checked against the gateway's guards now.",
                ))
            }
        }
    }

    async fn by_meaning(&self, latest: &str) -> Result<Decision, EncodeError> {
        if let Mode::AsCorrected(route) = self.mode {
            return Ok(Decision::new(Target::Route(route), Stage::Semantic, 1.0, semantic::CORRECTED));
        }
        let reading = self.latest_reading(latest).await?;
        let scores = reading.as_ref().map(|reading| reading.scores.clone());
        if self.config.routing.multi_intent && reading.as_ref().is_some_and(|it| it.basis != Basis::Correction) {
            let (intents, readings): (Vec<_>, Vec<_>) = Box::pin(self.intents(latest)).await?.into_iter().unzip();
            if let Some(first) = readings.first().filter(|_| self.can_split(&intents)) {
                let confidence = readings.iter().map(|reading| reading.best.confidence).fold(1.0, f32::min);
                return Ok(Decision { intents, scores, confidence, ..self.semantic(first) });
            }
        }
        let position = self.query.request.latest_user_position().unwrap_or(0);
        if tracing::enabled!(tracing::Level::DEBUG) {
            self.logged("semantic", reading.as_ref().map(|reading| self.semantic(reading)));
        }
        let by_context = match self.has_history() {
            true => self.logged("context", Box::pin(self.context(position, reading.as_ref())).await?),
            false => None,
        };
        let decision = by_context.unwrap_or_else(|| match &reading {
            Some(reading) => self.semantic(reading),
            None if self.router.reader.is_some() => self.default(1.0, "the latest user message has no text to match"),
            None if self.config.routing.judge.is_some() => self.default(0.0, "no rule matched"),
            None => self.default(1.0, "no rule matched, and no route has utterances"),
        });
        Ok(Decision { scores, penalty: reading.map_or(0.0, |reading| reading.penalty), ..decision })
    }

    fn logged(&self, stage: &str, found: Option<Decision>) -> Option<Decision> {
        self.log_step(stage, found.as_ref());
        found
    }

    fn log_step(&self, step: &str, found: Option<&Decision>) {
        tracing::debug!(
            request_id = self.query.context.trace.id_text(),
            route = found.map(|decision| decision.label(self.config)).as_deref(),
            confidence = found.map(|decision| rounded(decision.confidence)),
            "{step}: {}",
            found.map_or("does not apply", |decision| &decision.reason)
        );
    }

    fn has_history(&self) -> bool {
        has_history(self.query.request)
    }

    fn continues(&self) -> bool {
        self.query.request.continues()
    }

    /// Whether the answers to these parts could be joined into one reply.
    fn can_split(&self, parts: &[Intent]) -> bool {
        let hands_calls_back = |part: &Intent| matches!(&self.config.routes[part.route].action, Action::Tools(usage) if usage.mode == ToolMode::Calls);
        parts.len() <= judge::MAX_STEPS
            && self.query.request.takes_plain_text()
            && !self.continues()
            && !parts.iter().any(hands_calls_back)
    }

    fn request_in<'t>(&self, message: &'t str) -> Cow<'t, str> {
        request_in(message, self.config)
    }

    fn constants(&self) -> &Constants {
        &self.router.constants
    }

    fn default(&self, confidence: f32, reason: impl Into<String>) -> Decision {
        Decision::new(Target::Route(self.config.routing.default), Stage::Default, confidence, reason)
    }

    /// Overload refuses the request. Any other failure is counted and logged, and the caller carries on.
    fn report(&self, error: EncodeError) -> Result<(), ApiError> {
        match error {
            EncodeError::Overloaded => Err(ApiError::overloaded("requests waiting for the encoder")),
            EncodeError::Failed(cause) => {
                self.query.context.trace.metrics.routing_failures.with_label_values(&["encoder"]).inc();
                tracing::warn!(cause, "a request could not be matched by meaning");
                Ok(())
            }
        }
    }
}
