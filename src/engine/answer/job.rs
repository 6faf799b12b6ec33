//! One request whose reply the gateway composes, and what its steps share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::TryStreamExt;
use http::StatusCode;
use serde_json::json;

use pointsman_base::error::ApiError;
use pointsman_config::{Action, Backend, Model, RouteId, Tool, ToolKind};
use pointsman_context::{
    RequestContext,
    accounts::Purpose,
    gate::{self, Outbound},
};
use pointsman_routing::{Caller, Decision, Intent};
use pointsman_tools::{Failure, Function, Invocation, agent_request};
use pointsman_upstream::{Reply, Terms};
use pointsman_wire::{Completion, Request};

use super::{
    Answerer,
    composer::{Composer, compose},
};

pub struct Job {
    pub answerer: Arc<Answerer>,
    /// As the client sent it.
    pub original: Request,
    pub caller: Caller,
    pub context: Arc<RequestContext>,
    /// Once set, nothing may cause a tool to run again.
    pub tool_started: AtomicBool,
}

/// Whether a route may call its tools.
#[derive(Clone, Copy, PartialEq)]
pub enum Tools {
    Allowed,
    Withheld,
}

impl Job {
    pub fn new(answerer: Arc<Answerer>, mut original: Request, caller: Caller, context: Arc<RequestContext>) -> Self {
        // Steps rewrite the conversation, and must stay on its side of a split.
        original.known_lot = Some(original.lot());
        Self { answerer, original, caller, context, tool_started: AtomicBool::new(false) }
    }

    pub async fn carry_out(self, decision: Decision, route: RouteId) -> Result<Reply, ApiError> {
        self.compose(route, move |job, mut composer| async move {
            let plan = decision.plan();
            let mut request = job.original.clone();
            let fallback = plan.and_then(|plan| plan.fallback);
            let result = match (&decision.question, &decision.intents[..]) {
                (Some(question), _) => {
                    composer.text(question).await;
                    Ok(())
                }
                (None, []) => {
                    for step in plan.iter().flat_map(|plan| &plan.steps).filter(|step| step.route == route) {
                        recommend(&mut request, step);
                    }
                    job.run_or_rescue(route, job.answerer.rescue_for(route, fallback), &request, &mut composer).await
                }
                (None, steps) => job.run_steps(steps, fallback, &mut composer).await,
            };
            result.map(|()| composer).map_err(|error| job.last_word(error))
        })
        .await
    }

    pub(super) async fn compose<F>(
        self,
        route: RouteId,
        work: impl FnOnce(Arc<Self>, Composer) -> F,
    ) -> Result<Reply, ApiError>
    where
        F: Future<Output = Result<Composer, ApiError>> + Send + 'static,
    {
        let model = format!("route/{}", self.answerer.config.routes[route].name);
        let job = Arc::new(self);
        // The headers say which path was taken, so they wait longer for that to be known.
        let first_wait =
            Duration::from_secs(if matches!(job.answerer.config.routes[route].action, Action::Knowledge(_)) {
                45
            } else {
                5
            });
        compose(job.original.streams(), model, first_wait, &job.context, |composer| work(job.clone(), composer)).await
    }

    /// A client's own retry would run the tools again.
    pub(super) fn last_word(&self, error: ApiError) -> ApiError {
        if self.tool_started.load(Ordering::Relaxed) { error.without_retry() } else { error }
    }

    /// The guard that takes over from `route`, because tools or documents have brought private data into the conversation.
    pub async fn guard_taking(&self, route: RouteId, conversation: &Request) -> Option<RouteId> {
        let clearance = &self.context.clearance;
        self.answerer.dispatcher.gate.inspect(Outbound::Chat(conversation), true, clearance).await?;
        let seal = clearance.taken_over_by().filter(|seal| seal.route != route)?;
        let from = &self.answerer.config.routes[route].name;
        self.context.trace.caused_by(format!("the guard `{}` took over from `{from}`", seal.name));
        Some(seal.route)
    }

    /// The guard that has taken over, if this error is the gate stopping a call for it.
    pub(super) fn guard_behind(&self, error: &ApiError) -> Option<RouteId> {
        self.context.clearance.taken_over_by().filter(|_| error.code == gate::REFUSED).map(|seal| seal.route)
    }

    pub async fn run(
        &self,
        id: RouteId,
        request: &Request,
        tools: Tools,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        let route = &self.answerer.config.routes[id];
        if !route.guard && !self.caller.allows(id) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "route_forbidden",
                "This key may not use the route that was chosen.",
            ));
        }
        if let Some(field) = request.beyond_one_text().filter(|_| !route.has_fixed_reply()) {
            let message =
                format!("The route `{}` composes its reply, and cannot honour `{field}`. Leave that out.", route.name);
            return Err(ApiError { code: "unsupported_parameter", ..ApiError::invalid(field, message) });
        }
        match self.answerer.action_for(id, request, &self.context).await {
            Action::Reply(text) => {
                composer.text(text).await;
                Ok(())
            }
            Action::Forward(model) => self.write_with(model, request.clone(), composer).await,
            Action::Tools(usage) if tools == Tools::Withheld => {
                self.write_with(&usage.model, request.clone().without_tools(), composer).await
            }
            Action::Tools(usage) => Box::pin(self.use_tools(id, usage, request, composer)).await,
            Action::Knowledge(usage) => Box::pin(self.answer_from_documents(id, usage, request, composer)).await,
            Action::Service(tool) => Box::pin(self.call_service(id, tool, request, composer)).await,
        }
    }

    async fn call_service(
        &self,
        id: RouteId,
        tool: &Tool,
        request: &Request,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        let function = self.answerer.catalog(id)?.only_function().await?;
        if let ToolKind::Agent(model) = &tool.kind {
            let started = self.context.trace.started.elapsed();
            let written = self.write_with(model, agent_request(request)?, composer).await;
            let failure = written.as_ref().err().map(|error| Failure::new("error", error.message.clone()));
            function.account_for(failure.as_ref(), started, &self.context);
            return written;
        }
        let arguments =
            [("message".into(), json!(request.latest_user_text())), ("messages".into(), request.chat_messages()?)];
        self.tool_started.store(true, Ordering::Relaxed);
        let output = function.call(arguments.into_iter().collect(), self.invocation()).await;
        composer.text(&output.map_err(|failure| tool_error(&function, &failure))?).await;
        Ok(())
    }

    /// Has a model write the reply, token by token if the client streams.
    pub async fn write_with(
        &self,
        model: &Model,
        mut request: Request,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        model.apply_to(&mut request);
        request.set_streaming(composer.streams());
        let (_, reply) = self.call(&model.backends, Purpose::Answer, |_| request.clone()).await?;
        let said = self.listen(reply, Some(composer)).await?;
        composer.hand_over(&said, |call| Some(call.clone())).await;
        Ok(())
    }

    pub async fn call(
        &self,
        backends: &[Arc<Backend>],
        purpose: Purpose,
        request_for: impl Fn(&Backend) -> Request,
    ) -> Result<(Arc<Backend>, Reply), ApiError> {
        let request_for = |backend: &Backend| {
            let mut request = request_for(backend);
            request.ask_for_one_choice();
            Arc::new(request)
        };
        let dispatcher = &self.answerer.dispatcher;
        let terms = Terms::read_for(purpose);
        let error = match dispatcher.chat(backends, &request_for, terms, &self.context).await {
            Err(error) => error,
            reply => return reply,
        };
        match self.guard_behind(&error).and_then(|guard| self.answerer.config.routes[guard].model()) {
            Some(model) => Box::pin(dispatcher.chat(&model.backends, &request_for, terms, &self.context)).await,
            None => Err(error),
        }
    }

    /// Reads a reply to its end, passing it to `composer` as it comes.
    pub async fn listen(&self, reply: Reply, mut composer: Option<&mut Composer>) -> Result<Completion, ApiError> {
        let mut deltas = reply.into_deltas();
        let mut said = Completion::default();
        while let Some(delta) = deltas.try_next().await? {
            if let Some(composer) = &mut composer {
                composer.pass(delta.clone()).await;
            }
            said.add(delta);
        }
        Ok(said)
    }

    pub fn invocation(&self) -> Invocation<'_> {
        let headers = &self.caller.headers;
        Invocation {
            request: &self.original,
            headers,
            key: self.caller.key.as_deref(),
            dispatcher: &self.answerer.dispatcher,
            documents: self,
            context: &self.context,
        }
    }
}

pub fn tool_error(function: &Function, failure: &Failure) -> ApiError {
    let status = match failure.outcome {
        "timeout" => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::BAD_GATEWAY,
    };
    ApiError::new(status, "tool_failed", format!("The tool `{}` failed: {}.", function.name, failure.summary))
}

/// The names are the config's own, so they are safe among the instructions.
pub fn recommend(request: &mut Request, step: &Intent) {
    if !step.tools.is_empty() {
        request.add_context(&format!("These tools are likely to help: {}.", step.tools.join(", ")));
    }
}
