//! A request for a backend, written: its settings, many of which rule each other out.

use std::borrow::Cow;

use pointsman_base::error::ApiError;

use super::{FORMAT_FIELD, cache_mark, thinking, thinks};
use crate::{
    ClientApi, Json, ToolChoice,
    json::Object,
    neutral::{Format, Options},
    object,
    patching::surrounded,
    tables::refusals::Feature,
    writing::Writing,
};

/// The protocol requires a limit. Every current model takes this one, to which a budget for thinking is added.
const DEFAULT_LIMIT: u64 = 8192;
const MIN_BUDGET: u64 = 1024;
const MAX_USER_BYTES: usize = 512;

pub fn write_options(options: &Options, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    writing.leave_out(&[
        ("presence_penalty", &options.presence_penalty),
        ("frequency_penalty", &options.frequency_penalty),
    ]);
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
    if let Some(effort) = options.effort {
        thinking::write(effort, fields, writing);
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
        Some(Format::AnyJson) => instruct(fields, "Reply with one JSON object, and nothing else."),
        format => write_format(format.as_ref(), fields),
    }
    Ok(())
}

pub fn write_format(format: Option<&Format>, fields: &mut Object) {
    fields.remove("output_format");
    match format {
        Some(Format::Schema { schema, .. }) => {
            fields.set_inside(FORMAT_FIELD, "format", object! {"type": "json_schema", "schema": schema});
        }
        _ => fields.remove_inside(FORMAT_FIELD, "format"),
    }
}

/// Ends the instructions with `text`.
pub fn instruct(fields: &mut Object, text: &str) {
    let own = fields["system"].clone().or(Json::list::<Json>([]));
    fields.set("system", surrounded(ClientApi::Messages, &own, "", text));
}

/// Anthropic wants an id that says nothing about the person.
fn hide_user(fields: &mut Object, writing: &mut Writing) {
    let id = fields["metadata"].get("user_id");
    let id = id.text();
    if id.contains('@') || id.starts_with('+') || id.len() > MAX_USER_BYTES {
        fields.set_inside("metadata", "user_id", blake3::hash(id.as_bytes()).to_hex().as_str());
        writing.dropped.add("user");
    }
}

/// Settles what cannot go together, and returns the path to post to.
pub fn finish(fields: &mut Object, writing: &mut Writing) -> Result<Cow<'static, str>, ApiError> {
    thinking::fit(fields, writing);
    if writing.refuses(Feature::PersonalUser) && writing.owns(fields, "metadata") {
        hide_user(fields, writing);
    }
    let budget = fields["thinking"].get("budget_tokens").read::<u64>();
    let room = writing.thinking.and_then(|thinking| thinking.room).unwrap_or(DEFAULT_LIMIT + budget.unwrap_or(0));
    fields.set("max_tokens", fields["max_tokens"].clone().or(Json::of(&room)));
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
    Ok("messages".into())
}

/// With a budget for thinking, a tool loop must have begun with the model's own thinking.
fn is_in_foreign_loop(fields: &Object) -> bool {
    let first_type = |message: &Json| message.get("content").items().next().unwrap_or_default().get("type");
    let is_replys = |message: &&Json| message.get("role").is("assistant");
    let messages: Vec<Json> = fields["messages"].items().collect();
    let in_loop = messages.iter().rev().take_while(|it| !it.get("role").is("user") || first_type(it).is("tool_result"));
    in_loop.filter(is_replys).last().is_some_and(|first| !first_type(first).text().ends_with("thinking"))
}
