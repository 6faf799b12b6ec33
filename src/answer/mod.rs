//! From a `Decision` to a reply. Never knows about sockets.

mod relay;

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use serde_json::json;

use crate::{
    config::{Action, Backend, Config},
    error::ApiError,
    openai::{ChatRequest, Completion, Usage, to_json},
    routing::{Decision, Target},
    telemetry::Trace,
    upstream::{Reply, Upstream},
};

pub enum Answer {
    Whole(Bytes),
    /// Server-sent events. The last is `[DONE]` or an error.
    Stream(BoxStream<'static, Bytes>),
}

impl Answer {
    fn written_stream(events: Bytes) -> Self {
        Self::Stream(futures::stream::iter([events]).boxed())
    }
}

pub async fn answer(
    config: &Config,
    upstream: &Upstream,
    decision: &Decision,
    mut request: ChatRequest,
    trace: &Arc<Trace>,
) -> Result<Answer, ApiError> {
    let route = match &decision.target {
        Target::Backend(backend) => return forward(upstream, backend, request, trace).await,
        Target::Route(route) => &config.routes[*route],
    };
    match &route.action {
        Action::Reply(text) => {
            trace.succeeded();
            Ok(fixed(&route.name, text, &request))
        }
        Action::Forward(model) => {
            model.prompt.iter().for_each(|prompt| request.add_system_prompt(prompt));
            request.set_params(&model.params);
            forward(upstream, &model.backend, request, trace).await
        }
    }
}

async fn forward(
    upstream: &Upstream,
    backend: &Arc<Backend>,
    request: ChatRequest,
    trace: &Arc<Trace>,
) -> Result<Answer, ApiError> {
    let streams = request.streams();
    trace.answering_with(&backend.name);
    match upstream.chat(backend, request, trace).await? {
        Reply::Stream(events) => Ok(Answer::Stream(relay::relay(events, trace.clone()))),
        Reply::Whole(body) => {
            trace.succeeded();
            let restreamed = streams.then(|| Completion::restream(&body)).flatten();
            Ok(restreamed.map_or(Answer::Whole(body), Answer::written_stream))
        }
    }
}

fn fixed(route: &str, text: &str, request: &ChatRequest) -> Answer {
    let completion = Completion::new(format!("route/{route}"));
    if !request.streams() {
        return Answer::Whole(to_json(&completion.whole(
            json!({"role": "assistant", "content": text}),
            "stop",
            Usage::default(),
        )));
    }
    let closing = completion.closing("stop", request.wants_usage_chunk().then(Usage::default));
    Answer::written_stream([completion.opening(), completion.delta(json!({"content": text})), closing].concat().into())
}
