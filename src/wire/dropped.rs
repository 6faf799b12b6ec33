//! What a translation leaves out, and what it refuses.

use http::StatusCode;

use pointsman_base::error::ApiError;
use pointsman_sensitive::without_private_data;

use super::{Json, Protocol, json::Object};

/// The names of what a translation left out.
#[derive(Debug, Default)]
pub struct Dropped(pub Vec<String>);

impl Dropped {
    /// The names go into a header and the log, and a client chose some of them.
    pub fn add(&mut self, name: &str) {
        const MAX_NAMES: usize = 24;
        let name = printable(name);
        if self.0.len() < MAX_NAMES && !self.0.contains(&name) {
            self.0.push(name);
        }
    }

    /// Refuses the `essential` fields that are set, and drops any other that is not `known`.
    pub fn sort(&mut self, fields: &Object, known: &[&str], essential: &[&str]) -> Result<(), ApiError> {
        for (key, value) in fields.iter().filter(|(key, _)| !known.contains(key)) {
            if !value.exists() || matches!(value.bytes().as_ref(), b"false" | b"0" | b"[]" | b"{}") {
                continue;
            }
            if essential.contains(&key) {
                return Err(cannot_carry(key));
            }
            self.add(key);
        }
        Ok(())
    }
}

fn printable(name: &str) -> String {
    let name = without_private_data(&name[..name.floor_char_boundary(256)]);
    name.chars().map(|it| if it.is_ascii_alphanumeric() || "_-.".contains(it) { it } else { '_' }).take(64).collect()
}

pub fn cannot_carry(field: &str) -> ApiError {
    let message = format!(
        "`{}` cannot be translated to the protocol that the backend speaks. Leave it out, or use a route whose \
         backend speaks the client's own.",
        printable(field)
    );
    ApiError::new(StatusCode::BAD_REQUEST, "unsupported_parameter", message)
}

/// A part that only one protocol knows, for a backend that speaks `protocol`.
pub fn native(part_protocol: Protocol, part: &Json, protocol: Protocol) -> Result<Json, ApiError> {
    if part_protocol == protocol { Ok(part.clone()) } else { Err(cannot_carry(&part.get("type").text())) }
}
