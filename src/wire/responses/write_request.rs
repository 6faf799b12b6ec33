//! A request for a backend, written.

use std::borrow::Cow;

use pointsman_base::error::ApiError;

use super::{
    AGENT_MESSAGE, COMMENTARY, FORMAT_FIELD,
    read_request::{agent_message, effort, is_own_id, reasoning},
};
use crate::{
    ClientApi, Json, Message, Part, Protocol, Role, Tool, ToolChoice, Turn,
    dropped::native,
    history::History,
    json::Object,
    neutral::{Conversation, Format, Media, Options, Reasoning},
    object,
    patching::surrounded,
    tables::refusals::Feature,
    writing::Writing,
};

/// OpenAI refuses a lower limit on output, and a longer id of an item.
const MIN_LIMIT: u64 = 16;
const MAX_ID_BYTES: usize = 64;

pub fn write_request(conversation: &Conversation, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    let system = conversation.turns.first().filter(|first| first.role.instructs());
    fields.set("instructions", system.map(Turn::text));
    fields.set("input", write_turns(&conversation.turns[usize::from(system.is_some())..], writing)?);
    fields.set("tools", Some(Json::list(conversation.tools.iter().map(write_tool))).filter(Json::has_items));
    fields.set("stream", writing.streams.then_some(true));
    // The client's protocol stores nothing, so reasoning must come back with the reply.
    fields.set("store", false);
    let may_reason = writing.thinking.is_none_or(|thinking| !thinking.levels.is_empty());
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

pub fn write_turns(turns: &[Turn], writing: &Writing) -> Result<Vec<Json>, ApiError> {
    let mut items = Vec::new();
    for turn in turns {
        if !matches!(turn.role, Role::Assistant | Role::Tool) {
            let role = if turn.role.instructs() { "system" } else { "user" };
            items.push(object! {"type": "message", "role": role, "content": content(&turn.parts)?});
            continue;
        }
        // No other protocol keeps the phase, but a reply that goes on to call a tool is not the answer yet.
        let phase = if turn.calls().next().is_some() { COMMENTARY } else { "final_answer" };
        let phase = Some(phase).filter(|_| !writing.refuses(Feature::Phase));
        for part in &turn.parts {
            items.extend(match part {
                Part::Text(text) => assistant_message(text, phase),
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

fn assistant_message(text: &Json, phase: Option<&str>) -> Option<Json> {
    text.has_text().then(|| object! {"type": "message", "role": "assistant", "content": text, "phase": phase})
}

/// Without its encrypted content an item is only a reference, which a backend that stored nothing refuses.
fn reasoning_item(reasoning: &Reasoning) -> Option<Json> {
    let [id, encrypted, phase] = reasoning.state.as_ref()?.data.at(["id", "encrypted_content", "phase"]);
    if phase.is(COMMENTARY) {
        return assistant_message(&reasoning.text, Some(COMMENTARY));
    }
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
pub fn mend(item: &Json, message: &Message, history: &mut History, writing: &mut Writing) -> Option<Vec<Json>> {
    if matches!(message.role, Role::User | Role::Note) || message.role.instructs() {
        // A compaction of the gateway's own gives ids to the messages that it keeps.
        let without_id = is_own_id(&item.get("id")).then(|| item.without(&["id", "status"]));
        let may_hold_pdf = message.role == Role::User && writing.may_mend && message.has_files();
        let mended = may_hold_pdf.then(|| with_documents(without_id.as_ref().unwrap_or(item))).flatten();
        return mended.or(without_id.map(|item| vec![item]));
    }
    let [kind, id] = matches!(message.role, Role::Assistant | Role::Other).then(|| item.at(["type", "id"]))?;
    if message.role == Role::Other {
        // Few servers know this item, and OpenAI would fail to decrypt what another provider's model wrote.
        let parts = (kind.is(AGENT_MESSAGE) && writing.may_mend).then(|| agent_message(item))??;
        return write_turns(&[Turn { role: Role::User, parts }], writing).ok();
    }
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

/// The message with each PDF that stands in the place of an image as a file. `None` if it has none.
fn with_documents(item: &Json) -> Option<Vec<Json>> {
    let pdf_in = |part: &Json| Some(part.get("image_url")).filter(Media::is_pdf);
    let as_file = |url| object! {"type": "input_file", "filename": "document.pdf", "file_data": url};
    let content = item.get("content");
    content.items().find_map(|part| pdf_in(&part))?;
    Some(vec![item.with("content", Json::list(content.items().map(|part| pdf_in(&part).map_or(part, as_file))))])
}

pub fn write_options(options: &Options, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    writing.apply_stops(&options.stop)?;
    writing.leave_out(&[
        ("top_k", &options.top_k),
        ("presence_penalty", &options.presence_penalty),
        ("frequency_penalty", &options.frequency_penalty),
    ]);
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
    if options.format.is_some() {
        write_format(options.format.as_ref(), fields);
    }
    Ok(())
}

pub fn write_format(format: Option<&Format>, fields: &mut Object) {
    let format = match format {
        Some(Format::AnyJson) => object! {"type": "json_object"},
        Some(Format::Schema { name, schema, strict }) => {
            object! {"type": "json_schema", "name": name, "schema": schema, "strict": strict.unwrap_or(false)}
        }
        None => return fields.remove_inside(FORMAT_FIELD, "format"),
    };
    fields.set_inside(FORMAT_FIELD, "format", format);
}

/// Ends the instructions with `text`.
pub fn instruct(fields: &mut Object, text: &str) {
    fields.set("instructions", surrounded(ClientApi::Responses, &fields["instructions"], "", text));
}

/// Returns the path to post to.
pub fn finish(fields: &mut Object, writing: &mut Writing) -> Result<Cow<'static, str>, ApiError> {
    writing.fit_limit(fields, "max_output_tokens");
    if let Some(asked) = effort(fields).filter(|_| writing.owns(fields, "reasoning")) {
        match writing.effort_for(asked, "reasoning_effort") {
            Some(level) if level == asked => {}
            Some(level) => fields.set_inside("reasoning", "effort", level.name()),
            // A model that does not think refuses a summary too.
            None => drop(fields.remove("reasoning")),
        }
    }
    Ok("responses".into())
}
