//! What the reason means that a model gives for stopping.

use crate::Protocol::{self, Chat, Gemini, Messages, Responses};

use Ending::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    CutShort,
    Filtered,
    /// What it wrote must not be used.
    Failed,
}

const STOPS: &[(Protocol, Ending, &[&str])] = &[
    (Chat, CutShort, &["length", "model_length", "max_tokens"]),
    (Chat, Filtered, &["content_filter", "sensitive"]),
    // OpenRouter and Mistral, DeepSeek, vLLM, Z.ai.
    (Chat, Failed, &["error", "insufficient_system_resource", "abort", "network_error"]),
    (Responses, Filtered, &["content_filter"]),
    (Messages, CutShort, &["max_tokens", "model_context_window_exceeded", "pause_turn", "server_timeout"]),
    (Messages, Filtered, &["refusal"]),
    (Messages, Failed, &["schema_enforcement_failed"]),
    (Gemini, Done, &["STOP", "FINISH_REASON_UNSPECIFIED"]),
    (Gemini, CutShort, &["MAX_TOKENS", "CONTINUATION"]),
    (Gemini, Failed, &["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"]),
    (Gemini, Failed, &["MISSING_THOUGHT_SIGNATURE", "MALFORMED_RESPONSE", "PUP_LIMITED_DISABLED"]),
    (Gemini, Failed, &["OTHER", "NO_IMAGE", "IMAGE_OTHER"]),
];

/// The reason's meaning, with the table's own copy of it, which is safe to show.
pub fn ending(protocol: Protocol, reason: &str) -> (Ending, &'static str) {
    let mut rows = STOPS.iter().filter(|(own, ..)| *own == protocol);
    let listed = rows.find_map(|(_, ending, reasons)| Some((*ending, *reasons.iter().find(|it| **it == reason)?)));
    let unlisted = match protocol {
        Chat | Messages => Done,
        // It gives a reason only for a response that is incomplete.
        Responses => CutShort,
        // It has a dozen kinds of filter.
        Gemini => Filtered,
    };
    listed.unwrap_or((unlisted, ""))
}
