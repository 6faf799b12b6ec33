//! A request for a backend, written.

use std::borrow::Cow;

use pointsman_base::error::ApiError;

use super::SKIP_SIGNATURE;
use crate::{
    Json, Part, Platform, Protocol, Role, ToolCall, ToolChoice, Turn,
    dropped::native,
    json::Object,
    neutral::{Conversation, Effort, Format, Media, Options},
    object,
    platform::path_segment,
    tables::thinking::Switch,
    writing::Writing,
};

const CONFIG: &str = "generationConfig";
const MAX_STOPS: usize = 5;

pub fn write_request(conversation: &Conversation, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    // Vertex refuses the id of a call.
    let has_ids = writing.platform != Platform::Vertex;
    let parts = |all: &[Part]| parts(all, has_ids);
    let mut contents = Vec::new();
    let mut calls = Vec::new();
    for turn in &conversation.turns {
        match turn.role {
            role if role.instructs() => fields.set("systemInstruction", object! {"parts": parts(&turn.parts)?}),
            Role::Assistant => {
                calls = turn.calls().collect();
                contents.push(("model", parts(&turn.parts)?));
            }
            Role::Tool => {
                let attachments: Vec<Part> = turn.results().flat_map(|result| result.attachments().cloned()).collect();
                contents.extend([("user", results(turn, &calls, has_ids)), ("user", parts(&attachments)?)]);
            }
            _ => contents.push(("user", parts(&turn.parts)?)),
        }
    }
    contents.retain(|(_, parts)| !parts.is_empty());
    fields.set("contents", Json::list(contents.iter().map(|(role, parts)| object! {"role": role, "parts": parts})));
    // `parameters` would refuse much of JSON Schema, such as `$schema` and `additionalProperties`.
    let declarations = Json::list(conversation.tools.iter().map(|tool| {
        object! {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.object_schema()}
    }));
    fields.set("tools", declarations.has_items().then(|| [object! {"functionDeclarations": declarations}]));
    Ok(())
}

/// Gemini pairs results with calls by name and order, and wants all of them in one turn.
fn results(turn: &Turn, calls: &[&ToolCall], has_ids: bool) -> Vec<Json> {
    let mut results: Vec<_> =
        turn.results().map(|it| (calls.iter().position(|call| call.id == it.call_id), it)).collect();
    results.sort_by_key(|(position, _)| *position);
    let written = results.into_iter().map(|(position, result)| {
        let response = object! {}.with(if result.is_error { "error" } else { "output" }, result.text());
        let name = position.map_or("unknown", |position| &calls[position].name);
        let id = has_ids.then_some(&result.call_id);
        object! {"functionResponse": object! {"id": id, "name": name, "response": response}}
    });
    written.collect()
}

fn parts(all: &[Part], has_ids: bool) -> Result<Vec<Json>, ApiError> {
    let mut written = Vec::<Json>::new();
    let mut signature = Json::default();
    let mut has_called = false;
    for part in all {
        let part = match part {
            Part::Text(text) if text.has_text() => object! {"text": text},
            Part::Image(media) => file(media, "image/jpeg"),
            Part::File(media) => file(media, "application/pdf"),
            Part::Reasoning(reasoning) => {
                let own = reasoning.state.as_ref().map(|state| state.data.get("signature")).filter(Json::is_text);
                signature = own.unwrap_or(signature);
                continue;
            }
            Part::Call(call) => {
                if !std::mem::replace(&mut has_called, true) {
                    signature = signature.or(Json::of(SKIP_SIGNATURE));
                }
                let id = has_ids.then_some(&call.id);
                object! {"functionCall": object! {"id": id, "name": call.name, "args": call.arguments_object()}}
            }
            Part::Native(protocol, part) => native(*protocol, part, Protocol::Gemini)?,
            _ => continue,
        };
        written.push(if signature.exists() {
            part.with("thoughtSignature", std::mem::take(&mut signature))
        } else {
            part
        });
    }
    // In a stream, a text's signature comes after it.
    if let Some(last) = written.last_mut().filter(|last| signature.exists() && !last.get("thoughtSignature").exists()) {
        *last = last.with("thoughtSignature", signature);
    }
    Ok(written)
}

fn file(media: &Media, usual_type: &str) -> Json {
    if let Some((kind, base64)) = media.content() {
        return object! {"inlineData": object! {"mimeType": kind, "data": base64}};
    }
    let url = media.url.text().to_lowercase();
    let named =
        ["png", "webp", "gif"].iter().find(|kind| url.split('?').next().is_some_and(|path| path.ends_with(**kind)));
    let kind = named.map_or(usual_type.into(), |kind| format!("image/{kind}"));
    object! {"fileData": object! {"mimeType": kind, "fileUri": media.url}}
}

pub fn write_options(options: &Options, fields: &mut Object, writing: &mut Writing) -> Result<(), ApiError> {
    fields.set_inside(CONFIG, "maxOutputTokens", options.output_limit);
    fields.set_inside(CONFIG, "temperature", &options.temperature);
    fields.set_inside(CONFIG, "topP", &options.top_p);
    fields.set_inside(CONFIG, "topK", &options.top_k);
    fields.set_inside(CONFIG, "seed", &options.seed);
    for (key, penalty) in
        [("presencePenalty", &options.presence_penalty), ("frequencyPenalty", &options.frequency_penalty)]
    {
        fields.set_inside(CONFIG, key, penalty.read::<f64>().filter(|penalty| *penalty != 0.0));
    }
    match options.stop.items().count() {
        0 => {}
        1..=MAX_STOPS => fields.set_inside(CONFIG, "stopSequences", &options.stop),
        _ => writing.apply_stops(&options.stop)?,
    }
    fields.set_inside(CONFIG, "responseMimeType", options.format.as_ref().map(|_| "application/json"));
    if let Some(Format::Schema { schema, .. }) = &options.format {
        fields.set_inside(CONFIG, "responseJsonSchema", schema);
    }
    let shows_thoughts = (options.effort != Some(Effort::None)).then_some(true);
    let thinking =
        options.effort.and_then(|asked| writing.effort_for(asked, "reasoning_effort")).map(|effort| match effort {
            _ if writing.has_switch(Switch::Budget) => {
                object! {"thinkingBudget": effort.budget(), "includeThoughts": shows_thoughts}
            }
            Effort::None => object! {"thinkingLevel": "MINIMAL"},
            _ => object! {"thinkingLevel": effort.name().to_uppercase(), "includeThoughts": shows_thoughts},
        });
    fields.set_inside(CONFIG, "thinkingConfig", thinking);
    let choice = options.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => object! {"mode": "AUTO"},
        ToolChoice::None => object! {"mode": "NONE"},
        ToolChoice::Required => object! {"mode": "ANY"},
        ToolChoice::Named(name) => object! {"mode": "ANY", "allowedFunctionNames": [name]},
    });
    fields.set_inside("toolConfig", "functionCallingConfig", choice);
    if options.parallel_calls == Some(false) {
        writing.dropped.add("parallel_tool_calls");
    }
    Ok(())
}

/// Returns the path to post to, which holds the model and says whether to stream.
pub fn finish(fields: &mut Object, writing: &mut Writing) -> Result<Cow<'static, str>, ApiError> {
    if let Some(asked) = fields[CONFIG].get("maxOutputTokens").read() {
        fields.set(CONFIG, fields[CONFIG].with("maxOutputTokens", writing.limit_for(asked)));
    }
    let model = path_segment(writing.model.name.trim_start_matches("models/"))?;
    let action = if writing.streams { "streamGenerateContent?alt=sse" } else { "generateContent" };
    Ok(format!("models/{model}:{action}").into())
}
