//! A client's request, read.

use pointsman_base::error::ApiError;

use super::{
    AGENT_MESSAGE, OWN_ID,
    declared::{SEARCH, flat_name},
};
use crate::{
    Json, Message, Part, Protocol, Role, ToolCall, ToolChoice, Turn,
    dropped::{Dropped, cannot_carry},
    json::Object,
    message::Source,
    neutral::{Effort, Format, Media, Options, Reasoning, State, ToolResult},
    object,
};

pub fn entries(fields: &Object) -> Result<Json, ApiError> {
    if fields["background"].is_true() {
        return Err(ApiError::invalid("background", "The gateway does not run responses in the background."));
    }
    let wrong = |key| Err(ApiError::invalid(key, format!("`{key}` has a value of the wrong type.")));
    match &fields["input"] {
        _ if fields["store"].exists() && fields["store"].read::<bool>().is_none() => wrong("store"),
        _ if fields["previous_response_id"].exists() && !fields["previous_response_id"].is_text() => {
            wrong("previous_response_id")
        }
        text if text.is_text() => Ok(Json::list([object! {"role": "user", "content": text}])),
        list if list.is_list() || !list.exists() => Ok(list.clone()),
        _ => wrong("input"),
    }
}

pub fn view(item: Json, messages: &mut Vec<Message>) -> Result<(), &'static str> {
    let [kind, role, content, output, id] = item.at(["type", "role", "content", "output", "id"]);
    let (role, content) = match &*kind.text() {
        "" | "message" if role.is_text() => (Role::named(&role.text()), content),
        "" if id.is_text() && !content.exists() => (Role::Other, Json::default()),
        "" | "message" => return Err("must be an object with a `role`, or with the `type` of another kind of item"),
        kind if kind.ends_with("_output") => (Role::Tool, output),
        kind if kind.ends_with("_call") || kind == "reasoning" => (Role::Assistant, Json::default()),
        // A lenient backend might read it as the message that it looks like.
        _ if content.exists() && role.exists() => (Role::named(&role.text()), content),
        _ => (Role::Other, Json::default()),
    };
    messages.push(Message::checked(role, content, Source::Entry(item))?);
    Ok(())
}

pub fn user(fields: &Object) -> Json {
    fields["user"].clone()
}

pub fn output_limit(fields: &Object) -> Option<u64> {
    fields["max_output_tokens"].read()
}

pub fn format(fields: &Object) -> Option<Format> {
    let [kind, name, schema, strict] = fields["text"].get("format").at(["type", "name", "schema", "strict"]);
    match &*kind.text() {
        "json_schema" => Some(Format::Schema { name: name.text().into(), schema, strict: strict.read() }),
        "json_object" => Some(Format::AnyJson),
        _ => None,
    }
}

pub fn effort(fields: &Object) -> Option<Effort> {
    Effort::named(&fields["reasoning"].get("effort"))
}

pub fn tool_choice(fields: &Object) -> Option<ToolChoice> {
    let choice = &fields["tool_choice"];
    match &*choice.text() {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "required" => Some(ToolChoice::Required),
        _ => choice.is_object().then(|| ToolChoice::Named(flat_name(&choice.get("namespace"), &choice.get("name")))),
    }
}

pub fn read_options(fields: &Object, dropped: &mut Dropped) -> Result<Options, ApiError> {
    let known = [
        "model",
        "input",
        "instructions",
        "stream",
        "stream_options",
        "store",
        "include",
        "max_output_tokens",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "temperature",
        "top_p",
        "presence_penalty",
        "frequency_penalty",
        "text",
        "reasoning",
        "metadata",
        "user",
        "prompt_cache_key",
        "cache_control",
    ];
    dropped.sort(fields, &known, &["conversation", "prompt", "top_logprobs", "previous_response_id", "moderation"])?;
    if fields["text"].get("verbosity").exists() {
        dropped.add("text.verbosity");
    }
    Ok(Options {
        output_limit: output_limit(fields),
        temperature: fields["temperature"].clone(),
        top_p: fields["top_p"].clone(),
        presence_penalty: fields["presence_penalty"].clone(),
        frequency_penalty: fields["frequency_penalty"].clone(),
        format: format(fields),
        effort: effort(fields),
        tool_choice: tool_choice(fields),
        parallel_calls: fields["parallel_tool_calls"].read(),
        user: user(fields),
        cache_key: fields["prompt_cache_key"].clone(),
        cache_mark: fields["cache_control"].clone(),
        ..Options::default()
    })
}

pub fn read_system(content: &Json) -> Vec<Part> {
    parts(content)
}

pub fn read_turns(item: &Json, turns: &mut Vec<Turn>, _: &mut Dropped) -> Result<(), ApiError> {
    let [kind, role, content, id, name, namespace, arguments, input, output, tools] =
        item.at(["type", "role", "content", "call_id", "name", "namespace", "arguments", "input", "output", "tools"]);
    let call =
        |name, arguments| (Role::Assistant, vec![Part::Call(ToolCall { id: id.text().into(), name, arguments })]);
    let result =
        |parts| (Role::Tool, vec![Part::Result(ToolResult { call_id: id.text().into(), parts, is_error: false })]);
    let (role, parts) = match &*kind.text() {
        "" | "message" if Role::named(&role.text()) != Role::Other => (Role::named(&role.text()), parts(&content)),
        "" | "message" => return Err(cannot_carry("role")),
        "function_call" => call(flat_name(&namespace, &name), arguments.text().into()),
        "custom_tool_call" => call(flat_name(&namespace, &name), object! {"input": input}.to_string()),
        "tool_search_call" if id.exists() => call(SEARCH.into(), arguments.to_string()),
        "function_call_output" | "custom_tool_call_output" => result(parts(&output)),
        "tool_search_output" if id.exists() => {
            let names: Vec<String> = tools.items().map(|tool| tool.get("name").text().into()).collect();
            result(vec![Part::Text(Json::of(&format!("These tools can now be called: {}.", names.join(", "))))])
        }
        "reasoning" => (Role::Assistant, vec![Part::Reasoning(reasoning(item))]),
        AGENT_MESSAGE => (Role::User, agent_message(item).ok_or_else(|| cannot_carry("input.agent_message"))?),
        "additional_tools" | "tool_search_output" => return Ok(()),
        kind if kind.ends_with("_call") => (Role::Assistant, vec![Part::Native(Protocol::Responses, item.clone())]),
        kind => return Err(cannot_carry(&format!("input.{kind}"))),
    };
    turns.push(Turn { role, parts });
    Ok(())
}

/// What one agent tells another. `None` if OpenAI has encrypted it, so that only its own models can read it.
///
/// Codex puts a tool's argument in `encrypted_content`, which is plain text when another provider's model wrote it.
pub(super) fn agent_message(item: &Json) -> Option<Vec<Part>> {
    const CIPHERTEXT_START: &[u8] = b"\"gAAAA";
    let mut all = Vec::new();
    for part in item.get("content").items() {
        match part.get("encrypted_content") {
            text if text.bytes().starts_with(CIPHERTEXT_START) => return None,
            text if text.is_text() => all.push(Part::Text(text)),
            _ => all.extend(parts(&Json::list([part]))),
        }
    }
    Some(all)
}

pub(super) fn reasoning(item: &Json) -> Reasoning {
    let [id, summary, content, encrypted] = item.at(["id", "summary", "content", "encrypted_content"]);
    let texts: Vec<Json> = summary.items().chain(content.items()).map(|part| part.get("text")).collect();
    let is_bare = is_own_id(&id) && !encrypted.exists();
    let state = State::found(&encrypted, Protocol::Responses, || object! {"id": id, "encrypted_content": encrypted});
    Reasoning { text: Json::joined(&texts, "\n\n"), state: state.filter(|_| !is_bare) }
}

pub(super) fn is_own_id(id: &Json) -> bool {
    id.text().find('_').is_some_and(|start| id.text()[start..].starts_with(OWN_ID))
}

fn parts(content: &Json) -> Vec<Part> {
    let mut all = Vec::from_iter(content.is_text().then(|| Part::Text(content.clone())));
    for part in content.items() {
        let [text, refusal, image, detail, data, link, name, mark] =
            part.at(["text", "refusal", "image_url", "detail", "file_data", "file_url", "filename", "cache_control"]);
        all.push(match () {
            () if text.is_text() || refusal.is_text() => Part::Text(text.or(refusal)),
            () if image.is_text() => {
                let detail = Some(detail).filter(|detail| !detail.is("original")).unwrap_or_default();
                Media { url: image, detail, ..Media::default() }.shown()
            }
            () if data.is_text() && !data.bytes().starts_with(b"\"data:") => {
                Part::File(Media { name, ..Media::inline(&Json::of("application/pdf"), &data) })
            }
            () if data.is_text() || link.is_text() => {
                Part::File(Media { url: data.or(link), name, ..Media::default() })
            }
            () => Part::Native(Protocol::Responses, part),
        });
        all.extend(mark.exists().then_some(Part::CacheMark(mark)));
    }
    all
}
