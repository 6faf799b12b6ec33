//! `${NAME}` and `${NAME:-default}` inside string values.

use std::sync::OnceLock;

static SUPPLIED: OnceLock<Vec<(String, String)>> = OnceLock::new();

/// Variables that the config may refer to, although they are no longer in the environment.
pub fn supply_variables(variables: Vec<(String, String)>) {
    let _ = SUPPLIED.set(variables);
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().or_else(|| Some(SUPPLIED.get()?.iter().find(|(own, _)| own == name)?.1.clone()))
}

/// Each variable takes its default, and else a text that will do as a name or as a URL.
pub fn expand_blindly(text: &str) -> Result<String, String> {
    let is_whole_start = |name: &str| text.starts_with(&format!("${{{name}}}"));
    expand(text, |name| match () {
        () if text.contains(&format!("${{{name}:-")) => None,
        () if is_whole_start(name) => Some("http://unknown.invalid".into()),
        // It may be a host, a port or a part of a path.
        () => Some("1".into()),
    })
}

/// `$${` stands for a literal `${`. What a variable holds is never expanded again.
pub fn expand(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut expanded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or("`${` is never closed. Write `$${` for a literal one")?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("a variable is written `${NAME}` or `${NAME:-default}`".into());
        }
        if default.is_some_and(|default| default.contains("${")) {
            return Err(format!("the default of {name} cannot hold another variable"));
        }
        let value = match (lookup(name), default) {
            (Some(value), Some(default)) if value.is_empty() => default.into(),
            (Some(value), _) => value,
            (None, Some(default)) => default.into(),
            (None, None) => {
                return Err(format!(
                    "the environment variable {name} is not set. Set it, put it in `.env`, or write `${{{name}:-default}}`"
                ));
            }
        };
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    #[test]
    fn expands_like_a_shell() {
        let lookup = |name: &str| match name {
            "A" => Some("${B}".to_string()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let expand = |text| super::expand(text, lookup);
        assert_eq!(expand("x${A}y${B:-d}${EMPTY:-e}${EMPTY}$${A}$5").unwrap(), "x${B}yde${A}$5");
        assert!(expand("${B}").unwrap_err().contains("B is not set"));
        assert!(expand("${A").is_err() && expand("${a b}").is_err() && expand("${B:-${A}}").is_err());
    }
}
