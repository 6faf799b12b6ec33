//! Gemini's `generateContent`. Only backends speak it.

mod read_reply;
mod write_request;

pub(super) use read_reply::Decoder;
pub(super) use write_request::*;

/// Google's stand-in for the signature of a call that another model made.
pub const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";
