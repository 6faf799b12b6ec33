//! The wire formats. No other crate names a JSON field of any of them, and this one never knows about routes.
//!
//! Each protocol has a folder with the same few files. A request is read only as far as routing needs, and is
//! passed on as it came. The neutral form is built when an attempt must translate.

mod attachment;
mod chat;
mod complaint;
mod concessions;
mod contents;
mod copy;
mod dialect;
mod dropped;
mod edits;
pub mod embeddings;
mod end_user;
mod errors;
mod for_services;
mod gemini;
mod history;
mod identity;
mod json;
mod leaving;
mod masking;
mod memory;
mod mending;
mod message;
mod messages;
mod model_lists;
mod neutral;
mod outgoing;
mod parsing;
mod patching;
mod platform;
#[cfg(test)]
mod properties;
mod protocol;
pub mod relay;
mod reply_reader;
mod reply_writer;
mod request;
mod responses;
mod samples;
mod size;
mod sse;
mod stop_sequences;
mod tables;
mod tokens;
mod translation;
mod writing;

pub use complaint::Complaint;
pub use concessions::{Concessions, Negotiable};
pub use dialect::{CallIds, Dialect, FileForm, JsonSupport, LimitField, Quirks, ReasoningField};
pub use errors::OVERFLOW;
pub use identity::LOTS;
pub use json::{Json, json_within};
use json::{fields, object};
pub use leaving::Leaving;
pub use masking::{Masking, masked};
pub use memory::Memory;
pub use message::{Message, abridged};
pub use model_lists::{listed_models, listing_call, model_entry, model_list};
pub use neutral::{
    Completion, Delta, Output, Part, Role, Stop, Tool, ToolCall, ToolChoice, Turn, Usage, object_schema,
};
pub use outgoing::{Call, Outgoing};
pub use parsing::without_bom;
pub use platform::Platform;
pub use protocol::{ClientApi, Protocol, token_count};
pub use reply_reader::{ReplyReader, Seen};
pub use reply_writer::ReplyWriter;
pub use request::Request;
pub use responses::{References, deletion, last_id_among, named_items, request_with};
pub use samples::Sample;
pub use size::estimate_tokens;
pub use sse::{Event, Framer, write_event};
pub use tables::{Family, Model, errors::Blame};
