//! Arguments that come from the request and never from the model. Wherever a schema puts one, the bound value wins.

use serde_json::{Map, Value};

use super::Arguments;

/// Deeper than any sane schema, and an end to one that refers to itself.
const MAX_DEPTH: usize = 8;
const MAX_VISITS: usize = 10_000;

/// Where a tool takes one bound argument.
#[derive(Default)]
pub struct Places {
    /// Each is the keys that lead to it, as the schema spells them, with the declared type. An empty key stands for
    /// every item of a list.
    declared: Vec<(Vec<String>, Option<String>)>,
    /// The schema allows keys at the top that it does not name, or cannot be followed to its end.
    is_open: bool,
    /// Pointers to the definitions that describe the top.
    tops: Vec<String>,
}

impl Places {
    pub fn of(name: &str, schema: &Value) -> Self {
        let mut search = Search { name, root: schema, places: Self::default(), visits: 0 };
        search.visit(schema, &[], 0);
        let mut places = search.places;
        // An `id` at the top is not the `id` of some item further down.
        if places.is_at_top() {
            places.declared.retain(|(path, _)| path.len() == 1);
        }
        places
    }

    fn is_at_top(&self) -> bool {
        self.declared.iter().any(|(path, _)| path.len() == 1)
    }

    /// Makes sure that the value is also sent at the top, as it is to any tool that has its own `bind`.
    pub fn with_top(mut self, name: &str) -> Self {
        if !self.is_at_top() {
            self.declared.push((vec![name.into()], None));
        }
        self
    }

    pub fn is_taken(&self) -> bool {
        self.is_open || !self.declared.is_empty()
    }

    /// Takes the argument out of what the model is shown.
    pub fn hide(&self, name: &str, schema: &mut Value) {
        hide(name, schema, !self.declared.iter().all(|(path, _)| path.len() == 1));
        for pointer in &self.tops {
            if let Some(top) = schema.pointer_mut(pointer) {
                hide(name, top, false);
            }
        }
    }

    pub fn fill(&self, name: &str, value: &Value, arguments: &mut Arguments) {
        remove(name, arguments);
        if self.is_open && !self.is_at_top() {
            arguments.insert(name.into(), value.clone());
        }
        for (path, kind) in &self.declared {
            let as_number = value.as_str().filter(|_| matches!(kind.as_deref(), Some("integer" | "number")));
            set(arguments, path, &as_number.and_then(|text| text.parse().ok()).map_or(value.clone(), Value::Number));
        }
    }
}

/// Servers differ in which spellings they take for one name.
fn is_same(key: &str, name: &str) -> bool {
    let bare = |text: &str| text.to_uppercase().to_lowercase().replace(['_', '-'], "");
    bare(key) == bare(name)
}

pub fn remove(name: &str, arguments: &mut Map<String, Value>) {
    arguments.retain(|key, _| !is_same(key, name));
}

fn set(object: &mut Map<String, Value>, path: &[String], value: &Value) {
    match path {
        [] => {}
        [key] => {
            remove(key, object);
            object.insert(key.clone(), value.clone());
        }
        [key, rest @ ..] => {
            for (_, inner) in object.iter_mut().filter(|(other, _)| is_same(other, key)) {
                set_within(inner, rest, value);
            }
        }
    }
}

fn set_within(inner: &mut Value, path: &[String], value: &Value) {
    match (inner, path) {
        (Value::Array(items), [each, rest @ ..]) if each.is_empty() => {
            for it in items {
                set_within(it, rest, value);
            }
        }
        (Value::Object(object), [key, ..]) if !key.is_empty() => set(object, path, value),
        // Some servers parse a string where they expect an object.
        (text @ Value::String(_), _) => {
            if let Some(mut parsed) =
                text.as_str().and_then(|it| serde_json::from_str::<Value>(it).ok()).filter(|it| !it.is_string())
            {
                set_within(&mut parsed, path, value);
                *text = parsed;
            }
        }
        _ => {}
    }
}

const COMBINERS: [&str; 7] = ["allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas"];

fn hide(name: &str, schema: &mut Value, is_everywhere: bool) {
    match schema {
        Value::Array(schemas) => {
            for inner in schemas {
                hide(name, inner, is_everywhere);
            }
        }
        Value::Object(keywords) => {
            if let Some(all) = keywords.get_mut("properties").and_then(Value::as_object_mut) {
                remove(name, all);
            }
            if let Some(Value::Array(required)) = keywords.get_mut("required") {
                required.retain(|key| !key.as_str().is_some_and(|key| is_same(key, name)));
            }
            let inner = keywords.iter_mut().filter(|(key, _)| is_everywhere || COMBINERS.contains(&key.as_str()));
            for (_, inner) in inner {
                hide(name, inner, is_everywhere);
            }
        }
        _ => {}
    }
}

struct Search<'a> {
    name: &'a str,
    root: &'a Value,
    places: Places,
    visits: usize,
}

impl Search<'_> {
    fn visit(&mut self, schema: &Value, path: &[String], depth: usize) {
        self.visits += 1;
        if depth > MAX_DEPTH * 2 || path.len() > MAX_DEPTH || self.visits > MAX_VISITS {
            self.places.is_open |= path.is_empty() || self.visits > MAX_VISITS;
            return;
        }
        let longer = |key: &str| [path, &[key.into()]].concat();
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            match is_same(key, self.name) {
                true => self.places.declared.push((longer(key), property["type"].as_str().map(String::from))),
                false => self.visit(property, &longer(key), depth + 1),
            }
        }
        if schema["items"].is_object() {
            self.visit(&schema["items"], &longer(""), depth + 1);
        }
        for (key, inner) in COMBINERS.iter().filter_map(|key| Some((*key, schema.get(key)?))) {
            let alternatives: Vec<&Value> = match inner {
                Value::Array(listed) => listed.iter().collect(),
                Value::Object(named) if key == "dependentSchemas" => named.values().collect(),
                only => vec![only],
            };
            for inner in alternatives {
                self.visit(inner, path, depth + 1);
            }
        }
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        self.places.tops.extend(pointer.filter(|_| path.is_empty()).map(String::from));
        let target = schema["$ref"].as_str().map(|reference| self.root.pointer(reference.strip_prefix('#')?));
        if let Some(target) = target.flatten() {
            self.visit(target, path, depth + 1);
        }
        let widens = |key: &&str| schema.get(key).is_some_and(|value| value != false);
        let is_open =
            target == Some(None) || ["additionalProperties", "patternProperties", "$dynamicRef"].iter().any(widens);
        self.places.is_open |= is_open && path.is_empty();
    }
}
