//! Asks a model for JSON of a given shape.

use serde_json::{Value, json};

use super::ChatRequest;

/// An object with exactly these properties.
pub fn object_schema(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().into_iter().flat_map(|all| all.keys()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

impl ChatRequest {
    /// `is_strict` is for schemas within the subset that OpenAI can enforce.
    pub fn ask_for_json(&mut self, name: &str, schema: Value, is_strict: bool) {
        let mut format = json!({"name": name});
        if is_strict {
            format["strict"] = true.into();
        }
        format["schema"] = schema;
        self.fields.set("response_format", &json!({"type": "json_schema", "json_schema": format}));
    }
}
