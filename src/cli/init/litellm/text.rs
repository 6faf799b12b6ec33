//! The text of the new config.

use serde_json::{Map, Value};

use super::groups::Sections;

/// `routing.failover.max_attempts`: its default, and its limit.
const ATTEMPTS: (usize, usize) = (4, 64);

/// `key` comes with the budget that must wait for prices.
pub fn config(sections: &Sections, key: Option<(Value, Option<Value>)>) -> String {
    let mut text =
        String::from("# Made from a LiteLLM config. Pointsman reloads this file when you save it.\n\nserver:\n");
    text += "  listen: 127.0.0.1:4000      # LiteLLM's port. To serve other machines, write 0.0.0.0:4000\n";
    if let Some((key, waiting)) = key {
        let lines = key.as_object().into_iter().flatten().map(|(name, value)| format!("{name}: {}", flow(value)));
        let lines: Vec<String> = lines.chain(waiting.map(|budget| format!("# budget: {}", flow(&budget)))).collect();
        text += &format!("  api_keys:\n    - {}\n", lines.join("\n      "));
    }
    text += "\nbackends:\n";
    for (name, backend) in &sections.backends {
        text += &format!("  {}:\n{}", scalar(name), block(backend.as_object(), "    "));
    }
    text += &format!("\nmodels:\n{}", block(Some(&sections.models), "  "));
    text += &format!("\nrouting:\n  default: {}      # answers the model `auto`\n", scalar(&sections.default_route));
    text += "  other_models: refuse\n  allow_pinning: false\n";
    if sections.has_fallbacks || sections.attempts > ATTEMPTS.0 {
        // LiteLLM goes on to a fallback after a time-out too.
        text += &format!(
            "  failover: {{max_attempts: {}, after_timeout: true}}\n",
            sections.attempts.clamp(ATTEMPTS.0, ATTEMPTS.1)
        );
    }
    text += "\nroutes:\n";
    text.extend(sections.routes.iter().map(|route| format!("  - {}\n", flow(route))));
    text
}

fn block(entries: Option<&Map<String, Value>>, indent: &str) -> String {
    entries.into_iter().flatten().map(|(key, value)| format!("{indent}{}: {}\n", scalar(key), flow(value))).collect()
}

/// On one line.
fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let pairs: Vec<String> =
                entries.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value))).collect();
            format!("{{{}}}", pairs.join(", "))
        }
        other => other.to_string().trim_end_matches(".0").into(),
    }
}

/// In quotes, unless every YAML parser would read it as this text without them.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./".contains(letter));
    let is_keyword = ["true", "false", "null", "yes", "no", "on", "off"].contains(&&*text.to_lowercase());
    if is_word && !is_keyword { text.into() } else { Value::from(text).to_string() }
}
