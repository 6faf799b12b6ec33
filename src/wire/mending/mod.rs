//! Fits a written body to the model that will read it, whether it was translated or passes through.
//!
//! A client that did not choose the model cannot know what it refuses, so that is the gateway's to mend. Each change
//! is named to the client. What a client sent to a model of its own choice is left as it is.

mod format;
mod schema;
mod settings;
mod tools;
mod variants;

use pointsman_base::error::ApiError;

use crate::{Protocol, json::Object, writing::Writing};

pub fn mend(protocol: Protocol, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    settings::mend(protocol, fields, writing)?;
    // Gemini takes any schema, and its settings for tools are always the gateway's.
    if let Some(api) = protocol.of_clients() {
        tools::mend(api, fields, writing);
        format::mend(api, fields, writing);
    }
    Ok(())
}
