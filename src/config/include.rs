//! `include`: merges other files into the main one.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use pointsman_base::error::counted;

use super::{
    Sources,
    diagnostics::{Diagnostics, Place},
    file_pattern::FilePattern,
};

const MAX_FILES: usize = 1000;

/// In the order of their names, each once, and without the main file.
pub fn listed_in(main: &Value, path: &Path, sources: &mut Sources, diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
    let place = Place::top("include");
    let folder = path.parent().unwrap_or(path);
    let mut files = Vec::new();
    let patterns = main["include"].as_array().map_or(std::slice::from_ref(&main["include"]), Vec::as_slice);
    for named in patterns.iter().filter_map(Value::as_str) {
        match sources.list(FilePattern::new(folder, named)) {
            Ok(found) if found.is_empty() => {
                diagnostics.warn(place.clone(), format!("no file matches `{}` yet", named.escape_debug()));
            }
            Ok(found) => files.extend(found),
            Err(cause) => diagnostics.error(place.clone(), cause),
        }
    }
    if files.len() > MAX_FILES {
        diagnostics.error(place, format!("this names {}, and the limit is {MAX_FILES}", counted(files.len(), "file")));
        files.clear();
    }
    if !files.is_empty() {
        let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let mut seen = std::collections::HashSet::from([identity(path)]);
        files.sort();
        files.retain(|file| seen.insert(identity(file)));
    }
    files
}

/// Both have been checked against the schema, and `diagnostics` is reading the file of `part`.
pub fn merge(part: Value, main: &mut Value, diagnostics: &mut Diagnostics) {
    for (key, value) in entries(part) {
        let place = Place::top(&key);
        match key.as_str() {
            "version" => {}
            "routes" | "tests" => append(&place, value, &mut main[&key], diagnostics),
            "backends" | "models" | "prompts" | "tools" | "knowledge" => {
                for (name, value) in entries(value) {
                    let place = place.key(&name);
                    if main[&key].get(&name).is_some() {
                        diagnostics.defined_twice(place.clone(), "this name is already defined", place);
                    } else {
                        main[&key][&name] = value;
                        diagnostics.moved(place.clone(), place);
                    }
                }
            }
            "server" => {
                for (key, value) in entries(value) {
                    match key.as_str() {
                        "api_keys" => add_keys(&place.key(&key), value, &mut main["server"][&key], diagnostics),
                        _ => diagnostics.error(place.key(&key), ONLY_MAIN),
                    }
                }
            }
            _ => diagnostics.error(place, ONLY_MAIN),
        }
    }
}

const ONLY_MAIN: &str = "only the main file can set this";

fn entries(value: Value) -> Map<String, Value> {
    if let Value::Object(entries) = value { entries } else { Map::new() }
}

fn append(place: &Place, own: Value, all: &mut Value, diagnostics: &mut Diagnostics) {
    let items = |value| if let Value::Array(items) = value { items } else { Vec::new() };
    let mut merged = items(all.take());
    for (position, item) in items(own).into_iter().enumerate() {
        diagnostics.moved(place.item(position), place.item(merged.len()));
        merged.push(item);
    }
    *all = merged.into();
}

/// One file may list a name twice, for a rotation. Across files, that would let a team spend as another.
fn add_keys(place: &Place, own: Value, all: &mut Value, diagnostics: &mut Diagnostics) {
    let names = all.as_array().map_or(&[][..], Vec::as_slice).iter().map(|key| key["name"].as_str());
    let positions: HashMap<_, usize> = names.enumerate().rev().map(|(position, name)| (name, position)).collect();
    for (position, key) in own.as_array().into_iter().flatten().enumerate() {
        if let Some(&first) = positions.get(&key["name"].as_str()) {
            diagnostics.defined_twice(place.item(position).key("name"), "another key has this name", place.item(first));
        }
    }
    append(place, own, all, diagnostics);
}
