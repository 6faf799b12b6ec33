//! Adds keys to a backend in the config's text, and leaves its comments and layout as they are.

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
