//! A client's request, read.

use pointsman_base::error::ApiError;

use super::is_billing_note;
use crate::{
    Json, Message, Part, Protocol, Request, Role, Tool, ToolCall, ToolChoice, Turn,
    dropped::{Dropped, cannot_carry},
    errors::NO_THREADS,
    json::Object,
    message::Source,
    neutral::{Effort, Format, Media, Options, Reasoning, State, ToolResult},
    object,
};

pub fn entries(fields: &Object) -> Result<Json, ApiError> {
    if fields["max_tokens"].exists() && output_limit(fields).is_none() {
        return Err(ApiError::invalid("max_tokens", "`max_tokens` must be a whole number."));
    }
    // A thread's history stays with one provider, where neither guards nor another backend could read it.
    if fields["thread"].exists() {
        let advice = "`thread` is not supported. Send the whole conversation in `messages`.";
        return Err(ApiError { code: NO_THREADS, ..ApiError::invalid("thread", advice) });
    }
    Ok(fields["messages"].clone())
}

/// Tools' results arrive inside a user message. Routing sees each by itself, and then what the user added.
pub fn view(entry: Json, messages: &mut Vec<Message>) -> Result<(), &'static str> {
    let [role, content] = entry.at(["role", "content"]);
    let role = Role::named(&role.text());
    if !matches!(role, Role::User | Role::Assistant | Role::System) || !content.exists() {
        return Err("must be an object with a `content`, and the `role` user or assistant");
    }
    let message = Message::checked(role, content, Source::Entry(entry))?;
    let known = messages.len();
    let mut said = Vec::new();
    for block in (role == Role::User).then(|| message.content.items()).into_iter().flatten() {
        let [kind, result] = block.at(["type", "content"]);
        let source = if messages.len() == known { message.source.clone() } else { Source::Piece };
        if kind.is("tool_result") {
            messages.push(Message { role: Role::Tool, content: result, source })
        } else {
            said.push(block)
        }
    }
    if messages.len() == known {
        messages.push(message);
    } else if !said.is_empty() {
        messages.push(Message { role, content: Json::list(said), source: Source::Piece });
    }
    Ok(())
}

pub fn user(fields: &Object) -> Json {
    fields["metadata"].get("user_id")
}

pub fn output_limit(fields: &Object) -> Option<u64> {
    fields["max_tokens"].read()
}

pub fn format(fields: &Object) -> Option<Format> {
    let schema = fields["output_config"].get("format").or(fields["output_format"].clone()).get("schema");
    schema.exists().then(|| Format::Schema { name: "output".into(), schema, strict: None })
}

pub fn tool_choice(fields: &Object) -> Option<ToolChoice> {
    let [kind, name] = fields["tool_choice"].at(["type", "name"]);
    match &*kind.text() {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "any" => Some(ToolChoice::Required),
        "tool" => Some(ToolChoice::Named(name.text().into())),
        _ => None,
    }
}

pub(super) fn thinks(fields: &Object) -> bool {
    fields["thinking"].exists() && !fields["thinking"].get("type").is("disabled")
}

pub fn effort(fields: &Object) -> Option<Effort> {
    let [kind, budget] = fields["thinking"].at(["type", "budget_tokens"]);
    let level = budget.read().map(Effort::of_budget).or(Effort::named(&fields["output_config"].get("effort")));
    match &*kind.text() {
        "disabled" | "between_tools" => Some(Effort::None),
        "" => level,
        _ => level.or(Some(Effort::Medium)),
    }
}

pub fn read_options(fields: &Object, dropped: &mut Dropped) -> Result<Options, ApiError> {
    let known = [
        "model",
        "messages",
        "system",
        "stream",
        "max_tokens",
        "stop_sequences",
        "temperature",
        "top_p",
        "top_k",
        "thinking",
        "output_config",
        "output_format",
        "tools",
        "tool_choice",
        "metadata",
        "cache_control",
    ];
    dropped.sort(fields, &known, &["mcp_servers", "container", "compaction"])?;
    Ok(Options {
        output_limit: output_limit(fields),
        temperature: fields["temperature"].clone(),
        top_p: fields["top_p"].clone(),
        top_k: fields["top_k"].clone(),
        stop: fields["stop_sequences"].clone(),
        format: format(fields),
        effort: effort(fields),
        tool_choice: tool_choice(fields),
        parallel_calls: fields["tool_choice"].get("disable_parallel_tool_use").is_true().then_some(false),
        ..Options::default()
    })
}

pub fn read_tools(request: &Request, dropped: &mut Dropped) -> Result<Vec<Tool>, ApiError> {
    let mut tools = Vec::new();
    for tool in request.fields["tools"].items() {
        let [kind, name, description, schema, strict, cache_mark] =
            tool.at(["type", "name", "description", "input_schema", "strict", "cache_control"]);
        match &*kind.text() {
            "" | "custom" => {
                tools.push(Tool { name: name.text().into(), description, schema, strict: strict.read(), cache_mark });
            }
            kind if kind.starts_with("web_search") || kind.starts_with("tool_search") => dropped.add(&name.text()),
            kind => return Err(cannot_carry(&format!("tools.{kind}"))),
        }
    }
    Ok(tools)
}

pub fn read_system(content: &Json) -> Vec<Part> {
    parts(content).into_iter().filter(|part| !part.text().is_some_and(is_billing_note)).collect()
}

pub fn read_turns(entry: &Json, turns: &mut Vec<Turn>, _: &mut Dropped) -> Result<(), ApiError> {
    let [role, content] = entry.at(["role", "content"]);
    let known = turns.len();
    let role = Role::named(&role.text());
    for part in parts(&content) {
        let last_role = turns[known..].last().map(|turn| turn.role);
        let role = match (&part, last_role) {
            (Part::Result(_), _) => Role::Tool,
            (Part::CacheMark(_), Some(role)) => role,
            _ => role,
        };
        match turns.last_mut().filter(|_| last_role == Some(role)) {
            Some(turn) => turn.parts.push(part),
            None => turns.push(Turn { role, parts: vec![part] }),
        }
    }
    Ok(())
}

fn parts(content: &Json) -> Vec<Part> {
    let mut all = Vec::from_iter(content.is_text().then(|| Part::Text(content.clone())));
    for block in content.items() {
        let [kind, text, inner, call_id, id, name, input, is_error, mark] =
            block.at(["type", "text", "content", "tool_use_id", "id", "name", "input", "is_error", "cache_control"]);
        all.push(match &*kind.text() {
            "text" => Part::Text(text),
            "tool_result" => {
                let is_flat = !inner.items().any(|block| block.get("type").is("tool_result"));
                let parts = if is_flat { parts(&inner) } else { vec![Part::Native(Protocol::Messages, inner)] };
                Part::Result(ToolResult { call_id: call_id.text().into(), parts, is_error: is_error.is_true() })
            }
            "tool_use" => Part::Call(ToolCall {
                id: id.text().into(),
                name: name.text().into(),
                arguments: input.as_str().into(),
            }),
            kind => part(kind, &block)
                .unwrap_or_else(|| Part::Native(Protocol::Messages, block.without(&["cache_control"]))),
        });
        all.extend(mark.exists().then_some(Part::CacheMark(mark)));
    }
    all
}

fn part(kind: &str, block: &Json) -> Option<Part> {
    let [thinking, signature, data, source, title, tool] =
        block.at(["thinking", "signature", "data", "source", "title", "tool_name"]);
    let [source_kind, media_type, content, url] = source.at(["type", "media_type", "data", "url"]);
    let media = match &*source_kind.text() {
        "base64" => Some(Media { name: title, ..Media::inline(&media_type, &content) }),
        "url" => Some(Media { url, name: title, ..Media::default() }),
        _ => None,
    };
    match kind {
        "image" => media.map(Media::shown),
        "document" if source_kind.is("text") => Some(Part::Text(content)),
        "document" => media.map(Part::File),
        "thinking" | "redacted_thinking" => {
            let own = || object! {"signature": signature, "data": data};
            let state = State::found(&signature.clone().or(data.clone()), Protocol::Messages, own);
            Some(Part::Reasoning(Reasoning { text: thinking, state }))
        }
        "tool_reference" => Some(Part::Text(Json::of(&format!("The tool `{}` can now be called.", tool.text())))),
        _ => None,
    }
}
