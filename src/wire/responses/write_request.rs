//! A request for a backend, written.

use std::borrow::Cow;

use pointsman_base::error::ApiError;

use super::read_request::{is_own_id, reasoning};
use crate::{
    Json, Part, Protocol, Quirks, Role, Tool, ToolChoice, Turn,
    dropped::native,
    history::History,
    json::Object,
    neutral::{Conversation, Format, Options, Reasoning},
    object,
    writing::{Writing, refuse_set},
};

/// OpenAI refuses a lower limit on output, and a longer id of an item.
const MIN_LIMIT: u64 = 16;
const MAX_ID_BYTES: usize = 64;

pub fn write_request(conversation: &Conversation, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    let system = conversation.turns.first().filter(|first| first.role.instructs());
    fields.set("instructions", system.map(Turn::text));
    fields.set("input", write_turns(&conversation.turns[usize::from(system.is_some())..], writing.quirks)?);
    fields.set("tools", Some(Json::list(conversation.tools.iter().map(write_tool))).filter(Json::has_items));
    fields.set("stream", writing.streams.then_some(true));
    // The client's protocol stores nothing, so reasoning must come back with the reply.
    fields.set("store", false);
    let may_reason = !["gpt-3", "gpt-4"].iter().any(|older| writing.model.starts_with(older));
    fields.set("include", may_reason.then_some(["reasoning.encrypted_content"]));
    Ok(())
}

/// Unless it is told otherwise, OpenAI makes a tool strict, and every argument required.
pub fn write_tool(tool: &Tool) -> Json {
    object! {
        "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.object_schema(),
        "strict": tool.strict.unwrap_or(false),
    }
}

pub fn write_turns(turns: &[Turn], _: Quirks) -> Result<Vec<Json>, ApiError> {
    let mut items = Vec::new();
    for turn in turns {
        if !matches!(turn.role, Role::Assistant | Role::Tool) {
            let role = if turn.role.instructs() { "system" } else { "user" };
            items.push(object! {"type": "message", "role": role, "content": content(&turn.parts)?});
            continue;
        }
        for part in &turn.parts {
            items.extend(match part {
                Part::Text(text) => {
                    text.has_text().then(|| object! {"type": "message", "role": "assistant", "content": text})
                }
                Part::Reasoning(reasoning) => reasoning_item(reasoning),
                Part::Call(call) => Some(object! {
                    "type": "function_call", "call_id": call.id, "name": call.name,
                    "arguments": call.arguments_object().to_string(),
                }),
                Part::Result(result) => {
                    let is_text = result.attachments().next().is_none();
                    let text =
                        Json::joined([&Json::of(if result.is_error { "Error:" } else { "" }), &result.text()], " ");
                    let output = if is_text { text } else { content(&result.parts)? };
                    Some(object! {"type": "function_call_output", "call_id": result.call_id, "output": output})
                }
                Part::Native(protocol, item) => Some(native(*protocol, item, Protocol::Responses)?),
                _ => None,
            });
        }
    }
    Ok(items)
}

/// Without its encrypted content an item is only a reference, which a backend that stored nothing refuses.
fn reasoning_item(reasoning: &Reasoning) -> Option<Json> {
    let [id, encrypted] = reasoning.state.as_ref()?.data.at(["id", "encrypted_content"]);
    let summary = reasoning.text.has_text().then(|| object! {"type": "summary_text", "text": reasoning.text});
    let id = Some(id).filter(Json::is_text);
    encrypted
        .has_text()
        .then(|| object! {"type": "reasoning", "id": id, "summary": [summary], "encrypted_content": encrypted})
}

fn content(parts: &[Part]) -> Result<Json, ApiError> {
    let written = parts.iter().map(|part| match part {
        Part::Text(text) => Ok(object! {"type": "input_text", "text": text}),
        Part::Image(image) => {
            Ok(object! {"type": "input_image", "image_url": image.url, "detail": image.detail.clone().or(Json::of("auto"))})
        }
        Part::File(file) if file.url.bytes().starts_with(b"\"http") => Ok(object! {"type": "input_file", "file_url": file.url}),
        Part::File(file) => {
            let name = file.name.clone().or(Json::of("document.pdf"));
            Ok(object! {"type": "input_file", "filename": name, "file_data": file.url})
        }
        Part::Native(protocol, part) => native(*protocol, part, Protocol::Responses),
        _ => Ok(Json::default()),
    });
    Ok(Json::list(written.collect::<Result<Vec<_>, _>>()?))
}

/// The items to send in place of one of the client's. `None` if it can go as it is.
pub fn mend(item: &Json, role: Role, history: &mut History, _: Quirks) -> Option<Vec<Json>> {
    let [kind, id] = (role == Role::Assistant).then(|| item.at(["type", "id"]))?;
    if kind.is("reasoning") {
        let reasoning = reasoning(item);
        return match history.keeps(&reasoning, None) {
            false => Some(Vec::new()),
            true if reasoning.state.as_ref().is_some_and(|state| state.maker.is_empty()) => None,
            true => Some(Vec::from_iter(reasoning_item(&reasoning))),
        };
    }
    // An id makes the backend look for the item, and for the reasoning that went with it.
    let is_foreign = is_own_id(&id) || history.has_foreign_state || id.text().len() > MAX_ID_BYTES;
    let can_do_without =
        matches!(&*kind.text(), "" | "message" | "function_call" | "custom_tool_call" | "tool_search_call");
    (id.exists() && is_foreign && can_do_without).then(|| vec![item.without(&["id"])])
}

pub fn write_options(options: &Options, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    refuse_set(&[
        ("stop", &options.stop),
        ("top_k", &options.top_k),
        ("presence_penalty", &options.presence_penalty),
        ("frequency_penalty", &options.frequency_penalty),
    ])?;
    if options.seed.exists() {
        writing.dropped.add("seed");
    }
    fields.set("max_output_tokens", options.output_limit.map(|limit| limit.max(MIN_LIMIT)));
    fields.set("temperature", &options.temperature);
    fields.set("top_p", &options.top_p);
    fields.set("parallel_tool_calls", options.parallel_calls);
    fields.set("prompt_cache_key", &options.cache_key);
    fields.set("user", &options.user);
    fields.set_inside("reasoning", "effort", options.effort.map(|effort| effort.name()));
    let choice = options.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => Json::of("auto"),
        ToolChoice::None => Json::of("none"),
        ToolChoice::Required => Json::of("required"),
        ToolChoice::Named(name) => object! {"type": "function", "name": name},
    });
    fields.set("tool_choice", choice);
    let format = options.format.as_ref().map(|format| match format {
        Format::AnyJson => object! {"type": "json_object"},
        Format::Schema { name, schema, strict } => {
            object! {"type": "json_schema", "name": name, "schema": schema, "strict": strict.unwrap_or(false)}
        }
    });
    fields.set_inside("text", "format", format);
    Ok(())
}

/// Returns the path to post to.
pub fn finish(fields: &mut Object, writing: &mut Writing) -> Cow<'static, str> {
    writing.fit_limit(fields, "max_output_tokens");
    "responses".into()
}
