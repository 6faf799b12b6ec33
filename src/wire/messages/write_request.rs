//! A request for a backend, written: its messages and tools.

use base64::{Engine, prelude::BASE64_STANDARD};

use pointsman_base::error::ApiError;

use crate::{
    ClientApi, Json, Message, Part, Protocol, Role, Tool, Turn,
    dropped::native,
    history::History,
    json::Object,
    neutral::{Conversation, Media, Reasoning, merged},
    object,
    tables::refusals::Feature,
    writing::{Writing, refitted},
};

pub fn write_request(conversation: &Conversation, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    let mut turns = conversation.turns.clone();
    if writing.quirks.marks_cache && !has_marks(conversation) {
        mark_stable_ends(&mut turns, writing.context_in);
        fields.set("cache_control", writing.context_in.is_none().then(cache_mark));
    }
    if turns.first().is_some_and(|first| first.role.instructs()) {
        fields.set("system", Some(blocks(&turns.remove(0).parts)?).filter(|blocks| !blocks.is_empty()));
    }
    if turns.first().is_none_or(|first| first.role != Role::User) {
        turns.insert(0, Turn::saying(Role::User, "(The conversation begins.)"));
    }
    fields.set("messages", write_turns(&turns, writing)?);
    fields.set("tools", Some(Json::list(conversation.tools.iter().map(write_tool))).filter(Json::has_items));
    fields.set("stream", writing.streams.then_some(true));
    Ok(())
}

pub(super) fn cache_mark() -> Json {
    object! {"type": "ephemeral"}
}

fn has_marks(conversation: &Conversation) -> bool {
    let is_mark = |part: &Part| matches!(part, Part::CacheMark(_));
    let holds_mark = |part: &Part| is_mark(part) || matches!(part, Part::Result(it) if it.parts.iter().any(is_mark));
    conversation.options.cache_mark.exists()
        || conversation.tools.iter().any(|tool| tool.cache_mark.exists())
        || conversation.turns.iter().flat_map(|turn| &turn.parts).any(holds_mark)
}

/// Marks the instructions, which other conversations share, and the history before text that will not come again.
fn mark_stable_ends(turns: &mut [Turn], context_in: Option<Role>) {
    if let Some(system) = turns.first_mut().filter(|first| first.role.instructs()) {
        let stable = system.parts.len() - usize::from(context_in == Some(Role::System));
        system.parts.insert(stable, Part::CacheMark(cache_mark()));
    }
    let asking = turns.iter().rposition(|turn| turn.role == Role::User).filter(|_| context_in == Some(Role::User));
    if let Some(before) = asking.and_then(|asking| asking.checked_sub(1)) {
        turns[before].parts.push(Part::CacheMark(cache_mark()));
    }
}

/// `strict` is left out, because Anthropic enforces it for a narrower kind of schema than other providers.
pub fn write_tool(tool: &Tool) -> Json {
    object! {
        "name": tool.name, "description": Some(&tool.description).filter(|text| text.has_text()),
        "input_schema": tool.object_schema(), "cache_control": tool.cache_mark,
    }
}

pub fn write_turns(turns: &[Turn], _: &Writing) -> Result<Vec<Json>, ApiError> {
    let mut messages = Vec::new();
    for turn in merged(turns.iter().cloned(), |first, second| first == Role::Tool && second != Role::Assistant) {
        let role = if turn.role == Role::Assistant { "assistant" } else { "user" };
        let content = blocks(&turn.parts)?;
        messages.extend((!content.is_empty()).then(|| object! {"role": role, "content": content}));
    }
    Ok(messages)
}

fn blocks(parts: &[Part]) -> Result<Vec<Json>, ApiError> {
    let mut blocks: Vec<Json> = Vec::new();
    for part in parts {
        let block = match part {
            // Anthropic refuses a block of nothing but white space.
            Part::Text(text) if text.bytes().len() < 64 && text.text().trim().is_empty() => continue,
            Part::Text(text) => object! {"type": "text", "text": text},
            Part::Image(image) => object! {"type": "image", "source": source(image)},
            Part::File(file) => object! {"type": "document", "source": source(file), "title": file.name},
            Part::Reasoning(reasoning) => thinking(reasoning),
            Part::Call(call) => {
                object! {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_object()}
            }
            Part::Result(result) => {
                // A mark belongs on the result, and not inside it.
                let (marks, said): (Vec<Part>, Vec<Part>) =
                    result.parts.iter().cloned().partition(|part| matches!(part, Part::CacheMark(_)));
                let mark =
                    marks.iter().find_map(|part| if let Part::CacheMark(mark) = part { Some(mark) } else { None });
                object! {
                    "type": "tool_result", "tool_use_id": result.call_id,
                    "content": Some(self::blocks(&said)?).filter(|content| !content.is_empty()),
                    "is_error": result.is_error.then_some(true), "cache_control": mark,
                }
            }
            Part::CacheMark(mark) => {
                let marked = blocks.last_mut().filter(|last| !last.get("type").text().ends_with("thinking"));
                if let Some(last) = marked {
                    *last = last.with("cache_control", mark);
                }
                continue;
            }
            Part::Native(protocol, part) => native(*protocol, part, Protocol::Messages)?,
        };
        blocks.push(block);
    }
    Ok(blocks)
}

fn thinking(reasoning: &Reasoning) -> Json {
    let [signature, data] = reasoning.state.as_ref().map(|it| it.data.at(["signature", "data"])).unwrap_or_default();
    match data.is_text() {
        true => object! {"type": "redacted_thinking", "data": data},
        false => object! {
            "type": "thinking", "thinking": reasoning.text.clone().or(Json::of("")), "signature": signature.text(),
        },
    }
}

fn source(media: &Media) -> Json {
    match media.content() {
        Some((kind, base64)) if kind.starts_with("text/") => {
            let bytes = BASE64_STANDARD.decode(base64.text().as_bytes()).unwrap_or_default();
            object! {"type": "text", "media_type": "text/plain", "data": String::from_utf8_lossy(&bytes)}
        }
        Some((kind, base64)) => object! {"type": "base64", "media_type": kind.replace("/jpg", "/jpeg"), "data": base64},
        None => object! {"type": "url", "url": media.url},
    }
}

/// The entries to send in place of one of the client's. `None` if it can go as it is.
pub fn mend(entry: &Json, message: &Message, history: &mut History, writing: &mut Writing) -> Option<Vec<Json>> {
    let is_suspect = match message.role {
        Role::Assistant => !plain_calls(entry).is_some_and(|ids| history.lets_pass(&ids)),
        Role::System if writing.may_mend && writing.refuses(Feature::LateSystem) => {
            let text = message.text_json();
            let mark = message.content.items().map(|block| block.get("cache_control")).find(Json::exists);
            let block = object! {"type": "text", "text": text, "cache_control": mark};
            return Some(Vec::from_iter(text.has_text().then(|| object! {"role": "user", "content": [block]})));
        }
        role => role == Role::Tool && history.renames_calls(),
    };
    is_suspect.then(|| refitted(ClientApi::Messages, entry, history, writing))?
}

/// Moves a mark for the whole prompt to its last block, where every model of the clouds takes it.
pub fn mark_last_block(fields: &mut Object) {
    let mark = fields.remove("cache_control");
    let mut messages: Vec<Json> = fields["messages"].items().filter(|_| mark.exists()).collect();
    let Some(last) = messages.last_mut() else { return };
    let content = last.get("content");
    let mut blocks: Vec<Json> = content.items().collect();
    blocks.extend(content.has_text().then(|| object! {"type": "text", "text": content}));
    let Some(block) = blocks.iter_mut().rfind(|block| !block.get("type").text().ends_with("thinking")) else { return };
    *block = block.with("cache_control", block.get("cache_control").or(mark));
    *last = last.with("content", blocks);
    fields.set("messages", messages);
}

/// The ids of a reply's calls, if it has nothing else but text.
fn plain_calls(entry: &Json) -> Option<Vec<Json>> {
    let blocks = entry.get("content").items().map(|block| block.at(["type", "id"]));
    blocks.filter(|[kind, _]| !kind.is("text")).map(|[kind, id]| kind.is("tool_use").then_some(id)).collect()
}
