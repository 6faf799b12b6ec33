//! One tool as a model sees it, and the check of the arguments that the model gives.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::{Map, Value, json};

use pointsman_config::Tool;
use pointsman_wire::Json;

use super::{
    Arguments,
    binding::{self, Places},
    mcp::McpClient,
};

pub struct Function {
    /// A name that OpenAI accepts, unique within its route.
    pub name: String,
    /// Its name in the config, or on its MCP server.
    pub own_name: String,
    pub description: String,
    /// Without the bound arguments.
    pub schema: Value,
    pub(super) tool: Arc<Tool>,
    pub(super) server: Option<Arc<McpClient>>,
    /// For each of the tool's bindings.
    pub(super) bound_places: Vec<Places>,
    validator: OnceLock<Option<Validator>>,
}

impl Function {
    pub(super) fn new(
        tool: Arc<Tool>,
        server: Option<Arc<McpClient>>,
        own_name: &str,
        description: &str,
        schema: Option<&Map<String, Value>>,
    ) -> Self {
        let mut schema =
            schema.map_or_else(|| json!({"type": "object", "properties": {}}), |schema| Value::Object(schema.clone()));
        let mut bound_places = Vec::new();
        for (name, _) in &tool.bindings {
            let places = Places::of(name, &schema);
            places.hide(name, &mut schema);
            bound_places.push(if server.is_some() { places } else { places.with_top(name) });
        }
        let name = String::new();
        let own_name = own_name.into();
        let description = description.into();
        Self { name, own_name, description, schema, tool, server, bound_places, validator: OnceLock::new() }
    }

    pub fn definition(&self) -> pointsman_wire::Tool {
        let description = Json::of(&self.description);
        let schema = Json::of(&self.schema);
        pointsman_wire::Tool { name: self.name.clone(), description, schema, ..pointsman_wire::Tool::default() }
    }

    /// The arguments in `text`, or what the model must mend.
    pub fn checked(&self, text: &str) -> Result<Arguments, String> {
        let widening = ["additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref"];
        let is_open = widening.iter().any(|key| self.schema.get(key).is_some_and(|value| value != false));
        let declared = |name: &str| self.schema["properties"].get(name).is_some();
        if !is_open && self.schema["properties"].as_object().is_none_or(Map::is_empty) {
            return Ok(Arguments::new());
        }
        let parsed = if text.trim().is_empty() { Some(json!({})) } else { pointsman_wire::json_within(text) };
        let Some(Value::Object(mut arguments)) = parsed else {
            return Err("the arguments must be one JSON object".into());
        };
        arguments.retain(|name, _| is_open || declared(name));
        for (name, _) in &self.tool.bindings {
            binding::remove(name, &mut arguments);
        }
        // A schema that cannot be compiled is an MCP server's, which checks for itself.
        let Some(validator) = self.validator.get_or_init(|| jsonschema::validator_for(&self.schema).ok()) else {
            return Ok(arguments);
        };
        if !validator.is_valid(&Value::Object(arguments.clone())) {
            // Many models write null for an argument that they mean to leave out.
            arguments.retain(|_, value| !value.is_null());
        }
        let mut instance = Value::Object(arguments);
        super::conversion::convert(&mut instance, validator);
        let problems: Vec<String> = validator
            .iter_errors(&instance)
            .take(5)
            .map(|error| format!("{} {error}", error.instance_path()))
            .collect();
        match instance {
            Value::Object(arguments) if problems.is_empty() => Ok(arguments),
            _ => Err(problems.join("; ").trim().into()),
        }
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
