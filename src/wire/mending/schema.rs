//! Rewrites a JSON schema within a provider's rules. What the provider would refuse is told to the model in words.

use serde_json::{Map, Value, json};

use super::variants::{self, COMBINATORS};
use crate::{
    Json,
    tables::schemas::{STRUCTURE, Schemas},
};

pub(super) type Keywords = Map<String, Value>;

pub enum Fit {
    AsItIs,
    Rewritten(Json),
    /// Within the rules, it would allow much less than it means.
    Impossible,
}

/// `None` if it can go as it is.
pub fn for_tool(schema: &Json, rules: &Schemas) -> Option<Json> {
    let has_variants = rules.needs_plain_root && schema.at(COMBINATORS).iter().any(Json::exists);
    let may_lack_items = rules.needs_items && schema.mentions("\"array\"");
    let mut root: Keywords = (has_variants || may_lack_items).then(|| schema.read())??;
    if has_variants {
        root = variants::merged(&root);
    }
    let mut has_changed = has_variants;
    if may_lack_items {
        visit(&mut root, &mut |keywords| has_changed |= add_items(keywords));
    }
    has_changed.then(|| Json::of(&root))
}

pub fn for_output(schema: &Json, rules: &Schemas) -> Fit {
    let Some(original) = schema.read::<Keywords>() else { return Fit::AsItIs };
    let mut root = original.clone();
    let mut has_map = false;
    visit(&mut root, &mut |keywords| {
        has_map |= rules.closes_objects && is_map(keywords);
        narrow(keywords, rules);
    });
    match has_map {
        true => Fit::Impossible,
        false if root == original => Fit::AsItIs,
        false => Fit::Rewritten(Json::of(&root)),
    }
}

/// Calls `change` for the schema, and then for each one inside it.
fn visit(keywords: &mut Keywords, change: &mut impl FnMut(&mut Keywords)) {
    change(keywords);
    for (key, inner) in keywords {
        let schemas: Vec<&mut Value> = match (key.as_str(), inner) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().collect()
            }
            ("anyOf" | "allOf" | "oneOf" | "prefixItems" | "items", Value::Array(listed)) => {
                listed.iter_mut().collect()
            }
            ("items" | "additionalProperties", inner) => vec![inner],
            _ => continue,
        };
        for schema in schemas.into_iter().filter_map(Value::as_object_mut) {
            visit(schema, change);
        }
    }
}

fn has_type(keywords: &Keywords, name: &str) -> bool {
    let is_listed = |kind: &Value| kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == name));
    keywords.get("type").is_some_and(|kind| kind == name || is_listed(kind))
}

/// An object whose keys are the model's to choose.
fn is_map(keywords: &Keywords) -> bool {
    let has_entries = |key: &str| keywords.get(key).and_then(Value::as_object).is_some_and(|it| !it.is_empty());
    let is_closed = keywords.get("additionalProperties") == Some(&Value::Bool(false));
    let has_variants = COMBINATORS.iter().any(|key| keywords.contains_key(*key));
    let is_free = has_type(keywords, "object") && !has_entries("properties") && !is_closed && !has_variants;
    is_free || has_entries("additionalProperties") || has_entries("patternProperties")
}

fn add_items(keywords: &mut Keywords) -> bool {
    let lacks_items = has_type(keywords, "array") && !keywords.contains_key("items");
    if lacks_items {
        keywords.insert("items".into(), json!({}));
    }
    lacks_items
}

fn narrow(keywords: &mut Keywords, rules: &Schemas) {
    if let Some(variants) = (!keywords.contains_key("anyOf")).then(|| keywords.shift_remove("oneOf")).flatten() {
        keywords.insert("anyOf".into(), variants);
    }
    let mut told = Vec::new();
    keywords.retain(|key, value| {
        let is_kept = match key.as_str() {
            "format" => value.as_str().is_some_and(|format| rules.formats.contains(&format)),
            "minItems" => value.as_u64().is_some_and(|least| least <= rules.most_min_items),
            key => STRUCTURE.contains(&key) || rules.keywords.contains(&key),
        };
        told.extend((!is_kept).then(|| format!("{key} is {value}")));
        is_kept
    });
    if !told.is_empty() {
        describe(keywords, &told.join(", "));
    }
    if rules.closes_objects && (keywords.contains_key("properties") || has_type(keywords, "object")) {
        keywords.insert("additionalProperties".into(), false.into());
    }
}

pub(super) fn describe(keywords: &mut Keywords, more: &str) {
    let own = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
    keywords.insert("description".into(), format!("{own} ({more})").trim().into());
}
