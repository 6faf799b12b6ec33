//! Adds keys to a backend, or changes its price, in the config's text, and leaves its comments and layout as they are.

use serde_yaml::Value;

use super::yaml::{self, Step};

/// Places to try, from the backend's `model` on.
const MAX_TRIES: usize = 40;

/// `entries` are keys with their values as one line of YAML. `None` if there is no place where they would mean just
/// that, as when the backend is an alias.
pub fn with_backend_keys(text: &str, backend: &str, entries: &[(&str, String)]) -> Option<String> {
    let mut expected: Value = serde_yaml::from_str(text).ok()?;
    let own = expected.get_mut("backends")?.get_mut(backend)?.as_mapping_mut()?;
    for (key, value) in entries {
        own.insert((*key).into(), serde_yaml::from_str(value).ok()?);
    }
    let line = yaml::parse(text).ok()?.line_of(&["backends", backend, "model"].map(|key| Step::Key(key.into(), 0)));
    let start: usize = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let indent = " ".repeat(text[start..].len() - text[start..].trim_start_matches(' ').len());
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let written = |gap: &str| entries.iter().map(|(key, value)| format!("{gap}{key}: {value}")).collect::<String>();
    let in_block = written(&format!("{line_end}{indent}"));
    let in_braces = written(", ");
    let ends = text[start..].match_indices(['\n', '}']).map(|(offset, mark)| (start + offset, mark));
    let tries = ends.chain([(text.len(), "\n")]).take(MAX_TRIES).map(|(end, mark)| {
        let (before, addition) = match mark {
            "}" => (text[..end].trim_end().trim_end_matches(','), &in_braces),
            _ => (text[..end].trim_end_matches('\r'), &in_block),
        };
        [before, addition, &text[before.len()..]].concat()
    });
    tries.into_iter().find(|amended| serde_yaml::from_str::<Value>(amended).is_ok_and(|found| found == expected))
}

/// `price` is one line of YAML. `None` if it cannot take the old one's place and mean just that, as when other backends
/// share the old one through an alias.
pub fn with_new_price(text: &str, backend: &str, price: &str) -> Option<String> {
    const KEY: &str = "price";
    let mut expected: Value = serde_yaml::from_str(text).ok()?;
    *expected.get_mut("backends")?.get_mut(backend)?.get_mut(KEY)? = serde_yaml::from_str(price).ok()?;
    let line = yaml::parse(text).ok()?.line_of(&["backends", backend, KEY].map(|key| Step::Key(key.into(), 0)));
    let line_start: usize = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let own_line = text[line_start..].lines().next()?;
    let starts =
        own_line.match_indices(KEY).filter_map(|(at, _)| Some(line_start + at + own_line[at..].find(':')? + 1));
    let mut tries = starts.flat_map(|start| {
        let ends = text[start..].match_indices(['\n', '}']).map(move |(offset, mark)| match mark {
            "}" => start + offset + 1,
            _ => text[..start + offset].trim_end_matches('\r').len(),
        });
        let ends = ends.chain([text.len()]).take(MAX_TRIES);
        // A value that comes from a variable is not this file's to change.
        let ends = ends.filter(move |end| !text[start..*end].contains("${"));
        ends.map(move |end| format!("{} {price}{}", &text[..start], &text[end..]))
    });
    tries.find(|amended| serde_yaml::from_str::<Value>(amended).is_ok_and(|found| found == expected))
}
