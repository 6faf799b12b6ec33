//! OpenAI Responses.

mod compaction;
mod declared;
mod output_so_far;
mod read_reply;
mod read_request;
mod stored;
mod write_objects;
mod write_reply;
mod write_request;

pub(super) use declared::read_tools;
pub(super) use read_reply::Decoder;
pub(super) use read_request::*;
pub use stored::{References, deletion, last_id_among, named_items, request_with};
pub(super) use write_objects::fresh_id;
pub(super) use write_reply::Writer;
pub(super) use write_request::*;

use super::json::shape::Shape;

pub const LIST: &str = "input";
pub const SYSTEM: Option<&str> = Some("instructions");
pub const TEXT_PART: &str = "input_text";
pub const FORMAT_FIELD: &str = "text";
pub const TOOL_FIELDS: &[&str] = &["tools", "tool_choice", "parallel_tool_calls"];
pub const LIMIT_FIELDS: &[&str] = &["max_output_tokens"];
/// Follows the prefix in the id of an item that the gateway wrote, which no backend knows.
const OWN_ID: &str = "_pm";
const AGENT_MESSAGE: &str = "agent_message";
/// The `phase` of what a model says on its way to the answer.
const COMMENTARY: &str = "commentary";

pub static SHAPE: Shape = Shape {
    keys: &[
        "model",
        "stream",
        "instructions",
        "max_output_tokens",
        "previous_response_id",
        "store",
        "metadata",
        "user",
        "safety_identifier",
        "temperature",
        "top_p",
        "reasoning",
        "background",
        "conversation",
        "parallel_tool_calls",
    ],
    nested: &[
        ("input", &ITEM),
        ("tools", &Shape::flat(&["type", "name", "parameters"])),
        ("tool_choice", &Shape::flat(&["type", "name"])),
        ("text", &Shape { keys: &[], nested: &[("format", &Shape::flat(&["type"]))] }),
    ],
};
static ITEM: Shape = Shape {
    keys: &["type", "role", "id", "call_id", "name", "arguments", "input", "encrypted_content", "tools"],
    nested: &[("content", &PART), ("output", &PART)],
};
static PART: Shape = Shape::flat(&["type", "text", "image_url"]);
