//! Checks the YAML tree against the config's JSON Schema, so that editors and the gateway agree.
//!
//! Unlike a typed read, this goes on after an error. It leaves bad values out, and what remains always fits the types.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{
    EnvFile,
    diagnostics::{Diagnostics, Place, did_you_mean, nearest},
    env, slips,
    yaml::{Node, Step},
};

/// Marks a part of the schema whose text is left as typed.
const LITERAL: &str = "x-literal";

/// With no `variables`, the config is told nothing of the environment.
pub fn check(tree: &Node, schema: &Value, variables: Option<&EnvFile>, diagnostics: &mut Diagnostics) -> Value {
    let mut checker = Checker { root: schema, variables, diagnostics };
    checker.value(tree, schema, &Place::default(), false).unwrap_or_else(|| Value::Object(Map::new()))
}

struct Checker<'a> {
    root: &'a Value,
    variables: Option<&'a EnvFile>,
    diagnostics: &'a mut Diagnostics,
}

impl Checker<'_> {
    fn value(&mut self, node: &Node, schema: &Value, place: &Place, literal: bool) -> Option<Value> {
        let literal = literal || schema[LITERAL] == true;
        let Some(form) = forms(schema).into_iter().find(|form| fits(node, form)) else {
            return self.reject(place, mismatch(node, schema));
        };
        match node {
            Node::Map(entries) => Some(self.mapping(entries, form, place, literal)),
            Node::List(items) => {
                let each = &form["items"];
                let checked = items.iter().enumerate().filter_map(|(index, item)| {
                    // A placeholder keeps later items at their own index.
                    let placeholder = || (type_of(each) == Some("object")).then(|| Value::Object(Map::new()));
                    self.value(item, each, &place.item(index), literal).or_else(placeholder)
                });
                Some(checked.collect())
            }
            Node::Scalar { value, text } => {
                if let Some(doubt) = slips::doubt_about(text, literal) {
                    self.diagnostics.warn(place.clone(), doubt);
                }
                let expanded = || match (literal, self.variables) {
                    (true, _) => Ok(text.clone()),
                    (_, None) => env::expand_blindly(text),
                    (_, Some(variables)) => env::expand(text, |name| variables.variable(name)),
                };
                scalar(value, form, expanded).map_or_else(|message| self.reject(place, message), Some)
            }
        }
    }

    fn mapping(&mut self, entries: &[(String, Node)], schema: &Value, place: &Place, literal: bool) -> Value {
        let entries = self.merged(entries, place);
        let mut checked = Map::new();
        let mut given: Vec<&str> = Vec::new();
        for (&key, &node) in &entries {
            let here = place.key(key);
            let (key, schema) = match (schema["properties"].get(key), &schema["additionalProperties"]) {
                (Some(known), _) => (key, known),
                (None, Value::Bool(false)) => {
                    let absent = || keys(schema).filter(|key| !entries.contains_key(key));
                    let ours = slips::our_name_for(key).filter(|ours| keys(schema).any(|key| key == *ours));
                    let meant = ours.or_else(|| nearest(key, absent()));
                    self.diagnostics.shape_error(here.clone(), self.unknown_key(key, meant, schema));
                    given.extend(meant);
                    continue;
                }
                (None, other) => (key, other),
            };
            // A key with nothing after it is the same as no key, except in free-form JSON and where a name is enough.
            if matches!(node, Node::Scalar { value: Value::Null, .. }) && !is_free_form(schema) {
                if schema["x-name-is-enough"] == true {
                    checked.insert(key.into(), Map::new().into());
                }
                continue;
            }
            given.push(key);
            let placeholder = || (type_of(schema) == Some("object")).then(|| Value::Object(Map::new()));
            if let Some(value) = self.value(node, schema, &here, literal).or_else(placeholder) {
                checked.insert(key.into(), value);
            }
        }
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !given.contains(&key) {
                self.diagnostics.shape_error(place.key(key), "this key is required");
            }
        }
        Value::Object(checked)
    }

    /// The entries without repeats, followed by those that a `<<` merges in.
    fn merged<'n>(&mut self, entries: &'n [(String, Node)], place: &Place) -> IndexMap<&'n str, &'n Node> {
        let mut unique = IndexMap::new();
        for (key, node) in entries {
            if *unique.entry(key.as_str()).or_insert(node) as *const Node != node {
                self.diagnostics.shape_error(place.then(Step::Key(key.clone(), 1)), "duplicate key");
            }
        }
        let bases = match unique.shift_remove("<<") {
            Some(Node::List(bases)) => bases.iter().collect(),
            base => Vec::from_iter(base),
        };
        for base in bases {
            let Node::Map(entries) = base else {
                self.diagnostics.shape_error(place.key("<<"), "only mappings can be merged");
                continue;
            };
            for (key, node) in self.merged(entries, place) {
                unique.entry(key).or_insert(node);
            }
        }
        unique
    }

    fn unknown_key(&self, key: &str, meant: Option<&str>, schema: &Value) -> String {
        let mut homes = Vec::new();
        find_homes(self.root, key, "", &mut homes);
        let near_typo = meant.filter(|meant| {
            homes.is_empty() || strsim::levenshtein(key, meant) <= 2 || slips::our_name_for(key) == Some(meant)
        });
        match near_typo {
            _ if key.contains(':') => "unknown key. Put a space after the colon".into(),
            Some(meant) => format!("unknown key. Did you mean `{meant}`?"),
            None if homes.is_empty() => format!("unknown key. {}", did_you_mean("", keys(schema))),
            None => format!("unknown key here. Check its indentation: it belongs {}", homes.join(" or ")),
        }
    }

    fn reject(&mut self, place: &Place, message: String) -> Option<Value> {
        self.diagnostics.shape_error(place.clone(), message);
        None
    }
}

fn scalar(value: &Value, schema: &Value, expanded: impl Fn() -> Result<String, String>) -> Result<Value, String> {
    let Some(wanted) = type_of(schema) else {
        return if value.is_string() { expanded().map(Value::String) } else { Ok(value.clone()) };
    };
    let expanded = expanded()?;
    if wanted == "string" {
        let choices: Vec<&str> = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        if !choices.is_empty() && !choices.contains(&expanded.as_str()) {
            return Err(format!("unknown value. {}", did_you_mean(&expanded, choices)));
        }
        return Ok(expanded.into());
    }
    let value = if value.is_string() { serde_json::from_str(&expanded).unwrap_or_default() } else { value.clone() };
    let low = schema["minimum"].as_f64();
    let high = schema["maximum"].as_f64();
    let in_range = |number: f64| low.is_none_or(|low| number >= low) && high.is_none_or(|high| number <= high);
    let valid = match wanted {
        "boolean" => value.is_boolean(),
        "integer" => value.as_u64().is_some_and(|number| number <= u32::MAX.into() && in_range(number as f64)),
        _ => value.as_f64().is_some_and(in_range),
    };
    match (valid, low, high) {
        (true, ..) => Ok(value),
        (_, Some(low), Some(high)) => Err(format!("expected {} from {low} to {high}", describe(wanted))),
        (_, Some(low), None) => Err(format!("expected {} of at least {low}", describe(wanted))),
        _ => Err(format!("expected {}", describe(wanted))),
    }
}

/// The alternatives that a schema allows, without the `null` that only means "optional".
fn forms(schema: &Value) -> Vec<&Value> {
    match schema["anyOf"].as_array() {
        Some(alternatives) => alternatives.iter().flat_map(forms).filter(|form| form["type"] != "null").collect(),
        None => vec![schema],
    }
}

fn type_of(schema: &Value) -> Option<&str> {
    schema["type"].as_str().or_else(|| schema["type"][0].as_str())
}

fn is_free_form(schema: &Value) -> bool {
    type_of(schema).is_none() && schema["anyOf"].is_null()
}

fn keys(schema: &Value) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().map(String::as_str))
}

fn fits(node: &Node, form: &Value) -> bool {
    match (node, type_of(form)) {
        (_, None) | (Node::Map(_), Some("object")) | (Node::List(_), Some("array")) => true,
        (Node::Scalar { .. }, Some(wanted)) => !matches!(wanted, "object" | "array"),
        _ => false,
    }
}

fn mismatch(node: &Node, schema: &Value) -> String {
    let wanted: Vec<&str> = forms(schema).into_iter().filter_map(type_of).map(describe).collect();
    let found = match node {
        Node::Map(_) if wanted.contains(&"text") => "a mapping. Text that holds `: ` needs quotes",
        Node::Map(_) => "a mapping",
        Node::List(_) => "a list",
        Node::Scalar { value: Value::Null, .. } => "nothing",
        Node::Scalar { .. } => "a single value",
    };
    format!("expected {}, but found {found}", wanted.join(" or "))
}

fn describe(json_type: &str) -> &'static str {
    match json_type {
        "object" => "a mapping",
        "array" => "a list",
        "boolean" => "true or false",
        "integer" => "a whole number",
        "number" => "a number",
        _ => "text",
    }
}

/// Every place in the schema at which `key` is valid.
fn find_homes(schema: &Value, key: &str, path: &str, homes: &mut Vec<String>) {
    for form in forms(schema) {
        for (name, inner) in form["properties"].as_object().into_iter().flatten() {
            let home = if path.is_empty() { "at the top level".into() } else { format!("under `{}`", &path[1..]) };
            if name == key && !homes.contains(&home) {
                homes.push(home);
            }
            find_homes(inner, key, &format!("{path}.{name}"), homes);
        }
        if form["items"].is_object() {
            find_homes(&form["items"], key, path, homes);
        }
        if form["additionalProperties"].is_object() {
            find_homes(&form["additionalProperties"], key, &format!("{path}.NAME"), homes);
        }
    }
}
