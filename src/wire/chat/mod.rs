//! OpenAI Chat Completions.

mod read_reply;
mod read_request;
mod write_options;
mod write_reply;
mod write_request;

pub(super) use read_reply::Decoder;
pub(super) use read_request::*;
pub(super) use write_options::*;
pub(super) use write_reply::Writer;
pub(super) use write_request::*;

use super::json::shape::Shape;

pub const LIST: &str = "messages";
pub const SYSTEM: Option<&str> = None;
pub const TEXT_PART: &str = "text";
pub const FORMAT_FIELD: &str = "response_format";
pub const TOOL_FIELDS: &[&str] = &["tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"];
pub const LIMIT_FIELDS: &[&str] = &["max_tokens", "max_completion_tokens", "stop"];
/// The fields that the neutral options stand for.
pub const OPTION_FIELDS: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "stop",
    "response_format",
    "reasoning_effort",
    "tool_choice",
    "parallel_tool_calls",
    "user",
    "prompt_cache_key",
    "cache_control",
];

pub static SHAPE: Shape = Shape {
    keys: &[
        "model",
        "stream",
        "max_tokens",
        "max_completion_tokens",
        "n",
        "metadata",
        "user",
        "safety_identifier",
        "store",
        "functions",
        "function_call",
        "parallel_tool_calls",
        "stop",
        "temperature",
        "logprobs",
    ],
    nested: &[
        ("messages", &MESSAGE),
        ("tools", &CALL),
        ("tool_choice", &CALL),
        ("stream_options", &Shape::flat(&["include_usage"])),
        ("response_format", &Shape::flat(&["type", "json_schema"])),
    ],
};
static MESSAGE: Shape = Shape {
    keys: &["role", "tool_call_id"],
    nested: &[("content", &Shape::flat(&["type", "text", "image_url"])), ("tool_calls", &CALL)],
};
static CALL: Shape =
    Shape { keys: &["type", "id"], nested: &[("function", &Shape::flat(&["name", "arguments", "parameters"]))] };
