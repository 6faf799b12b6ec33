//! OpenAI's wire format. Never knows about routes or the config.

mod chunk;
mod depth;
mod message;
mod object;
#[cfg(test)]
mod properties;
mod reply;
mod request;
mod scan;
mod schema;
mod sse;
mod string;
mod turn;

pub use chunk::{Progress, Summary, Usage};
pub use message::{Message, Role, abridged};
pub use object::{RawObject, json_array, to_json};
pub use reply::{Completion, error_body, unix_time};
pub use request::{ChatRequest, estimate_tokens};
pub use schema::object_schema;
pub use sse::{DONE, Event, Framer, data_event};
pub use turn::{ToolCall, Turn, json_within};
