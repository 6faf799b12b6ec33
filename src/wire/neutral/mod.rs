//! The one form that every protocol is read into and written from.

mod conversation;
mod options;
mod reply;
mod state;
mod usage;

pub use conversation::{Conversation, Media, Part, Role, Tool, ToolCall, ToolResult, Turn, merged};
pub use options::{Effort, Format, Options, ToolChoice, object_schema};
pub use reply::{Completion, Delta, Output, Stop};
pub use state::{Reasoning, State};
pub use usage::Usage;
