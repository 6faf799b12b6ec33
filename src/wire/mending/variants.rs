//! Makes one object of the variants at the root of a tool's schema.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::schema::{Keywords, describe};

pub const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// A definition may refer to itself, or be referred to any number of times.
const MAX_DEPTH: usize = 16;
const MAX_REPEATED_REFERENCES: usize = 64;

type Names<'a> = IndexSet<&'a str>;

/// It has the properties of all the variants, and requires what each of them requires.
pub fn merged(root: &Keywords) -> Keywords {
    let mut survey =
        Survey { root, properties: IndexMap::new(), choices: Vec::new(), followed: HashSet::new(), repeats: 0 };
    let required = survey.take_in(root, 0, true);
    let mut merged = root.clone();
    merged.retain(|key, _| !COMBINATORS.contains(&key.as_str()) && key != "$ref");
    for sets in &survey.choices {
        describe(&mut merged, &format!("Give one of these sets of arguments: {}", json!(sets)));
    }
    let mut properties = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, schemas) in survey.properties {
        properties.entry(name).or_insert_with(|| match schemas.len() {
            1 => schemas[0].clone(),
            _ => json!({"anyOf": schemas}),
        });
    }
    merged.insert("type".into(), "object".into());
    merged.insert("properties".into(), properties.into());
    merged.insert("required".into(), json!(required));
    merged
}

struct Survey<'a> {
    root: &'a Keywords,
    /// Each with the schemas that the variants give it.
    properties: IndexMap<&'a str, IndexSet<&'a Value>>,
    /// For each choice that every call must make, what its variants require.
    choices: Vec<Vec<Names<'a>>>,
    followed: HashSet<&'a str>,
    repeats: usize,
}

impl<'a> Survey<'a> {
    /// Returns what the schema requires, whichever of its variants is meant. `is_binding` if every call must fit it.
    fn take_in(&mut self, schema: &'a Keywords, depth: usize, is_binding: bool) -> Names<'a> {
        if depth > MAX_DEPTH {
            return Names::new();
        }
        let listed = |key: &str| schema.get(key).and_then(Value::as_array).into_iter().flatten();
        for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            self.properties.entry(name).or_default().insert(property);
        }
        let mut required: Names = listed("required").filter_map(Value::as_str).collect();
        for part in listed("allOf").filter_map(Value::as_object).chain(self.definition_for(schema)) {
            required.extend(self.take_in(part, depth + 1, is_binding));
        }
        for key in ["anyOf", "oneOf"] {
            let variants = listed(key).filter_map(Value::as_object);
            let sets: Vec<Names> = variants.map(|variant| self.take_in(variant, depth + 1, false)).collect();
            let is_in_all = |name: &&str| sets.iter().all(|set| set.contains(name));
            required.extend(sets.first().into_iter().flatten().copied().filter(is_in_all));
            if is_binding && sets.iter().any(|set| !set.is_empty()) {
                self.choices.push(sets);
            }
        }
        required
    }

    /// Follows a reference to one of the root's definitions.
    fn definition_for(&mut self, schema: &'a Keywords) -> Option<&'a Keywords> {
        let reference = schema.get("$ref")?.as_str()?;
        if !self.followed.insert(reference) {
            self.repeats += 1;
            if self.repeats > MAX_REPEATED_REFERENCES {
                return None;
            }
        }
        let (list, name) = reference.strip_prefix("#/")?.split_once('/')?;
        self.root.get(list)?.get(name)?.as_object()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needing(name: &str) -> Value {
        json!({"type": "object", "properties": {name: {"type": "string"}}, "required": [name]})
    }

    fn merge(schema: Value) -> (Vec<String>, Value) {
        let merged = merged(schema.as_object().unwrap());
        (merged["properties"].as_object().unwrap().keys().cloned().collect(), merged["required"].clone())
    }

    #[test]
    fn variants_inside_variants_keep_their_properties_and_what_all_of_them_require() {
        let with_base = |name| json!({"allOf": [{"$ref": "#/$defs/base"}, needing(name)]});
        let schema = json!({
            "$defs": {"base": needing("id")},
            "allOf": [{"oneOf": [with_base("city"), with_base("zip")]}, needing("day")],
        });
        assert_eq!(merge(schema), (["id", "city", "zip", "day"].map(String::from).into(), json!(["id", "day"])));
    }

    #[test]
    fn each_of_many_definitions_is_followed() {
        let names: Vec<String> = (0..200).map(|number| format!("p{number}")).collect();
        let definitions: Keywords = names.iter().map(|name| (name.clone(), needing(name))).collect();
        let variants: Vec<Value> = names.iter().map(|name| json!({"$ref": format!("#/$defs/{name}")})).collect();
        assert_eq!(merge(json!({"$defs": definitions, "anyOf": variants})), (names, json!([])));
    }

    #[test]
    fn a_definition_that_refers_to_itself_comes_to_an_end() {
        let mut variants = vec![json!({"$ref": "#/$defs/a"}); 100];
        variants.push(needing("leaf"));
        let schema = json!({"$defs": {"a": {"anyOf": variants}}, "anyOf": [{"$ref": "#/$defs/a"}]});
        assert_eq!(merge(schema), (vec!["leaf".into()], json!([])));
    }
}
