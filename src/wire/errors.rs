//! Errors: what a backend's says, and how a client is told of one.

use bytes::Bytes;
use http::StatusCode;

use pointsman_base::error::{ApiError, Relayed};

use super::{ClientApi, Json, Protocol, object};

/// The code by which Codex knows to compact its history.
pub const OVERFLOW: &str = "context_length_exceeded";
/// The words by which Claude Code does.
const OVERFLOW_WORDS: &str = "prompt is too long";
/// The code by which the tool runners of Anthropic's SDKs know to send the whole history.
pub(super) const NO_THREADS: &str = "thread_unsupported_request";

/// How OpenAI, Anthropic, vLLM, llama.cpp, Gemini, Mistral, xAI and Groq say that a prompt does not fit.
const OVERFLOW_SIGNS: &[&str] = &[
    OVERFLOW,
    OVERFLOW_WORDS,
    "maximum context length",
    "exceed_context_size",
    "exceeds the context window",
    "exceeds the available context",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "reduce the length of the messages",
    "context_window_exceeded",
    "maximum model length",
    "input is too long",
    "exceed context limit",
];

/// A backend's error, in whatever shape it came.
pub struct Complaint {
    pub message: String,
    /// The status that an error inside a stream stands for, if it says.
    pub status: Option<u16>,
    code: Option<String>,
    /// The protocol in whose shape it is.
    shape: Option<Protocol>,
    /// The message with its code and type, in lower case. It leaves out what the backend quotes in other fields.
    words: String,
    body: Json,
}

impl Complaint {
    pub fn read(text: &str) -> Self {
        const MAX_MESSAGE_CHARS: usize = 500;
        let whole = Json::from_text(text).unwrap_or_default();
        // Gemini wraps its error in a list.
        let body = whole.items().next().unwrap_or(whole.clone());
        let [error, response, kind] = body.at(["error", "response", "type"]);
        let is_plain = whole.is_object() && error.get("message").is_text();
        let inner = [error.clone(), response.get("error")].into_iter().find(Json::is_object).unwrap_or(body.clone());
        let [message, detail, code, inner_kind, param, more] =
            inner.at(["message", "detail", "code", "type", "param", "details"]);
        let message = [message, error, detail].iter().find(|it| it.has_text()).map(|it| it.text().into_owned());
        let message = message.unwrap_or_else(|| if text.trim().starts_with('<') { "" } else { text.trim() }.into());
        let reasons: String = more.items().map(|detail| detail.get("reason").to_string()).collect();
        let is_flagged = if inner.get("metadata").get("reasons").exists() { "flagged" } else { "" };
        let status = match &*inner_kind.text() {
            "invalid_request_error" => Some(400),
            "rate_limit_error" => Some(429),
            "overloaded_error" => Some(529),
            _ => None,
        };
        Self {
            words: format!("{message} {code} {inner_kind} {param} {reasons} {is_flagged}").to_lowercase(),
            message: message.chars().take(MAX_MESSAGE_CHARS).collect(),
            status: code.read().or(status).or(code.is("rate_limit_exceeded").then_some(429)),
            code: code.has_text().then(|| code.text().into()),
            shape: is_plain.then_some(if kind.is("error") { Protocol::Messages } else { Protocol::Chat }),
            body: whole,
        }
    }

    /// `words` are in lower case.
    pub fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.words.contains(word))
    }

    pub fn is_overflow(&self) -> bool {
        self.mentions(OVERFLOW_SIGNS)
    }

    pub(super) fn numbers(&self) -> impl Iterator<Item = u64> {
        self.message.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
    }

    /// What a client may be shown of it. `own` is the gateway's sentence about the failure.
    pub fn relayed(self, from: Protocol, own: &str) -> Option<Box<Relayed>> {
        let shape = self.shape.filter(|_| from != Protocol::Gemini);
        let message =
            if self.shape.is_some() { self.message.clone() } else { format!("{own} It said: {}", self.message) };
        let body = shape.map(|shape| (shape.name(), self.body.into_bytes()));
        (body.is_some() || !self.message.is_empty()).then(|| Box::new(Relayed { message, code: self.code, body }))
    }
}

impl ClientApi {
    /// A backend's own body is kept where the client can read it, because clients recover by matching its words.
    pub fn error_body(self, error: &ApiError) -> Bytes {
        let shape = if self == Self::Messages { Protocol::Messages } else { Protocol::Chat };
        let own = error.relayed.as_ref().and_then(|relayed| relayed.body.as_ref().filter(|it| it.0 == shape.name()));
        let says_overflow = |body: &Bytes| match self {
            Self::Messages => memchr::memmem::find(body, OVERFLOW_WORDS.as_bytes()).is_some(),
            _ => error.relayed.as_ref().is_some_and(|relayed| relayed.code.as_deref() == Some(OVERFLOW)),
        };
        if let Some((_, body)) = own.filter(|(_, body)| error.code != OVERFLOW || says_overflow(body)) {
            return body.clone();
        }
        let body = match self {
            Self::Messages => object! {"type": "error", "error": anthropic_error(error)},
            _ => object! {"error": openai_error(error)},
        };
        body.into_bytes()
    }
}

pub(super) fn message_of(error: &ApiError) -> String {
    let message = error.relayed.as_ref().map_or(&error.message, |relayed| &relayed.message);
    match error.code == OVERFLOW && !message.contains(OVERFLOW_WORDS) {
        true => format!("{OVERFLOW_WORDS}: {message}"),
        false => message.clone(),
    }
}

pub(super) fn openai_error(error: &ApiError) -> Json {
    let kind = match error.status {
        _ if error.code == "insufficient_quota" => error.code,
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_client_error() => "invalid_request_error",
        _ => "server_error",
    };
    let is_backends_limit = error.status == StatusCode::TOO_MANY_REQUESTS && error.code == "backend_error";
    let code = if is_backends_limit { "rate_limit_exceeded" } else { error.code };
    object! {"message": message_of(error), "type": kind, "param": Json::of(&error.param), "code": code}
}

fn anthropic_error(error: &ApiError) -> Json {
    let details = (error.code == NO_THREADS).then(|| object! {"error_code": NO_THREADS});
    object! {"type": anthropic_type(error.status), "message": message_of(error), "details": details}
}

fn anthropic_type(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        400..500 => "invalid_request_error",
        503 | 529 => "overloaded_error",
        504 => "timeout_error",
        _ => "api_error",
    }
}
