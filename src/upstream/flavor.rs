//! The differences between servers that all call themselves OpenAI-compatible.

use bytes::Bytes;
use url::Url;

use crate::{
    config::{Backend, Flavor, LimitField},
    openai::{ChatRequest, RawObject, Role},
};

/// Keeps the query, in which Azure has its API version.
pub fn endpoint(base: &Url, name: &str) -> Url {
    let path = base.path().trim_end_matches('/');
    let path = ["/chat/completions", "/embeddings"].iter().find_map(|pasted| path.strip_suffix(pasted)).unwrap_or(path);
    let mut url = base.clone();
    url.set_path(&format!("{path}/{name}"));
    url
}

/// The body for this backend, and whether it asks for a usage chunk that the client did not.
pub fn adapt(backend: &Backend, mut request: ChatRequest) -> (Bytes, bool) {
    if let Some(model) = &backend.model {
        request.fields.set("model", model);
    }
    let self_hosted = backend.flavor.is_self_hosted();
    if (self_hosted || is_dated_azure(backend))
        && request.messages().iter().any(|message| message.role == Role::Developer)
    {
        for message in request.messages_mut().iter_mut().filter(|message| message.role == Role::Developer) {
            *message = message.as_system();
        }
    }
    match backend.limit_field.or_else(|| limit_field(backend, &request)) {
        Some(LimitField::MaxTokens) => rename(&mut request.fields, "max_completion_tokens", "max_tokens"),
        Some(LimitField::MaxCompletionTokens) => rename(&mut request.fields, "max_tokens", "max_completion_tokens"),
        None => {}
    }
    let stream_usage = backend.stream_usage.unwrap_or(self_hosted || is_openai_itself(backend));
    let adds_usage = stream_usage && request.streams() && !request.wants_usage_chunk();
    if adds_usage {
        let options = request.fields.get("stream_options").and_then(|options| RawObject::parse(options).ok());
        let mut options = options.unwrap_or_default();
        options.set("include_usage", &true);
        request.fields.set_raw("stream_options", options.to_bytes());
    }
    (request.into_body(), adds_usage)
}

/// `None` leaves the client's choice: `openai` is also the flavor of servers that know only `max_tokens`.
fn limit_field(backend: &Backend, request: &ChatRequest) -> Option<LimitField> {
    match backend.flavor {
        Flavor::Ollama | Flavor::LlamaCpp | Flavor::Vllm => Some(LimitField::MaxTokens),
        Flavor::Azure if is_dated_azure(backend) => Some(LimitField::MaxTokens),
        Flavor::Azure => Some(LimitField::MaxCompletionTokens),
        Flavor::OpenAi => {
            request.fields.get("max_tokens")?;
            let refuses_old_name = is_openai_itself(backend) || request.model().is_some_and(|model| reasons(&model));
            refuses_old_name.then_some(LimitField::MaxCompletionTokens)
        }
    }
}

fn rename(fields: &mut RawObject, from: &str, to: &str) {
    if let Some(value) = fields.remove(from)
        && fields.get(to).is_none()
    {
        fields.set_raw(to, value);
    }
}

fn is_openai_itself(backend: &Backend) -> bool {
    backend.replicas[0].url.host_str().is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
}

/// API versions from before Azure had reasoning models.
fn is_dated_azure(backend: &Backend) -> bool {
    backend.flavor == Flavor::Azure
        && backend.replicas[0].url.query_pairs().any(|(name, version)| name == "api-version" && &*version < "2024-09")
}

/// OpenAI's reasoning models: the o series, and GPT from 5 on.
fn reasons(model: &str) -> bool {
    matches!(model.as_bytes(), [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..])
}
