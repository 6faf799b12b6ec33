//! What people write when they come from another tool, or forget how YAML quotes.

/// Other gateways' names for keys, with ours.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("api_base", "url"),
    ("base_url", "url"),
    ("baseurl", "url"),
    ("api_url", "url"),
    ("endpoint", "url"),
    ("host", "url"),
    ("model", "backend"),
    ("llm", "backend"),
    ("model_name", "model"),
    ("model_list", "backends"),
    ("models", "backends"),
    ("providers", "backends"),
    ("fallbacks", "fallback"),
    ("key", "api_key"),
    ("token", "api_key"),
    ("timeout", "timeouts"),
    ("num_retries", "retries"),
    ("max_retries", "retries"),
    ("aws_region_name", "region"),
    ("vertex_location", "region"),
    ("location", "region"),
    ("vertex_project", "project"),
    ("examples", "utterances"),
    ("system_prompt", "prompt"),
    ("system", "prompt"),
    ("score_threshold", "min_confidence"),
    ("threshold", "min_confidence"),
    ("rpm", "requests_per_minute"),
    ("tpm", "tokens_per_minute"),
    ("master_key", "admin_key"),
];

pub fn our_name_for(key: &str) -> Option<&'static str> {
    OTHER_NAMES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(key)).map(|(_, ours)| *ours)
}

/// A warning about a value that is valid, and almost surely not what was meant. It never repeats the value.
pub fn doubt_about(typed: &str, is_literal: bool) -> Option<&'static str> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_uppercase())
            && name.chars().all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit() || letter == '_')
    };
    let forms = [
        ("$", ""),
        ("$(", ")"),
        ("%", "%"),
        ("{{", "}}"),
        ("{env:", "}"),
        ("env:", ""),
        ("env.", ""),
        ("process.env.", ""),
    ];
    let value = typed.trim().trim_start_matches("Bearer ");
    let is_variable = |(opening, closing): &(&str, &str)| {
        value.strip_prefix(opening).and_then(|rest| rest.strip_suffix(closing)).is_some_and(|name| is_name(name.trim()))
    };
    if typed.contains(['\u{7}', '\u{8}', '\u{b}', '\u{c}']) {
        return Some(
            "inside double quotes, `\\b` is a backspace, and `\\a`, `\\f` and `\\v` are control characters too. Use single quotes",
        );
    }
    (!is_literal && (value.starts_with("os.environ") || forms.iter().any(is_variable)))
        .then_some("this is used as it stands. To read an environment variable, write \"${NAME}\"")
}
