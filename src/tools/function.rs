//! One tool as a model sees it, and the check of the arguments that the model gives.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::{Map, Value, json};

use super::{Arguments, mcp::Server};
use crate::config::{Binding, Tool};

pub struct Function {
    /// A name that OpenAI accepts, unique within its route.
    pub name: String,
    /// Its name in the config, or on its MCP server.
    pub own_name: String,
    pub description: String,
    /// Without the bound arguments.
    pub schema: Value,
    pub(super) tool: Arc<Tool>,
    pub(super) server: Option<Arc<Server>>,
    /// The properties that were taken out of the schema because they are bound.
    hidden: Map<String, Value>,
    validator: OnceLock<Option<Validator>>,
}

impl Function {
    pub(super) fn new(
        tool: Arc<Tool>,
        server: Option<Arc<Server>>,
        own_name: &str,
        description: &str,
        schema: Option<&Map<String, Value>>,
    ) -> Self {
        let mut schema =
            schema.map_or_else(|| json!({"type": "object", "properties": {}}), |schema| Value::Object(schema.clone()));
        let mut hidden = Map::new();
        for (name, _) in &tool.bindings {
            hidden.extend(
                schema
                    .get_mut("properties")
                    .and_then(Value::as_object_mut)
                    .and_then(|all| all.shift_remove_entry(name)),
            );
            if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
                required.retain(|other| other != name);
            }
        }
        let (name, own_name, description) = (String::new(), own_name.into(), description.into());
        Self { name, own_name, description, schema, tool, server, hidden, validator: OnceLock::new() }
    }

    /// Each bound argument with its declared type. Of an MCP server's tools, only those that take it get it.
    pub(super) fn bindings(&self) -> impl Iterator<Item = (&str, &Binding, Option<&str>)> {
        let applying =
            self.tool.bindings.iter().filter(|(name, _)| self.server.is_none() || self.hidden.contains_key(name));
        applying.map(|(name, binding)| {
            (name.as_str(), binding, self.hidden.get(name).and_then(|property| property["type"].as_str()))
        })
    }

    pub fn definition(&self) -> Value {
        json!({"type": "function", "function": {"name": self.name, "description": self.description, "parameters": self.schema}})
    }

    /// The arguments in `text`, or what the model must mend.
    pub fn checked(&self, text: &str) -> Result<Arguments, String> {
        let widening = ["additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref"];
        let is_open = widening.iter().any(|key| self.schema.get(key).is_some_and(|value| value != false));
        let declared = |name: &str| self.schema["properties"].get(name).is_some();
        if !is_open && self.schema["properties"].as_object().is_none_or(Map::is_empty) {
            return Ok(Arguments::new());
        }
        let parsed = if text.trim().is_empty() { Some(json!({})) } else { crate::openai::json_within(text) };
        let Some(Value::Object(mut arguments)) = parsed else {
            return Err("the arguments must be one JSON object".into());
        };
        arguments.retain(|name, _| (is_open || declared(name)) && !self.hidden.contains_key(name));
        // A schema that cannot be compiled is an MCP server's, which checks for itself.
        let Some(validator) = self.validator.get_or_init(|| jsonschema::validator_for(&self.schema).ok()) else {
            return Ok(arguments);
        };
        if !validator.is_valid(&Value::Object(arguments.clone())) {
            // Many models write null for an argument that they mean to leave out.
            arguments.retain(|_, value| !value.is_null());
        }
        let instance = Value::Object(arguments.clone());
        let problems: Vec<String> = validator
            .iter_errors(&instance)
            .take(5)
            .map(|error| format!("{} {error}", error.instance_path()))
            .collect();
        if problems.is_empty() { Ok(arguments) } else { Err(problems.join("; ").trim().into()) }
    }

    /// What it is matched by in a large catalog.
    pub(super) fn summary(&self) -> String {
        let properties = self.schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let spaced = |name: &str| name.replace(['_', '.', '-'], " ");
        format!(
            "{}: {} {}",
            spaced(&self.own_name),
            self.description,
            spaced(&properties.collect::<Vec<_>>().join(", "))
        )
    }
}
