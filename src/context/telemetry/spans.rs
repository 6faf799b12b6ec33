//! OpenTelemetry traces, sent over OTLP/HTTP when the standard environment variables ask for that.

use std::{borrow::Cow, sync::OnceLock, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::{
    Context, KeyValue, Value,
    propagation::TextMapPropagator,
    trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector, HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use reqwest::{Certificate, ClientBuilder, Identity};

use pointsman_base::error::Fault;

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// The first of these `OTEL_` variables that is set.
fn setting(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty()))
}

/// The provider must be shut down for the last spans to be sent.
pub fn start_tracing() -> Result<Option<SdkTracerProvider>, Fault> {
    let has_endpoint = setting(&["EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT"]).is_some();
    let is_wanted = setting(&["TRACES_EXPORTER"]).map_or(has_endpoint, |exporters| exporters.contains("otlp"));
    if !is_wanted || setting(&["SDK_DISABLED"]).is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    let protocol = match setting(&["EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL"]).as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(_) => {
            return Err(Fault::new(
                "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json. Collectors take both on port 4318",
            ));
        }
    };
    let unusable =
        || Fault::new("cannot set up traces. Check OTEL_EXPORTER_OTLP_ENDPOINT and the other OTEL_ variables");
    let client = with_certificates(reqwest::Client::builder())?
        .timeout(Duration::from_secs(10))
        .build()
        .map_err(|_| unusable())?;
    let sender = Sender { client, runtime: tokio::runtime::Handle::current() };
    let exporter = SpanExporter::builder()
        .with_http()
        .with_protocol(protocol)
        .with_http_client(sender)
        .build()
        .map_err(|_| unusable())?;
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if setting(&["SERVICE_NAME"]).is_none()
        && !setting(&["RESOURCE_ATTRIBUTES"]).is_some_and(|all| all.contains("service.name="))
    {
        resource = resource.with_service_name("pointsman");
    }
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build();
    let _ = TRACER.set(provider.tracer("pointsman"));
    Ok(Some(provider))
}

/// The collector's authority, and the gateway's own certificate if the collector asks for one.
fn with_certificates(mut client: ClientBuilder) -> Result<ClientBuilder, Fault> {
    let read = |name: &str| {
        let path = setting(&[&format!("EXPORTER_OTLP_TRACES_{name}"), &format!("EXPORTER_OTLP_{name}")]);
        let unreadable = |error| Fault(format!("cannot read the file of OTEL_EXPORTER_OTLP_{name}: {error}"));
        path.map(std::fs::read).transpose().map_err(unreadable)
    };
    if let Some(pem) = read("CERTIFICATE")? {
        let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
        client =
            client.tls_certs_merge(roots.ok_or(Fault::new("OTEL_EXPORTER_OTLP_CERTIFICATE names no PEM certificate"))?);
    }
    if let Some((chain, key)) = read("CLIENT_CERTIFICATE")?.zip(read("CLIENT_KEY")?) {
        let unusable = |_| Fault::new("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY must name PEM files");
        client = client.identity(Identity::from_pem(&[chain, key].join(&b'\n')).map_err(unusable)?);
    }
    Ok(client)
}

/// The exporter has a thread of its own, on which reqwest cannot run.
#[derive(Debug)]
struct Sender {
    client: reqwest::Client,
    runtime: tokio::runtime::Handle,
}

#[async_trait::async_trait]
impl HttpClient for Sender {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let request = reqwest::Request::try_from(request)?;
        let sending =
            self.runtime.spawn(async move { client.execute(request).await?.error_for_status()?.bytes().await });
        let reply = sending.await?.map_err(reqwest::Error::without_url);
        Ok(http::Response::new(reply.inspect_err(|error| tracing::warn!("traces could not be sent: {error}"))?))
    }
}

/// A span that ends when it is dropped. With traces off it only carries the client's context on, if there is one.
#[derive(Default)]
pub struct Span(Option<Box<Context>>);

impl Span {
    /// The client's `tracestate` is free text, and is kept only if it `may_leave`.
    pub fn serving(name: &'static str, headers: &HeaderMap, may_leave: impl Fn(&str) -> bool) -> Self {
        let remote = headers.get("traceparent").map(|parent| {
            let mut own = HeaderMap::new();
            own.insert("traceparent", parent.clone());
            if let Some(state) = headers.get("tracestate").filter(|state| state.to_str().is_ok_and(&may_leave)) {
                own.insert("tracestate", state.clone());
            }
            TraceContextPropagator::new().extract(&HeaderExtractor(&own))
        });
        Self(remote.map(Box::new)).begin(SpanKind::Server, || name.into())
    }

    pub fn calling(&self, name: impl FnOnce() -> String) -> Self {
        self.begin(SpanKind::Client, || name().into())
    }

    pub fn working(&self, name: impl FnOnce() -> String) -> Self {
        self.begin(SpanKind::Internal, || name().into())
    }

    fn begin(&self, kind: SpanKind, name: impl FnOnce() -> Cow<'static, str>) -> Self {
        let Some(tracer) = TRACER.get() else { return Self(self.0.clone()) };
        let parent = self.0.as_deref().cloned().unwrap_or_default();
        Self(Some(Box::new(
            parent.with_span(tracer.span_builder(name()).with_kind(kind).start_with_context(tracer, &parent)),
        )))
    }

    /// `value` is called only if the span is recorded.
    pub fn set<V: Into<Value>>(&self, key: &'static str, value: impl FnOnce() -> Option<V>) {
        if let Some(span) = self.0.as_ref().map(|context| context.span()).filter(|span| span.is_recording()) {
            span.set_attributes(value().map(|value| KeyValue::new(key, value)));
        }
    }

    pub fn fail(&self, kind: &str) {
        self.set("error.type", || Some(kind.to_string()));
        if let Some(context) = &self.0 {
            context.span().set_status(Status::error(""));
        }
    }

    pub fn add_to(&self, headers: &mut Vec<(HeaderName, HeaderValue)>) {
        let mut traced = HeaderMap::new();
        self.pass_on(&mut traced);
        headers.extend(traced.iter().map(|(name, value)| (name.clone(), value.clone())));
    }

    /// Adds `traceparent` and `tracestate`.
    pub fn pass_on(&self, headers: &mut HeaderMap) {
        if let Some(context) = &self.0 {
            TraceContextPropagator::new().inject_context(context, &mut HeaderInjector(headers));
            if headers.get("tracestate").is_some_and(HeaderValue::is_empty) {
                headers.remove("tracestate");
            }
        }
    }
}
