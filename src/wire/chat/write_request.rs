//! A request for a backend, written: its messages and tools.

use pointsman_base::error::ApiError;

use super::read_request::parts;
use crate::{
    CallIds, ClientApi, FileForm, Json, Message, Part, Protocol, Quirks, ReasoningField, Role, Tool, Turn,
    dropped::{cannot_carry, native},
    fields,
    gemini::SKIP_SIGNATURE,
    history::History,
    json::{Emit, ListWriter, Object},
    neutral::{Conversation, Media},
    object,
    writing::{Writing, refitted},
};

/// What DeepSeek takes in place of reasoning that is lost.
const NO_REASONING: &str = " ";

pub fn write_request(conversation: &Conversation, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    let mut messages = ListWriter::with_capacity(conversation.turns.iter().map(|turn| room_for(&turn.parts)).sum());
    write_each(&conversation.turns, writing.quirks, &mut |message| messages.add(message))?;
    fields.set("messages", messages.finish());
    let marked = |tool: &Tool| match writing.quirks.relays_cache_marks {
        true => write_tool(tool).with("cache_control", &tool.cache_mark),
        false => write_tool(tool),
    };
    let tools: Vec<Json> = conversation.tools.iter().map(marked).collect();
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

pub fn write_turns(turns: &[Turn], writing: &Writing) -> Result<Vec<Json>, ApiError> {
    messages_for(turns, writing.quirks)
}

pub fn messages_for(turns: &[Turn], quirks: Quirks) -> Result<Vec<Json>, ApiError> {
    let mut messages = Vec::with_capacity(turns.len());
    write_each(turns, quirks, &mut |message| messages.push(message.to_json())).map(|()| messages)
}

fn write_each(turns: &[Turn], quirks: Quirks, add: &mut dyn FnMut(&dyn Emit)) -> Result<(), ApiError> {
    for turn in turns {
        match turn.role {
            Role::Assistant => assistant(turn, quirks, add)?,
            Role::Tool => results(turn, quirks, add)?,
            role => {
                let name = if role.instructs() { "system" } else { "user" };
                add(&fields! {"role": name, "content": content(&turn.parts, quirks)?});
            }
        }
    }
    Ok(())
}

fn results(turn: &Turn, quirks: Quirks, add: &mut dyn FnMut(&dyn Emit)) -> Result<(), ApiError> {
    let mut attachments = Vec::new();
    for (position, part) in turn.parts.iter().enumerate() {
        let Part::Result(result) = part else { continue };
        let text = result.text();
        let mut text = if result.is_error { Json::joined([&Json::of("Error:"), &text], " ") } else { text };
        let mut nearby = result.parts.iter().chain(turn.parts.get(position + 1));
        if let Some(mark) = nearby.find(|part| quirks.relays_cache_marks && matches!(part, Part::CacheMark(_))) {
            text = content(&[Part::Text(text), mark.clone()], quirks)?;
        }
        add(&fields! {"role": "tool", "tool_call_id": result.call_id, "content": text});
        attachments.extend(result.attachments().cloned());
    }
    // A tool's message can hold only text.
    if !attachments.is_empty() {
        attachments.insert(0, Part::Text(Json::of("The tools' results came with this:")));
        add(&fields! {"role": "user", "content": content(&attachments, quirks)?});
    }
    Ok(())
}

/// A plain string where that will do, because some servers take nothing else.
fn content(parts: &[Part], quirks: Quirks) -> Result<Json, ApiError> {
    let needs_list = |part: &Part| match part {
        Part::Image(_) | Part::File(_) | Part::Native(..) => true,
        Part::CacheMark(_) => quirks.relays_cache_marks && parts.iter().filter_map(Part::text).any(Json::has_text),
        _ => false,
    };
    if !parts.iter().any(needs_list) {
        return Ok(Json::joined(parts.iter().filter_map(Part::text), "\n\n"));
    }
    let mut written: Vec<Json> = Vec::new();
    for part in parts {
        match (part, written.last_mut()) {
            (Part::Text(text), _) => written.push(object! {"type": "text", "text": text}),
            (Part::Image(image), _) => written.push(image_part(image)),
            (Part::File(file), _) => written.push(file_part(file, quirks.files)?),
            (Part::Native(protocol, part), _) => written.push(native(*protocol, part, Protocol::Chat)?),
            (Part::CacheMark(mark), Some(last)) if quirks.relays_cache_marks => {
                *last = last.with("cache_control", mark)
            }
            _ => {}
        }
    }
    Ok(Json::list(written))
}

fn image_part(image: &Media) -> Json {
    object! {"type": "image_url", "image_url": object! {"url": image.url, "detail": image.detail}}
}

fn file_part(file: &Media, form: FileForm) -> Result<Json, ApiError> {
    match form {
        FileForm::DocumentUrl => {
            Ok(object! {"type": "document_url", "document_url": file.url, "document_name": file.name})
        }
        FileForm::ImageUrl => Ok(image_part(file)),
        FileForm::File if file.url.bytes().starts_with(b"\"http") => Err(cannot_carry("file_url")),
        FileForm::File => {
            let name = file.name.clone().or(Json::of("document.pdf"));
            Ok(object! {"type": "file", "file": object! {"filename": name, "file_data": file.url}})
        }
    }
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
    let said = Some(content(&turn.parts, quirks)?).filter(|said| said.has_text() || said.is_list() || calls.is_empty());
    let calls = Some(calls).filter(|calls| !calls.is_empty());
    let stand_in = quirks.reasoning.is_required().then(|| Json::of(NO_REASONING));
    let thought = (!thoughts.is_empty())
        .then(|| Json::joined(thoughts, ""))
        .filter(Json::has_text)
        .or(stand_in)
        .filter(|_| calls.is_some() || quirks.reasoning == ReasoningField::RequiredInEveryReply);
    let (older, newer) = if is_newer_field { (None, thought) } else { (thought, None) };
    add(&fields! {
        "role": "assistant", "content": said.unwrap_or(Json::null()), "reasoning_details": details,
        "tool_calls": calls, "reasoning_content": older, "reasoning": newer,
    });
    Ok(())
}

/// The entries to send in place of one of the client's. `None` if it can go as it is.
pub fn mend(entry: &Json, message: &Message, history: &mut History, writing: &mut Writing) -> Option<Vec<Json>> {
    let quirks = writing.quirks;
    let is_suspect = match message.role {
        Role::Developer if !quirks.knows_developer_role => return Some(vec![entry.with("role", "system")]),
        Role::User if writing.may_mend && message.has_files() => return with_files_in(quirks.files, entry),
        Role::Assistant => match plain_calls(entry) {
            Some(ids) if ids.is_empty() && quirks.reasoning == ReasoningField::RequiredInEveryReply => {
                return Some(vec![entry.with("reasoning_content", NO_REASONING)]);
            }
            ids => !ids.is_some_and(|ids| history.lets_pass(&ids)),
        },
        Role::Tool => quirks.call_ids != CallIds::Any && history.renames_calls(),
        _ => false,
    };
    is_suspect.then(|| refitted(ClientApi::Chat, entry, history, writing))?
}

/// The message with each document in the part that the backend takes. `None` if they are so already.
fn with_files_in(form: FileForm, entry: &Json) -> Option<Vec<Json>> {
    let mut has_changed = false;
    let mut fitted = |part: Json| {
        let Some(Part::File(file)) = parts(&Json::list([&part])).into_iter().next() else { return part };
        let new = file_part(&file, form).ok().filter(|new| new.get("type") != part.get("type"));
        has_changed |= new.is_some();
        new.map_or(part.clone(), |new| new.with("cache_control", part.get("cache_control")))
    };
    let content = Json::list(entry.get("content").items().map(&mut fitted));
    has_changed.then(|| vec![entry.with("content", content)])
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
