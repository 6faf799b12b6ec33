//! LiteLLM's values as ours: `os.environ/NAME` becomes `${NAME}`, and so does a secret that was written out.

use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use regex::Regex;
use serde_json::Value;

use pointsman_config::EnvFile;
use pointsman_sensitive::without_private_data;

use super::{notes::Notes, source::Item};

/// What people write for a server that needs no key.
const PLACEHOLDERS: [&str; 12] =
    ["", "none", "null", "empty", "dummy", "fake", "na", "n/a", "not-needed", "not-required", "no-key", "ollama"];
/// LiteLLM does not read this form, but people put their files through `envsubst`.
static SHELL_FORM: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{([A-Za-z0-9_]+)(:-[^}]*)?\}").ok());

pub struct Variables {
    environment: EnvFile,
    /// Those of `environment_variables`.
    pub written: IndexMap<String, String>,
    /// Each secret that was written out, with the variable that stands for it.
    secrets: IndexMap<String, String>,
}

pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn variable_in(text: &str) -> Option<&str> {
    let is_name =
        |name: &&str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let in_braces = || text.strip_prefix("${")?.strip_suffix('}')?.split(":-").next();
    text.strip_prefix("os.environ/").or_else(in_braces).filter(is_name)
}

/// For a value that is no secret.
pub fn plain(text: &str) -> String {
    text.strip_prefix("os.environ/").and(variable_in(text)).map_or(text.into(), |name| format!("${{{name}}}"))
}

/// Those that a text needs, because they have no default.
pub fn needed_by(text: &str) -> IndexSet<String> {
    let text = text.replace("$${", "");
    let found = SHELL_FORM.iter().flat_map(|form| form.captures_iter(&text)).filter(|found| found.get(2).is_none());
    found.map(|found| found[1].to_string()).collect()
}

/// Whether a setting for a model has a part that looks like a credential.
pub fn holds_secret(key: &str, value: &Value) -> bool {
    let words = ["key", "apikey", "secret", "password", "token", "authorization", "auth", "credentials"];
    let is_named_so = key.to_lowercase().split(['_', '-']).any(|word| words.contains(&word));
    match value {
        Value::String(text) => is_named_so || without_private_data(text) != *text,
        Value::Array(items) => items.iter().any(|item| holds_secret(key, item)),
        Value::Object(entries) => entries.iter().any(|(key, value)| holds_secret(key, value)),
        _ => false,
    }
}

impl Variables {
    pub fn new(environment: EnvFile) -> Self {
        Self { environment, written: IndexMap::new(), secrets: IndexMap::new() }
    }

    pub fn value_of(&self, name: &str) -> Option<String> {
        self.written.get(name).cloned().or_else(|| self.environment.variable(name)).filter(|value| !value.is_empty())
    }

    /// The value itself, for one that decides what is written. The error is the variable that is not set.
    pub fn resolved(&self, text: &str) -> Result<String, String> {
        let Some(name) = variable_in(text) else { return Ok(text.into()) };
        let default = || Some(text.strip_suffix('}')?.split_once(":-")?.1.to_string());
        self.value_of(name).or_else(default).ok_or_else(|| name.into())
    }

    /// As `secret`, but empty for a placeholder.
    pub fn key(&mut self, item: &Item, name: &str, notes: &mut Notes) -> String {
        let is_placeholder = item.text().is_some_and(|text| PLACEHOLDERS.contains(&&*text.to_lowercase()));
        if is_placeholder { String::new() } else { self.secret(item, name, notes) }
    }

    /// A reference to the item's variable, or else to a new one that is called after `name`.
    pub fn secret(&mut self, item: &Item, name: &str, notes: &mut Notes) -> String {
        let text = item.text().unwrap_or_default();
        if let Some(variable) = variable_in(&text) {
            if text.split_once(":-").is_some_and(|(_, default)| default != "}") {
                notes.add(&item.spot, format!("Its default is a secret, and is not copied. Set {variable}"));
            }
            return format!("${{{variable}}}");
        }
        let wanted: String =
            name.chars().map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_uppercase() } else { '_' }).collect();
        let is_free = |name: &String| self.secrets.values().all(|taken| taken != name);
        let free = [wanted.clone()].into_iter().chain((2..).map(|count| format!("{wanted}_{count}"))).find(is_free);
        let variable = self.secrets.entry(text).or_insert(free.unwrap_or_default());
        notes.add(&item.spot, format!("It may be a secret, so it is not copied. Put it in {variable}"));
        format!("${{{variable}}}")
    }

    /// A URL with a password, a query or a key in it is a secret.
    pub fn url(&mut self, item: &Item, name: &str, notes: &mut Notes) -> String {
        let text = item.text().unwrap_or_default();
        let (address, query) = text.split_once('?').unwrap_or((&text, ""));
        let path = address.splitn(4, '/').nth(3).unwrap_or_default();
        let has_secret = query.split('&').any(|pair| !pair.is_empty() && !pair.starts_with("api-version="))
            || address.contains('@')
            || without_private_data(path) != path;
        if has_secret { self.secret(item, name, notes) } else { plain(&text).trim_end_matches('/').into() }
    }
}
