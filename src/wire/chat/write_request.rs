//! A request for a backend, written.

use std::borrow::Cow;

use pointsman_base::error::ApiError;

use crate::{
    CallIds, ClientApi, Json, LimitField, Part, Protocol, Quirks, ReasoningField, Role, Tool, ToolChoice, Turn,
    dialect::is_openai_reasoner,
    dropped::{cannot_carry, native},
    fields,
    gemini::SKIP_SIGNATURE,
    history::History,
    json::{Emit, ListWriter, Object},
    neutral::{Conversation, Format, Options},
    object,
    writing::{Writing, refitted},
};

pub fn write_request(conversation: &Conversation, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    let mut messages = ListWriter::with_capacity(conversation.turns.iter().map(|turn| room_for(&turn.parts)).sum());
    write_each(&conversation.turns, writing.quirks, &mut |message| messages.add(message))?;
    fields.set("messages", messages.finish());
    let tools: Vec<Json> = conversation.tools.iter().map(write_tool).collect();
    fields.set("tools", Some(tools).filter(|tools| !tools.is_empty()));
    fields.set("stream", writing.streams.then_some(true));
    Ok(())
}

/// About how many bytes they take when they are written.
fn room_for(parts: &[Part]) -> usize {
    let own = |part: &Part| match part {
        Part::Text(text) => text.size(),
        Part::Image(media) | Part::File(media) => media.url.size(),
        Part::Call(call) => call.arguments.size(),
        Part::Result(result) => room_for(&result.parts),
        _ => 0,
    };
    parts.iter().map(|part| own(part) + 192).sum()
}

pub fn write_tool(tool: &Tool) -> Json {
    object! {
        "type": "function",
        "function": fields! {
            "name": tool.name, "description": tool.description, "parameters": tool.object_schema(),
            "strict": tool.strict.filter(|strict| *strict),
        },
    }
}

pub fn write_turns(turns: &[Turn], quirks: Quirks) -> Result<Vec<Json>, ApiError> {
    let mut messages = Vec::with_capacity(turns.len());
    write_each(turns, quirks, &mut |message| messages.push(message.to_json())).map(|()| messages)
}

fn write_each(turns: &[Turn], quirks: Quirks, add: &mut dyn FnMut(&dyn Emit)) -> Result<(), ApiError> {
    for turn in turns {
        match turn.role {
            Role::Assistant => assistant(turn, quirks, add)?,
            Role::Tool => {
                let mut attachments = Vec::new();
                for result in turn.results() {
                    let text = result.text();
                    let text = if result.is_error { Json::joined([&Json::of("Error:"), &text], " ") } else { text };
                    add(&fields! {"role": "tool", "tool_call_id": result.call_id, "content": text});
                    attachments.extend(result.attachments().cloned());
                }
                // A tool's message can hold only text.
                if !attachments.is_empty() {
                    attachments.insert(0, Part::Text(Json::of("The tools' results came with this:")));
                    add(&fields! {"role": "user", "content": content(&attachments)?});
                }
            }
            role => {
                let name = if role.instructs() { "system" } else { "user" };
                add(&fields! {"role": name, "content": content(&turn.parts)?});
            }
        }
    }
    Ok(())
}

/// A plain string where that will do, because some servers take nothing else.
fn content(parts: &[Part]) -> Result<Json, ApiError> {
    if !parts.iter().any(|part| matches!(part, Part::Image(_) | Part::File(_) | Part::Native(..))) {
        return Ok(Json::joined(parts.iter().filter_map(Part::text), "\n\n"));
    }
    let written = parts.iter().map(|part| match part {
        Part::Text(text) => Ok(object! {"type": "text", "text": text}),
        Part::Image(image) => {
            Ok(object! {"type": "image_url", "image_url": object! {"url": image.url, "detail": image.detail}})
        }
        Part::File(file) if file.url.bytes().starts_with(b"\"http") => Err(cannot_carry("file_url")),
        Part::File(file) => {
            let name = file.name.clone().or(Json::of("document.pdf"));
            Ok(object! {"type": "file", "file": object! {"filename": name, "file_data": file.url}})
        }
        Part::Native(protocol, part) => native(*protocol, part, Protocol::Chat),
        _ => Ok(Json::default()),
    });
    Ok(Json::list(written.collect::<Result<Vec<_>, _>>()?))
}

fn assistant(turn: &Turn, quirks: Quirks, add: &mut dyn FnMut(&dyn Emit)) -> Result<(), ApiError> {
    let mut calls = Vec::new();
    let mut thoughts = Vec::new();
    let mut is_newer_field = false;
    let mut details = Json::default();
    let mut extra = Json::default();
    for part in &turn.parts {
        match part {
            Part::Reasoning(reasoning) => {
                let data = reasoning.state.as_ref().map(|state| state.data.clone()).unwrap_or_default();
                let [own_field, own_details, own_extra] = data.at(["field", "details", "extra_content"]);
                is_newer_field |= own_field.is("reasoning");
                details = own_details.or(details);
                extra = own_extra.or(extra);
                thoughts.push(&reasoning.text);
            }
            Part::Call(call) => {
                let stand_in = || object! {"google": object! {"thought_signature": SKIP_SIGNATURE}};
                let stand_in = (quirks.needs_signatures && calls.is_empty()).then(stand_in).unwrap_or_default();
                // Some backends refuse a history that holds arguments which are not JSON.
                let arguments = call.arguments_text();
                let extra = std::mem::take(&mut extra).or(stand_in);
                calls.push(object! {
                    "id": call.id, "type": "function", "function": fields! {"name": call.name, "arguments": arguments},
                    "extra_content": extra,
                });
            }
            _ => {}
        }
    }
    let said = Some(content(&turn.parts)?).filter(|said| said.has_text() || said.is_list() || calls.is_empty());
    let calls = Some(calls).filter(|calls| !calls.is_empty());
    let stand_in = (quirks.reasoning == ReasoningField::RequiredWithCalls).then(|| Json::of(" "));
    let thought = (!thoughts.is_empty())
        .then(|| Json::joined(thoughts, ""))
        .filter(Json::has_text)
        .or(stand_in)
        .filter(|_| calls.is_some());
    let (older, newer) = if is_newer_field { (None, thought) } else { (thought, None) };
    add(&fields! {
        "role": "assistant", "content": said.unwrap_or(Json::null()), "reasoning_details": details,
        "tool_calls": calls, "reasoning_content": older, "reasoning": newer,
    });
    Ok(())
}

/// The entries to send in place of one of the client's. `None` if it can go as it is.
pub fn mend(entry: &Json, role: Role, history: &mut History, quirks: Quirks) -> Option<Vec<Json>> {
    let is_suspect = match role {
        Role::Developer if !quirks.knows_developer_role => return Some(vec![entry.with("role", "system")]),
        Role::Assistant => !plain_calls(entry).is_some_and(|ids| history.lets_pass(&ids)),
        Role::Tool => quirks.call_ids != CallIds::Any && history.renames_calls(),
        _ => false,
    };
    is_suspect.then(|| refitted(ClientApi::Chat, entry, history, quirks))?
}

/// The ids of a reply's calls, unless it has reasoning.
fn plain_calls(entry: &Json) -> Option<Vec<Json>> {
    let [calls, reasoning @ ..] = entry.at(["tool_calls", "reasoning", "reasoning_content", "reasoning_details"]);
    let ids = calls.items().map(|call| {
        let [id, signature] = call.at(["id", "extra_content"]);
        (!signature.exists()).then_some(id)
    });
    reasoning.iter().all(|field| !field.exists()).then(|| ids.collect())?
}

pub fn write_options(options: &Options, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    fields.set("max_tokens", options.output_limit);
    fields.set("temperature", &options.temperature);
    fields.set("top_p", &options.top_p);
    fields.set("top_k", &options.top_k);
    fields.set("seed", &options.seed);
    fields.set("presence_penalty", &options.presence_penalty);
    fields.set("frequency_penalty", &options.frequency_penalty);
    fields.set("stop", Some(&options.stop).filter(|stop| stop.has_items()));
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
    let format = options.format.as_ref().map(|format| match format {
        Format::AnyJson => object! {"type": "json_object"},
        Format::Schema { name, schema, strict } => {
            object! {"type": "json_schema", "json_schema": object! {"name": name, "strict": strict, "schema": schema}}
        }
    });
    fields.set("response_format", format);
    Ok(())
}

/// Meets the backend's quirks, and returns the path to post to.
pub fn finish(fields: &mut Object, writing: &mut Writing) -> Cow<'static, str> {
    let quirks = writing.quirks;
    let by_model = || is_openai_reasoner(writing.model).then_some(LimitField::MaxCompletionTokens);
    let renaming = quirks.limit_field.or_else(by_model).map(|field| match field {
        LimitField::MaxTokens => ("max_completion_tokens", "max_tokens"),
        LimitField::MaxCompletionTokens => ("max_tokens", "max_completion_tokens"),
    });
    if let Some((from, to)) = renaming {
        let limit = fields.remove(from);
        fields.set(to, fields[to].clone().or(limit));
    }
    writing.fit_limit(fields, "max_tokens");
    writing.fit_limit(fields, "max_completion_tokens");
    if fields["metadata"].exists() && !fields["store"].is_true() {
        writing.negotiable.metadata = true;
        if quirks.metadata_needs_store || writing.concessions.no_metadata {
            fields.remove("metadata");
        }
    }
    if writing.streams && quirks.stream_usage && !fields["stream_options"].get("include_usage").is_true() {
        fields.set_inside("stream_options", "include_usage", true);
        writing.hides_usage = true;
    }
    "chat/completions".into()
}
