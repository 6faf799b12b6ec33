//! A request for a backend, written: its settings.

use std::borrow::Cow;

use pointsman_base::error::ApiError;

use super::{FORMAT_FIELD, LIST, effort};
use crate::{
    ClientApi, Json, LimitField, Role, ToolChoice,
    json::Object,
    neutral::{Effort, Format, Options},
    object,
    patching::surrounded,
    tables::{refusals::Feature, thinking::Switch},
    writing::Writing,
};

const MAX_STOPS: usize = 4;

pub fn write_options(options: &Options, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    fields.set("max_tokens", options.output_limit);
    fields.set("temperature", &options.temperature);
    fields.set("top_p", &options.top_p);
    fields.set("top_k", &options.top_k);
    fields.set("seed", &options.seed);
    fields.set("presence_penalty", &options.presence_penalty);
    fields.set("frequency_penalty", &options.frequency_penalty);
    match options.stop.items().count() {
        0 => {}
        1..=MAX_STOPS => fields.set("stop", &options.stop),
        _ => writing.apply_stops(&options.stop)?,
    }
    fields.set("cache_control", Some(&options.cache_mark).filter(|_| writing.quirks.relays_cache_marks));
    fields.set("reasoning_effort", options.effort.map(|effort| effort.name()));
    fields.set("parallel_tool_calls", options.parallel_calls.filter(|parallel| !parallel));
    fields.set("prompt_cache_key", Some(&options.cache_key).filter(|_| writing.quirks.knows_cache_key));
    let choice = options.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => Json::of("auto"),
        ToolChoice::None => Json::of("none"),
        ToolChoice::Required => Json::of("required"),
        ToolChoice::Named(name) => object! {"type": "function", "function": object! {"name": name}},
    });
    fields.set("tool_choice", choice);
    if options.format.is_some() {
        write_format(options.format.as_ref(), fields);
    }
    Ok(())
}

pub fn write_format(format: Option<&Format>, fields: &mut Object) {
    let format = format.map(|format| match format {
        Format::AnyJson => object! {"type": "json_object"},
        Format::Schema { name, schema, strict } => {
            object! {"type": "json_schema", "json_schema": object! {"name": name, "strict": strict, "schema": schema}}
        }
    });
    fields.remove(FORMAT_FIELD);
    fields.set(FORMAT_FIELD, format);
}

/// Ends the instructions with `text`.
pub fn instruct(fields: &mut Object, text: &str) {
    let mut messages: Vec<Json> = fields[LIST].items().collect();
    match messages.first_mut().filter(|first| Role::named(&first.get("role").text()).instructs()) {
        Some(first) => *first = first.with("content", surrounded(ClientApi::Chat, &first.get("content"), "", text)),
        None => messages.insert(0, object! {"role": "system", "content": text}),
    }
    fields.set(LIST, messages);
}

/// Meets the backend's quirks, and returns the path to post to.
pub fn finish(fields: &mut Object, writing: &mut Writing) -> Result<Cow<'static, str>, ApiError> {
    let quirks = writing.quirks;
    let renaming = quirks.limit_field.map(|field| match field {
        LimitField::MaxTokens => ("max_completion_tokens", "max_tokens"),
        LimitField::MaxCompletionTokens => ("max_tokens", "max_completion_tokens"),
    });
    if let Some((from, to)) = renaming {
        let limit = fields.remove(from);
        fields.set(to, fields[to].clone().or(limit));
    }
    writing.fit_limit(fields, "max_tokens");
    writing.fit_limit(fields, "max_completion_tokens");
    if quirks.metadata_needs_store && !fields["store"].is_true() {
        fields.remove("metadata");
    }
    fit_effort(fields, writing);
    if writing.refuses(Feature::UserAfterResult) && writing.owns(fields, LIST) {
        answer_results(fields);
    }
    if writing.streams && quirks.stream_usage && !fields["stream_options"].get("include_usage").is_true() {
        fields.set_inside("stream_options", "include_usage", true);
        writing.hides_usage = true;
    }
    Ok("chat/completions".into())
}

fn fit_effort(fields: &mut Object, writing: &mut Writing) {
    const KEY: &str = "reasoning_effort";
    // The backend has said so, and the request could not go to Responses.
    if writing.concessions.refused.has(Feature::ChatTools) && fields["tools"].has_items() {
        fields.set(KEY, Effort::None.name());
        return writing.dropped.add(KEY);
    }
    let Some(asked) = effort(fields).filter(|_| writing.owns(fields, KEY)) else { return };
    match writing.effort_for(asked, KEY) {
        Some(Effort::None) if writing.has_switch(Switch::TemplateFlag) => {
            fields.set_inside("chat_template_kwargs", "enable_thinking", false);
        }
        Some(Effort::None) if writing.has_switch(Switch::ThinkingField) => {
            fields.set("thinking", object! {"type": "disabled"})
        }
        Some(effort) => return fields.set(KEY, effort.name()),
        None => {}
    }
    fields.remove(KEY);
}

/// Puts a reply between a tool's result and a message that follows it.
fn answer_results(fields: &mut Object) {
    let mut messages = Vec::new();
    let mut follows_result = false;
    let mut has_changed = false;
    for mut message in fields[LIST].items() {
        let role = Role::named(&message.get("role").text());
        if follows_result && !matches!(role, Role::Tool | Role::Assistant) {
            messages.push(object! {"role": "assistant", "content": "I have read the results."});
            message = message.with("role", "user");
            has_changed = true;
        }
        follows_result = role == Role::Tool;
        messages.push(message);
    }
    if has_changed {
        fields.set(LIST, messages);
    }
}
