//! Whose fault an error is. It means the same in a status, in a body and in a stream.

use Blame::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Blame {
    /// The request is wrong, or its content was refused.
    Request,
    /// The prompt does not fit.
    Overflow,
    RateLimit,
    WrongKey,
    /// The key is known, and may not do this.
    Forbidden,
    /// The account is on hold, or may not be used from here.
    Account,
    NoCredit,
    NoModel,
    /// The server gave up waiting.
    Timeout,
    /// The server is not working, whatever the request.
    Outage,
    Server,
    Redirect,
}

/// Local servers and proxies give an overflow many a status.
const OVERFLOW_STATUSES: &[u16] = &[400, 403, 404, 413, 422, 500, 502, 503];

/// An error with one of these statuses and one of these words has this blame. The first row that fits applies. An
/// error inside a stream has no status, so it takes the first one of the first row with its words.
const BY_WORDS: &[(Blame, &[u16], &[&str])] = &[
    // OpenAI and OpenRouter, Anthropic, Bedrock.
    (Overflow, OVERFLOW_STATUSES, &["context_length_exceeded", "exceeds the context window", "tokens exceed the con"]),
    (Overflow, OVERFLOW_STATUSES, &["prompt is too long", "exceed context limit", "input is too long"]),
    // vLLM, llama.cpp, Gemini, Mistral, xAI, Groq.
    (Overflow, OVERFLOW_STATUSES, &["maximum context length", "maximum model length", "exceed_context_size"]),
    (Overflow, OVERFLOW_STATUSES, &["exceeds the available context", "exceeds the maximum number of tokens"]),
    (Overflow, OVERFLOW_STATUSES, &["maximum prompt length", "reduce the length of the messages"]),
    // LM Studio.
    (Overflow, OVERFLOW_STATUSES, &["greater than the context length", "context length of only", "context overflow"]),
    // Together and SGLang, Ollama, and others.
    (Overflow, OVERFLOW_STATUSES, &["than the model's context length", "`max_new_tokens` must be"]),
    (Overflow, OVERFLOW_STATUSES, &["exceeds the maximum allowed length", "exceeds the context length"]),
    (Overflow, OVERFLOW_STATUSES, &["context_window_exceeded", "context size has been exceeded", "model token limit"]),
    // OpenAI, Anthropic, DeepSeek, Groq, xAI, OpenRouter.
    (NoCredit, &[429, 400, 403], &["insufficient_quota", "billing_hard_limit", "billing_not_active"]),
    (NoCredit, &[400, 403, 429], &["credit balance", "api usage limits", "linked_billing_required"]),
    (NoCredit, &[429, 400, 403], &["spend_limit_reached", "usage threshold", "usage_limit_reached"]),
    (NoCredit, &[402, 400, 403, 429], &["billing_error", "insufficient balance", "payment_required"]),
    (NoCredit, &[400, 403, 429], &["blocked_api_access", "spending limit", "key limit exceeded"]),
    // Anthropic, Groq, Gemini.
    (Account, &[400, 403], &["organization_on_hold", "organization has been disabled", "organization_restricted"]),
    (Account, &[400, 403], &["failed_precondition", "cmek_key_disabled"]),
    // Gemini and xAI answer 400 to a wrong key, and AWS 403 to an expired one.
    (WrongKey, &[400], &["api_key_invalid", "api key not valid", "incorrect api key", "api key expired"]),
    (WrongKey, &[403], &["security token included in the request is", "signature expired"]),
    (WrongKey, &[401], &["authentication_error", "invalid_api_key", "unauthenticated"]),
    // Mistral, Groq, DeepSeek, OpenRouter, Together, xAI and Bedrock answer 400 to a model that they do not have.
    (NoModel, &[404, 400], &["invalid_model", "model_decommissioned", "model_not_found", "model_not_available"]),
    (NoModel, &[404, 400], &["model not exist", "supported api model names", "not a valid model id"]),
    (NoModel, &[404, 400], &["model not found", "was deprecated on", "no longer accessible", "has been retired"]),
    (NoModel, &[404, 400], &["model identifier is invalid", "on-demand throughput", "end of its life"]),
    // Groq answers 413 to a request above the key's tokens a minute.
    (RateLimit, &[429, 413], &["rate_limit", "resource_exhausted", "throttlingexception", "too_many_requests"]),
    (Outage, &[529], &["overloaded_error"]),
    (Outage, &[503], &["server_is_overloaded", "serviceunavailableexception", "slow_down"]),
    (Forbidden, &[403], &["permission_error"]),
    // What the message says, as OpenRouter's moderation or xAI's safety check sees it.
    (Request, &[400, 403], &["flagged", "moderation", "guardrail", "content polic", "content_polic", "content_filter"]),
    (Request, &[400, 403], &["usage guidelines", "safety", "request blocked", "_policy"]),
    (Request, &[400], &["invalid_request_error", "invalid_prompt", "invalid_argument", "validationexception"]),
    (Request, &[400], &["invalid_image", "image_too_", "image_parse_error", "_image_", "image_file", "download_image"]),
];

/// The status that an error stands for, with its blame. `words` are in lower case.
pub fn blame(status: Option<u16>, words: &str) -> (u16, Blame) {
    let mut rows = BY_WORDS.iter().filter(|(_, statuses, _)| status.is_none_or(|status| statuses.contains(&status)));
    match (rows.find(|(.., signs)| signs.iter().any(|sign| words.contains(sign))), status) {
        (Some((blame, statuses, _)), _) => (status.unwrap_or(statuses[0]), *blame),
        (None, Some(status)) => (status, by_status(status)),
        (None, None) => (502, Server),
    }
}

fn by_status(status: u16) -> Blame {
    match status {
        401 | 407 => WrongKey,
        402 => NoCredit,
        403 => Forbidden,
        404 | 405 | 410 => NoModel,
        408 => Timeout,
        // Bedrock's word that the model itself failed.
        424 => Server,
        // 498 is Groq's "out of capacity", and 529 Anthropic's "overloaded".
        429 | 498 => RateLimit,
        400..500 => Request,
        502..=504 | 529 => Outage,
        500.. => Server,
        _ => Redirect,
    }
}
