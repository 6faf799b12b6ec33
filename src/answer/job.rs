//! One request whose reply the gateway composes: what its steps share, and what happens when a route fails.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::StatusCode;
use serde_json::{Value, json};

use super::{
    Answer, Answerer,
    steps::recommend,
    writer::{Writer, compose},
};
use crate::{
    config::{Action, Backend, Model, RouteId, Tool, ToolKind},
    error::ApiError,
    openai::{ChatRequest, Turn},
    routing::{Caller, Decision},
    telemetry::Trace,
    tools::{Context, Failure, Function, agent_request},
    upstream::{Reply, Wait},
};

pub struct Job {
    pub answerer: Arc<Answerer>,
    /// As the client sent it.
    pub original: ChatRequest,
    pub caller: Caller,
    pub trace: Arc<Trace>,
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
    pub fn new(answerer: Arc<Answerer>, original: ChatRequest, caller: Caller, trace: Arc<Trace>) -> Self {
        Self { answerer, original, caller, trace, tool_started: AtomicBool::new(false) }
    }

    pub async fn carry_out(self, decision: Decision, route: RouteId) -> Result<Answer, ApiError> {
        self.compose(route, move |job, mut writer| async move {
            let (plan, mut request) = (decision.plan(), job.original.clone());
            let fallback = plan.and_then(|plan| plan.fallback);
            let result = match (&decision.question, &decision.intents[..]) {
                (Some(question), _) => {
                    writer.text(question).await;
                    Ok(())
                }
                (None, []) => {
                    plan.iter()
                        .flat_map(|plan| &plan.steps)
                        .filter(|step| step.route == route)
                        .for_each(|step| recommend(&mut request, step));
                    job.run_or(route, job.answerer.rescue_for(route, fallback), &request, &mut writer).await
                }
                (None, steps) => job.run_steps(steps, fallback, &mut writer).await,
            };
            result.map(|()| writer).map_err(|error| job.last_word(error))
        })
        .await
    }

    /// Answers with `rescue` for a forwarding route that failed.
    pub async fn rescue(self, rescue: RouteId, error: ApiError) -> Result<Answer, ApiError> {
        if !self.hands_over(rescue, &error) {
            return Err(error);
        }
        if let Action::Forward(model) = &self.answerer.config.routes[rescue].action {
            return self.answerer.forward_to(model, self.original, Wait::ForHeaders, &self.trace).await;
        }
        self.compose(rescue, move |job, mut writer| async move {
            job.run(rescue, &job.original, Tools::Allowed, &mut writer).await.map_err(|error| job.last_word(error))?;
            Ok(writer)
        })
        .await
    }

    async fn compose<F>(self, route: RouteId, work: impl FnOnce(Arc<Self>, Writer) -> F) -> Result<Answer, ApiError>
    where
        F: Future<Output = Result<Writer, ApiError>> + Send + 'static,
    {
        let (model, job) = (format!("route/{}", self.answerer.config.routes[route].name), Arc::new(self));
        // The headers say which path was taken, so they wait longer for that to be known.
        let first_wait =
            Duration::from_secs(if matches!(job.answerer.config.routes[route].action, Action::Knowledge(_)) {
                45
            } else {
                5
            });
        compose(&job.original, model, first_wait, &job.trace, |writer| work(job.clone(), writer)).await
    }

    /// A client's own retry would run the tools again.
    fn last_word(&self, error: ApiError) -> ApiError {
        if self.tool_started.load(Ordering::Relaxed) { error.without_retry() } else { error }
    }

    pub async fn run_or(
        &self,
        route: RouteId,
        rescue: Option<RouteId>,
        request: &ChatRequest,
        writer: &mut Writer,
    ) -> Result<(), ApiError> {
        let start = writer.written().len();
        let Err(error) = self.run(route, request, Tools::Allowed, writer).await else { return Ok(()) };
        let tools = if self.tool_started.load(Ordering::Relaxed) { Tools::Withheld } else { Tools::Allowed };
        let can_answer = |rescue: &RouteId| {
            tools == Tools::Allowed || !matches!(self.answerer.config.routes[*rescue].action, Action::Service(_))
        };
        match rescue
            .filter(|rescue| writer.written().len() == start && can_answer(rescue) && self.hands_over(*rescue, &error))
        {
            Some(rescue) => self.run(rescue, request, tools, writer).await,
            None => Err(error),
        }
    }

    /// Whether `rescue` takes over, which is then recorded. A request that is at fault itself gets its error.
    fn hands_over(&self, rescue: RouteId, error: &ApiError) -> bool {
        let is_bad_request = matches!(
            error.status,
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY
        );
        let hands_over = !is_bad_request && self.caller.allows(rescue);
        if hands_over {
            self.trace.rescued(&self.answerer.config.routes[rescue].name, error);
        }
        hands_over
    }

    pub async fn run(
        &self,
        id: RouteId,
        request: &ChatRequest,
        tools: Tools,
        writer: &mut Writer,
    ) -> Result<(), ApiError> {
        let route = &self.answerer.config.routes[id];
        if !route.guard && !self.caller.allows(id) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "route_forbidden",
                "This key may not use the route that was chosen.",
            ));
        }
        match &route.action {
            Action::Reply(text) => {
                writer.text(text).await;
                Ok(())
            }
            Action::Forward(model) => self.write_with(model, request.clone(), writer).await,
            Action::Tools(usage) if tools == Tools::Withheld => {
                self.write_with(&usage.model, request.clone().without_tools(), writer).await
            }
            Action::Tools(usage) => Box::pin(self.use_tools(id, usage, request, writer)).await,
            Action::Knowledge(usage) => Box::pin(self.answer_from_documents(id, usage, request, writer)).await,
            Action::Service(tool) => Box::pin(self.call_service(id, tool, request, writer)).await,
        }
    }

    async fn call_service(
        &self,
        id: RouteId,
        tool: &Tool,
        request: &ChatRequest,
        writer: &mut Writer,
    ) -> Result<(), ApiError> {
        let function = self.answerer.catalog(id)?.only_function().await?;
        if let ToolKind::Agent(model) = &tool.kind {
            let written = self.write_with(model, agent_request(request), writer).await;
            function.count(if written.is_ok() { "ok" } else { "error" }, &self.trace);
            return written;
        }
        let messages: Vec<Value> =
            request.messages().iter().filter_map(|message| serde_json::from_slice(message.json()).ok()).collect();
        let arguments = [("message".into(), json!(request.latest_user_text())), ("messages".into(), json!(messages))];
        self.tool_started.store(true, Ordering::Relaxed);
        let output = function.call(arguments.into_iter().collect(), self.context()).await;
        writer.text(&output.map_err(|failure| tool_error(&function, &failure))?).await;
        Ok(())
    }

    /// Has a model write the reply, token by token if the client streams.
    pub async fn write_with(
        &self,
        model: &Model,
        mut request: ChatRequest,
        writer: &mut Writer,
    ) -> Result<(), ApiError> {
        model.apply_to(&mut request);
        request.set_streaming(writer.streams());
        let turn = self.listen(self.call(&model.backends, |_| request.clone()).await?.1, Some(writer)).await?;
        writer.tool_calls(turn.calls).await;
        Ok(())
    }

    pub async fn call(
        &self,
        backends: &[Arc<Backend>],
        request_for: impl Fn(&Backend) -> ChatRequest,
    ) -> Result<(Arc<Backend>, Reply), ApiError> {
        let request_for = |backend: &Arc<Backend>| {
            self.trace.answering_with(&backend.name);
            let mut request = request_for(backend);
            // Only the first choice is read.
            request.fields.remove("n");
            if request.streams() && self.original.wants_usage_chunk() {
                request.fields.set("stream_options", &json!({"include_usage": true}));
            }
            request
        };
        self.answerer.link.chat(backends, request_for, Wait::ForHeaders, &self.trace).await
    }

    /// Reads a reply to its end, passing its text to `writer` as it comes.
    pub async fn listen(&self, mut reply: Reply, mut writer: Option<&mut Writer>) -> Result<Turn, ApiError> {
        let mut turn = Turn::default();
        while let Some(text) = reply.read_into(&mut turn).await? {
            if let Some(writer) = &mut writer {
                writer.written_by(turn.model.as_deref());
                writer.text(&text).await;
                writer.finish_reason.clone_from(&turn.finish_reason);
            }
        }
        Ok(turn)
    }

    pub fn context(&self) -> Context<'_> {
        let (headers, key_name) = (&self.caller.headers, self.caller.key_name());
        Context {
            request: &self.original,
            headers,
            key_name,
            link: &self.answerer.link,
            documents: self,
            trace: &self.trace,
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
