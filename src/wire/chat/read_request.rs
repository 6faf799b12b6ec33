//! A client's request, read.

use pointsman_base::error::ApiError;

use super::OPTION_FIELDS;
use crate::{
    Json, Message, Part, Protocol, Request, Role, Tool, ToolCall, ToolChoice, Turn,
    dropped::{Dropped, cannot_carry},
    json::Object,
    message::Source,
    neutral::{Effort, Format, Media, Options, Reasoning, State, ToolResult},
    object,
};

pub fn entries(fields: &Object) -> Result<Json, ApiError> {
    Ok(fields["messages"].clone())
}

pub fn view(entry: Json, messages: &mut Vec<Message>) -> Result<(), &'static str> {
    let [role, content] = entry.at(["role", "content"]);
    if !role.is_text() {
        return Err("must be an object with a `role`");
    }
    messages.push(Message::checked(Role::named(&role.text()), content, Source::Entry(entry))?);
    Ok(())
}

pub fn user(fields: &Object) -> Json {
    fields["user"].clone()
}

pub fn output_limit(fields: &Object) -> Option<u64> {
    fields["max_tokens"].read().or(fields["max_completion_tokens"].read())
}

pub fn format(fields: &Object) -> Option<Format> {
    let [kind, details] = Some(&fields["response_format"]).filter(|it| it.is_object())?.at(["type", "json_schema"]);
    let [name, schema, strict] = details.at(["name", "schema", "strict"]);
    match &*kind.text() {
        "text" => None,
        _ if !schema.exists() => Some(Format::AnyJson),
        _ => Some(Format::Schema { name: name.text().into(), schema, strict: strict.read() }),
    }
}

pub fn effort(fields: &Object) -> Option<Effort> {
    Effort::named(&fields["reasoning_effort"])
}

pub fn tool_choice(fields: &Object) -> Option<ToolChoice> {
    let choice = &fields["tool_choice"];
    match &*choice.text() {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "required" | "any" => Some(ToolChoice::Required),
        _ => choice.is_object().then(|| ToolChoice::Named(choice.get("function").get("name").text().into())),
    }
}

pub fn options_in(fields: &Object) -> Options {
    let stop = &fields["stop"];
    Options {
        output_limit: output_limit(fields),
        temperature: fields["temperature"].clone(),
        top_p: fields["top_p"].clone(),
        top_k: fields["top_k"].clone(),
        seed: fields["seed"].clone(),
        presence_penalty: fields["presence_penalty"].clone(),
        frequency_penalty: fields["frequency_penalty"].clone(),
        stop: if stop.is_text() { Json::list([stop]) } else { stop.clone() },
        format: format(fields),
        effort: effort(fields),
        tool_choice: tool_choice(fields),
        parallel_calls: fields["parallel_tool_calls"].read(),
        user: user(fields),
        cache_key: fields["prompt_cache_key"].clone(),
        cache_mark: fields["cache_control"].clone(),
    }
}

pub fn read_options(fields: &Object, dropped: &mut Dropped) -> Result<Options, ApiError> {
    let known = [OPTION_FIELDS, &["model", "messages", "stream", "stream_options", "tools", "n"]].concat();
    let essential =
        ["logprobs", "top_logprobs", "logit_bias", "audio", "functions", "web_search_options", "moderation"];
    dropped.sort(fields, &known, &essential)?;
    if fields["n"].count() > 1 {
        return Err(cannot_carry("n"));
    }
    Ok(options_in(fields))
}

pub fn read_tools(request: &Request, _: &mut Dropped) -> Result<Vec<Tool>, ApiError> {
    let tools = request.fields["tools"].items().map(|tool| {
        let [kind, function, cache_mark] = tool.at(["type", "function", "cache_control"]);
        let [name, description, schema, strict] = function.at(["name", "description", "parameters", "strict"]);
        let tool = Tool { name: name.text().into(), description, schema, strict: strict.read(), cache_mark };
        if function.is_object() { Ok(tool) } else { Err(cannot_carry(&format!("tools.{}", kind.text()))) }
    });
    tools.collect()
}

pub fn read_system(content: &Json) -> Vec<Part> {
    parts(content)
}

pub fn read_turns(entry: &Json, turns: &mut Vec<Turn>, _: &mut Dropped) -> Result<(), ApiError> {
    let [role, content, calls, call_id, refusal, old_call] =
        entry.at(["role", "content", "tool_calls", "tool_call_id", "refusal", "function_call"]);
    if old_call.exists() || role.is("function") {
        return Err(cannot_carry("function_call"));
    }
    let role = Role::named(&role.text());
    let mut all = parts(&content.or(refusal));
    match role {
        Role::Other => return Err(cannot_carry("role")),
        Role::Tool => {
            all = vec![Part::Result(ToolResult { call_id: call_id.text().into(), parts: all, is_error: false })]
        }
        Role::Assistant => drop(all.splice(0..0, reasoning(entry))),
        _ => {}
    }
    for call in calls.items() {
        let [id, function, extra] = call.at(["id", "function", "extra_content"]);
        let [name, arguments] = function.at(["name", "arguments"]);
        let arguments = if arguments.is_text() { arguments.text().into() } else { arguments.to_string() };
        all.extend(extra.exists().then(|| own_reasoning(Json::default(), object! {"extra_content": extra})));
        all.push(Part::Call(ToolCall { id: id.text().into(), name: name.text().into(), arguments }));
    }
    turns.push(Turn { role, parts: all });
    Ok(())
}

fn reasoning(entry: &Json) -> Option<Part> {
    let [older, newer, details] = entry.at(["reasoning_content", "reasoning", "reasoning_details"]);
    let field = if older.exists() { "reasoning_content" } else { "reasoning" };
    let text = older.or(newer);
    (text.exists() || details.exists()).then(|| own_reasoning(text, object! {"field": field, "details": details}))
}

fn own_reasoning(text: Json, data: Json) -> Part {
    Part::Reasoning(Reasoning { text, state: Some(State { maker: "".into(), protocol: Protocol::Chat, data }) })
}

pub(super) fn parts(content: &Json) -> Vec<Part> {
    let mut all = Vec::from_iter(content.is_text().then(|| Part::Text(content.clone())));
    for part in content.items() {
        let [kind, text, refusal, image, file, mark] =
            part.at(["type", "text", "refusal", "image_url", "file", "cache_control"]);
        let [url, detail] = image.at(["url", "detail"]);
        let [data, name] = file.at(["file_data", "filename"]);
        all.push(match &*kind.text() {
            "image_url" => Media { url: url.or(image), detail, ..Media::default() }.shown(),
            "file" if data.exists() => Part::File(Media { url: data, name, ..Media::default() }),
            _ if text.is_text() || refusal.is_text() => Part::Text(text.or(refusal)),
            _ => Part::Native(Protocol::Chat, part),
        });
        all.extend(mark.exists().then_some(Part::CacheMark(mark)));
    }
    all
}
