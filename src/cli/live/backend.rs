//! Whether one replica can be reached, takes its key, has its model and streams.

use std::sync::Arc;

use http::HeaderValue;

use pointsman_base::error::ApiError;
use pointsman_config::{Backend, Config, EncoderSource};
use pointsman_context::{
    Hops, RequestContext,
    telemetry::{Metrics, Span, Trace},
};
use pointsman_upstream::{Dispatcher, Reply, Work};
use pointsman_wire::{Message, Request, embeddings, relay::Service};

use super::{Finding, Verdict};

pub(super) struct Prober<'a> {
    pub dispatcher: &'a Dispatcher,
    pub metrics: &'a Arc<Metrics>,
    pub backend: &'a Arc<Backend>,
    pub replica: usize,
}

impl Prober<'_> {
    pub async fn findings(&self, config: &Config) -> Vec<Finding> {
        let backend = self.backend;
        if backend.takes_client_credentials() {
            return vec![Finding::of("key", Verdict::Note("it takes a client's own, so it is not called".into()))];
        }
        let is_encoder =
            matches!(&config.encoder.source, EncoderSource::Remote { backend: own, .. } if own.name == backend.name);
        let embeds = is_encoder || (!backend.chats() && backend.serves(Service::Embeddings));
        if !embeds && !backend.chats() {
            let note = format!("it serves only {}, which has no small call to try", backend.served());
            return vec![Finding::of("model", Verdict::Note(note))];
        }
        let first = match embeds {
            true => self.put("embeddings", Work::Embeddings(Arc::new(embeddings::Request::of(&["ping".into()])))).await,
            false => self.ask("greeting", greeting(false)).await,
        };
        let mut findings = basics(backend, first.err());
        if embeds || !findings.iter().all(|finding| finding.1 == Verdict::Works) {
            return findings;
        }
        let streaming = match self.ask("streaming", greeting(true)).await {
            Ok(stream @ Reply::Stream(_)) => stream.into_completion().await.map_or_else(fails, |_| Verdict::Works),
            Ok(_) => {
                Verdict::Note("it answers whole. If a proxy stands before it, turn that proxy's buffering off".into())
            }
            Err(error) => fails(error),
        };
        findings.push(Finding::of("streaming", streaming));
        // The others have the same model, and each sample is paid for.
        if self.replica == 0 {
            findings.extend(self.samples().await);
        }
        findings
    }

    pub async fn ask(&self, check: &str, request: Request) -> Result<Reply, ApiError> {
        self.put(check, Work::Chat(Arc::new(request))).await
    }

    /// `check` is the request's id, and so names its exchanges in a report.
    async fn put(&self, check: &str, work: Work) -> Result<Reply, ApiError> {
        let id = HeaderValue::from_str(&check.replace(' ', "-")).unwrap_or_else(|_| Trace::fresh_id());
        let context = RequestContext::new(Trace::new(id, self.metrics.clone(), Span::default()), Hops::default());
        let reply = self.dispatcher.probe(self.backend, self.replica, work, &context).await;
        reply.map_err(|error| match context.trace.cause().filter(|_| error.code == "backend_auth_failed") {
            Some(cause) => ApiError { message: format!("{} The cause: {cause}", error.message), ..error },
            None => error,
        })
    }
}

/// The checks that the first call's outcome settles, up to the one that it fails.
fn basics(backend: &Backend, error: Option<ApiError>) -> Vec<Finding> {
    let failed = error.as_ref().map(|error| match error.code {
        "backend_unreachable" | "backend_timeout" | "backend_redirected" | "backend_invalid_reply" => 0,
        "backend_auth_failed" | "insufficient_quota" => 1,
        _ => 2,
    });
    let verdict = error.map(|error| match backend.model() {
        None if failed == Some(2) => {
            Verdict::Note("it takes the client's model name, so set a `model` to try more".into())
        }
        _ => fails(error),
    });
    let checks = ["reachable", "key", "model"];
    let passed = checks.iter().take(failed.unwrap_or(checks.len())).map(|what| Finding::of(what, Verdict::Works));
    passed.chain(failed.zip(verdict).map(|(failed, verdict)| Finding::of(checks[failed], verdict))).collect()
}

pub(super) fn told(error: &ApiError) -> String {
    match &error.relayed {
        Some(relayed) if relayed.message.starts_with(&error.message) => relayed.message.clone(),
        Some(relayed) => format!("{} It said: {}", error.message, relayed.message),
        None => error.message.clone(),
    }
}

fn fails(error: ApiError) -> Verdict {
    Verdict::Fails(told(&error))
}

fn greeting(streams: bool) -> Request {
    let mut request = Request::new(vec![Message::user("Say hello.")]);
    request.set_model("auto");
    request.set_streaming(streams);
    request.limit_output(16);
    request
}
