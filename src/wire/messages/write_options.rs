//! A request for a backend, written: its settings, many of which rule each other out.

use std::borrow::Cow;

use serde_json::Value;

use pointsman_base::error::ApiError;

use super::{cache_mark, thinks};
use crate::{
    Json, ToolChoice,
    dialect::version_of,
    json::Object,
    neutral::{Effort, Format, Options},
    object,
    writing::{Writing, refuse_set},
};

/// The protocol requires a limit. Every current model takes this one, to which a budget for thinking is added.
const DEFAULT_LIMIT: u64 = 8192;
const MIN_BUDGET: u64 = 1024;
const UNSUPPORTED_KEYWORDS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
];

pub fn write_options(options: &Options, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    refuse_set(&[("presence_penalty", &options.presence_penalty), ("frequency_penalty", &options.frequency_penalty)])?;
    if options.seed.exists() {
        writing.dropped.add("seed");
    }
    fields.set("max_tokens", options.output_limit);
    let is_too_hot = options.temperature.read::<f64>().is_some_and(|temperature| temperature > 1.0);
    fields.set("temperature", if is_too_hot { Json::of(&1) } else { options.temperature.clone() });
    fields.set("top_p", &options.top_p);
    fields.set("top_k", &options.top_k);
    fields.set("stop_sequences", Some(&options.stop).filter(|stop| stop.has_items()));
    fields.set("cache_control", &options.cache_mark);
    fields.set_inside("metadata", "user_id", &options.user);
    match options.effort {
        None => {}
        Some(Effort::None) => drop(fields.remove("thinking")),
        Some(effort) if version_of("claude-", writing.model) >= Some((4, 6)) => {
            fields.set("thinking", object! {"type": "adaptive"});
            fields.set_inside("output_config", "effort", if effort == Effort::Minimal { "low" } else { effort.name() });
        }
        Some(effort) => fields.set("thinking", object! {"type": "enabled", "budget_tokens": effort.budget()}),
    }
    let is_serial = options.parallel_calls == Some(false);
    let choice = options.tool_choice.clone().or(is_serial.then_some(ToolChoice::Auto)).map(|choice| match choice {
        ToolChoice::None => object! {"type": "none"},
        ToolChoice::Auto => object! {"type": "auto", "disable_parallel_tool_use": is_serial.then_some(true)},
        ToolChoice::Required => object! {"type": "any", "disable_parallel_tool_use": is_serial.then_some(true)},
        ToolChoice::Named(name) => {
            object! {"type": "tool", "name": name, "disable_parallel_tool_use": is_serial.then_some(true)}
        }
    });
    fields.set("tool_choice", choice);
    match &options.format {
        None => {}
        Some(Format::AnyJson) => {
            let text = |text: Json| object! {"type": "text", "text": text};
            let own =
                fields["system"].items().chain(fields["system"].has_text().then(|| text(fields["system"].clone())));
            fields.set(
                "system",
                Json::list(own.chain([text(Json::of("Reply with one JSON object, and nothing else."))])),
            );
        }
        Some(Format::Schema { schema, .. }) => {
            let mut schema = schema.value();
            narrow(&mut schema);
            fields.set_inside("output_config", "format", object! {"type": "json_schema", "schema": schema});
        }
    }
    Ok(())
}

/// Brings a schema within what Anthropic enforces. A bound that it refuses is told to the model in words.
fn narrow(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    let bounds = UNSUPPORTED_KEYWORDS.iter().filter_map(|key| Some(format!("{key}: {}", keywords.shift_remove(*key)?)));
    let bounds = bounds.collect::<Vec<_>>().join(", ");
    if !bounds.is_empty() {
        let own = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
        keywords.insert("description".into(), format!("{own} ({})", bounds.replace(':', " is")).trim().into());
    }
    if keywords.contains_key("properties") || keywords.get("type").is_some_and(|kind| kind == "object") {
        keywords.insert("additionalProperties".into(), false.into());
    }
    for (key, inner) in keywords {
        match (key.as_str(), inner) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().for_each(narrow),
            ("anyOf" | "allOf" | "oneOf" | "prefixItems", Value::Array(listed)) => listed.iter_mut().for_each(narrow),
            ("items", inner) => narrow(inner),
            _ => {}
        }
    }
}

/// Settles what cannot go together, and returns the path to post to.
pub fn finish(fields: &mut Object, writing: &mut Writing) -> Cow<'static, str> {
    let budget = fields["thinking"].get("budget_tokens").read::<u64>();
    fields.set("max_tokens", fields["max_tokens"].clone().or(Json::of(&(DEFAULT_LIMIT + budget.unwrap_or(0)))));
    let asked = fields["max_tokens"].count();
    writing.fit_limit(fields, "max_tokens");
    let limit = fields["max_tokens"].read().unwrap_or(asked.min(DEFAULT_LIMIT / 2));
    fields.set("max_tokens", limit);
    let is_ours = writing.has_own_settings || limit != asked;
    let is_forced = matches!(&*fields["tool_choice"].get("type").text(), "any" | "tool");
    let has_no_room = budget.is_some_and(|budget| budget >= limit && limit / 2 < MIN_BUDGET);
    if (is_ours && (is_forced || has_no_room) && thinks(fields)) || (budget.is_some() && is_in_foreign_loop(fields)) {
        fields.remove_all(&["thinking", "context_management"]);
        writing.dropped.add("thinking");
    } else if is_ours && budget.is_some_and(|budget| budget >= limit) {
        fields.set_inside("thinking", "budget_tokens", limit / 2);
    }
    let ruled_out: &[&str] = match (thinks(fields), fields["temperature"].exists()) {
        (true, _) => &["temperature", "top_p", "top_k"],
        (false, true) => &["top_p"],
        (false, false) => &[],
    };
    for key in ruled_out.iter().filter(|_| writing.has_own_settings) {
        if fields.remove(key).exists() {
            writing.dropped.add(key);
        }
    }
    let is_marked = |key: &&str| fields[key].mentions("\"cache_control\"") || fields["cache_control"].exists();
    if writing.quirks.marks_cache
        && writing.context_in.is_none()
        && !["system", "tools", "messages"].iter().any(is_marked)
    {
        fields.set("cache_control", cache_mark());
    }
    "messages".into()
}

/// With a budget for thinking, a tool loop must have begun with the model's own thinking.
fn is_in_foreign_loop(fields: &Object) -> bool {
    let first_type = |message: &Json| message.get("content").items().next().unwrap_or_default().get("type");
    let is_replys = |message: &&Json| message.get("role").is("assistant");
    let messages: Vec<Json> = fields["messages"].items().collect();
    let in_loop = messages.iter().rev().take_while(|it| !it.get("role").is("user") || first_type(it).is("tool_result"));
    in_loop.filter(is_replys).last().is_some_and(|first| !first_type(first).text().ends_with("thinking"))
}
