//! A tool that is an HTTP service. Arguments can never change its host or leave its path.

use std::time::Duration;

use http::{Method, StatusCode, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use pointsman_base::{error::root_cause, redaction::without_secrets};
use pointsman_config::{HttpTool, Tool, places};
use pointsman_context::telemetry::Span;

use super::{Arguments, Failure, Invocation};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const MAX_REDIRECTS: usize = 3;
const CONNECT_TIME: Duration = Duration::from_secs(5);

pub async fn call(
    tool: &Tool,
    service: &HttpTool,
    mut arguments: Arguments,
    invocation: Invocation<'_>,
    span: &Span,
) -> Result<String, Failure> {
    let unreachable = |error: reqwest::Error| {
        let summary = if error.is_connect() { "its service cannot be reached" } else { "its service broke off" };
        invocation.context.trace.caused_by(root_cause(&error.without_url()));
        Failure::new("error", summary)
    };
    let mut url = with_places(service, &mut arguments)?;
    let mut method = service.method.clone();
    let mut body = None;
    match method {
        Method::GET | Method::DELETE => add_query(&mut url, &arguments),
        _ => body = Some(arguments),
    }
    let client = invocation.dispatcher.upstream.clients.get(&url, CONNECT_TIME).map_err(unreachable)?;
    for _ in 0..=MAX_REDIRECTS {
        let mut request =
            client.request(method.clone(), url.clone()).headers(invocation.context.outgoing_headers(span));
        if let Some(body) = &body {
            request = request.json(body);
        }
        let mut response = request.headers(service.headers.clone()).send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_redirection() {
            let location =
                response.headers().get(header::LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            url = location
                .filter(|next| next.origin() == url.origin())
                .ok_or_else(|| Failure::new("error", "it redirects to another host"))?;
            if !matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
                method = Method::GET;
                body = None;
            }
            continue;
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if bytes.len() + chunk.len() > tool.max_result {
                return Err(Failure::too_large(tool.max_result));
            }
            bytes.extend_from_slice(&chunk);
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let failure = Failure::new("error", format!("its service answered {status}"));
        return match status {
            _ if status.is_success() => Ok(text),
            // These may quote part of the credentials.
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(failure),
            _ => Err(failure.saying(&without_secrets(text, &service.secrets))),
        };
    }
    Err(Failure::new("error", "it redirects too often"))
}

/// The URL with its `{name}` places filled. Those arguments are taken out.
fn with_places(service: &HttpTool, arguments: &mut Arguments) -> Result<Url, Failure> {
    let mut segments = service.segments.clone();
    for (segment, template) in segments.iter_mut().zip(&service.segments) {
        for name in places(template) {
            let value = arguments.get(name).map(plain).unwrap_or_default();
            // Some servers decode a path before they resolve its dots.
            if value.is_empty() || value.split(['/', '\\']).any(|part| matches!(part, "." | "..")) {
                return Err(Failure::new("invalid", format!("its `{name}` is missing, or is not usable in a path")));
            }
            *segment = segment.replace(&format!("{{{name}}}"), &utf8_percent_encode(&value, ESCAPED).to_string());
        }
    }
    arguments.retain(|name, _| !service.segments.iter().flat_map(|segment| places(segment)).any(|place| place == name));
    let mut url = service.url.clone();
    url.set_path(&segments.join("/"));
    Ok(url)
}

/// A parameter that the config's own query sets cannot be overridden.
fn add_query(url: &mut Url, arguments: &Arguments) {
    let fixed: Vec<String> = url.query_pairs().map(|(name, _)| name.into()).collect();
    for (name, value) in arguments.iter().filter(|(name, value)| !value.is_null() && !fixed.contains(name)) {
        let scalars = value.as_array().filter(|items| !items.iter().any(|item| item.is_object() || item.is_array()));
        for item in scalars.map_or(std::slice::from_ref(value), Vec::as_slice) {
            url.query_pairs_mut().append_pair(name, &plain(item));
        }
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
