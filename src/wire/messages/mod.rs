//! Anthropic Messages.

mod read_reply;
mod read_request;
mod thinking;
mod write_options;
mod write_reply;
mod write_request;

use http::{HeaderName, HeaderValue};

use super::{Json, json::shape::Shape};

pub(super) use read_reply::Decoder;
pub(super) use read_request::*;
pub(super) use write_options::*;
pub(super) use write_reply::Writer;
pub(super) use write_request::*;

pub const LIST: &str = "messages";
pub const SYSTEM: Option<&str> = Some("system");
pub const TEXT_PART: &str = "text";
pub const FORMAT_FIELD: &str = "output_config";
pub const TOOL_FIELDS: &[&str] = &["tools", "tool_choice"];
pub const LIMIT_FIELDS: &[&str] = &["max_tokens", "stop_sequences"];

pub static SHAPE: Shape = Shape {
    keys: &[
        "model",
        "stream",
        "max_tokens",
        "stop_sequences",
        "temperature",
        "top_p",
        "top_k",
        "thinking",
        "output_format",
        "thread",
    ],
    nested: &[
        ("messages", &Shape { keys: &["role"], nested: &[("content", &BLOCK)] }),
        ("system", &BLOCK),
        ("tools", &Shape::flat(&["type", "name", "input_schema"])),
        ("tool_choice", &Shape::flat(&["type", "name"])),
        ("metadata", &Shape::flat(&["user_id"])),
        ("output_config", &Shape::flat(&["format", "effort"])),
    ],
};
static BLOCK: Shape = Shape {
    keys: &["type", "text", "source", "id", "name", "input", "tool_use_id", "thinking", "signature"],
    nested: &[("content", &Shape::flat(&["type", "text", "source"]))],
};

/// Those that choose a workspace or a profile are left out, because the account is the gateway's.
pub fn is_protocol_header(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("anthropic-")
        && !["workspace", "organization", "profile", "key"].iter().any(|it| name.contains(it))
}

pub const VERSION: HeaderName = HeaderName::from_static("anthropic-version");
pub const BETA: HeaderName = HeaderName::from_static("anthropic-beta");

pub fn add_version(headers: &mut Vec<(HeaderName, HeaderValue)>) {
    if headers.iter().all(|(name, _)| name != VERSION) {
        headers.push((VERSION, HeaderValue::from_static("2023-06-01")));
    }
}

/// From this version on, Anthropic refuses the sampling settings, and the clouds take its own name for a version.
pub fn has_new_version(headers: &[(HeaderName, HeaderValue)]) -> bool {
    headers.iter().any(|(name, version)| name == VERSION && version >= "2026-10-21")
}

/// Whether the gateway's own text must come after this block.
pub fn must_lead(block: &Json) -> bool {
    let [kind, text] = block.at(["type", "text"]);
    kind.is("tool_result") || is_billing_note(&text)
}

/// Claude Code's first system block. It changes from request to request, and only Anthropic knows to skip it.
fn is_billing_note(text: &Json) -> bool {
    text.bytes().starts_with(b"\"x-anthropic-billing-header")
}
