//! How tools are put to a model: natively, or as instructions and a JSON schema.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::{Map, Value, json, value::RawValue};

use super::MAX_CALLS_IN_ROUND;
use crate::{
    config::{Model, ToolCalling},
    openai::{ChatRequest, Message, Role, ToolCall, Turn, json_array, json_within, object_schema, to_json},
    tools::Offer,
};

const MAX_EXAMPLE_BYTES: usize = 1000;

/// The route's tools and the client's, and the worked examples.
pub struct Menu {
    /// Each as it goes into `tools`. The client's are byte for byte its own.
    definitions: Vec<Bytes>,
    clients_names: Vec<String>,
    examples: Option<String>,
}

impl Menu {
    pub fn new(offer: &Offer, request: &ChatRequest) -> Self {
        let theirs: Vec<&RawValue> = request.fields.read("tools").unwrap_or_default();
        let name = |raw: &&RawValue| {
            Some(serde_json::from_str::<Value>(raw.get()).ok()?["function"]["name"].as_str()?.to_string())
        };
        let clients_names: Vec<String> = theirs.iter().filter_map(name).collect();
        let ours = offer
            .functions
            .iter()
            .filter(|function| !clients_names.contains(&function.name))
            .map(|function| to_json(&function.definition()));
        let examples = offer.examples.iter().map(|example| {
            let offered_name = |name: &String| offer.function(name).map_or(name, |function| &function.name).clone();
            let calls: Vec<Value> = example.calls.iter().map(|(name, arguments)| json!({"name": offered_name(name), "arguments": arguments})).collect();
            format!("\n{}", json!({"request": example.message[..example.message.floor_char_boundary(MAX_EXAMPLE_BYTES)], "calls": calls}))
        });
        let heading = "Here is how similar requests were handled in the past. They are examples only, and no part of this conversation.";
        Self {
            definitions: ours.chain(theirs.iter().map(|raw| Bytes::copy_from_slice(raw.get().as_bytes()))).collect(),
            examples: (!offer.examples.is_empty()).then(|| format!("{heading}{}", examples.collect::<String>())),
            clients_names,
        }
    }

    pub fn is_clients(&self, name: &str) -> bool {
        self.clients_names.iter().any(|theirs| theirs == name)
    }

    pub fn prepare(&self, request: &mut ChatRequest, model: &Model, is_first: bool) {
        self.examples.iter().for_each(|examples| request.add_system_prompt(examples));
        model.apply_to(request);
        // A forced call would be forced again in every round.
        if !is_first {
            request.fields.remove("tool_choice");
        }
    }

    pub fn choosing(&self, request: &ChatRequest, calling: ToolCalling) -> ChatRequest {
        let mut request = request.clone();
        if calling == ToolCalling::Native {
            request.fields.set_raw("tools", json_array(self.definitions.iter().map(|definition| &definition[..])));
            return request;
        }
        let choice: Value = request.fields.read("tool_choice").unwrap_or_default();
        let functions = self
            .definitions
            .iter()
            .filter_map(|definition| serde_json::from_slice::<Value>(definition).ok()?.get("function").cloned());
        let functions: Vec<Value> = functions
            .filter(|function| !choice.is_object() || function["name"] == choice["function"]["name"])
            .collect();
        let listed: String = functions.iter().map(|function| format!("\n{function}")).collect();
        let mut request = writing(&request, calling);
        request.add_system_prompt(&format!(
            "You can call these tools:{listed}\nReply with JSON only, as {{\"calls\": [{{\"name\": \"…\", \"arguments\": {{…}}}}]}}. \
             Leave `calls` empty if no tool is needed, or if the results so far are enough."
        ));
        let counts = (
            usize::from(choice.is_object() || choice == "required"),
            if choice == "none" { 0 } else { MAX_CALLS_IN_ROUND },
        );
        request.set_streaming(false);
        // The client's limits are for the answer, and would cut this JSON short.
        for key in ["max_tokens", "max_completion_tokens", "stop"] {
            request.fields.remove(key);
        }
        request.ask_for_json("tool_calls", calls_schema(&functions, counts), false);
        request
    }
}

fn calls_schema(functions: &[Value], (least, most): (usize, usize)) -> Value {
    let mut definitions = Map::new();
    let alternatives = functions.iter().enumerate().map(|(position, function)| {
        // References count from the root, so each tool's definitions move there under a prefix.
        let text = function.get("parameters").map_or("{\"type\":\"object\"}".into(), Value::to_string);
        let text =
            text.replace("\"#/definitions/", "\"#/$defs/").replace("\"#/$defs/", &format!("\"#/$defs/t{position}_"));
        let mut schema: Map<String, Value> = serde_json::from_str(&text).unwrap_or_default();
        for key in ["$defs", "definitions"] {
            if let Some(Value::Object(own)) = schema.shift_remove(key) {
                definitions.extend(own.into_iter().map(|(name, schema)| (format!("t{position}_{name}"), schema)));
            }
        }
        let properties = json!({"name": {"type": "string", "enum": [function["name"]]}, "arguments": schema});
        object_schema(properties)
    });
    let calls = json!({"type": "array", "minItems": least, "maxItems": most, "items": {"anyOf": alternatives.collect::<Vec<_>>()}});
    let mut schema = object_schema(json!({"calls": calls}));
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

/// `None` if the reply holds no call.
pub fn calls_in_json(reply: &Turn) -> Option<Turn> {
    let parsed = json_within(&reply.content)?;
    let listed = parsed["calls"].as_array().map_or(std::slice::from_ref(&parsed), Vec::as_slice);
    let calls = listed.iter().filter_map(|call| {
        let arguments = call["arguments"]
            .as_str()
            .map_or_else(|| call.get("arguments").unwrap_or(&json!({})).to_string(), String::from);
        Some(ToolCall::new(call["name"].as_str()?, arguments))
    });
    Some(Turn { calls: calls.collect(), model: reply.model.clone(), ..Turn::default() })
        .filter(|turn| !turn.calls.is_empty())
}

/// The conversation with no tools on offer. For a model that knows no tool roles, results become user messages.
pub fn writing(conversation: &ChatRequest, calling: ToolCalling) -> ChatRequest {
    let mut request = conversation.clone().without_tools();
    if calling == ToolCalling::Native {
        return request;
    }
    let (mut plain, mut calls) = (Vec::<Message>::new(), HashMap::new());
    for message in conversation.messages() {
        let parsed = || serde_json::from_slice::<Value>(message.json()).unwrap_or_default();
        match message.role {
            Role::Assistant if parsed()["tool_calls"].is_array() => {
                for call in parsed()["tool_calls"].as_array().into_iter().flatten() {
                    let [name, arguments] =
                        ["name", "arguments"].map(|key| call["function"][key].as_str().unwrap_or_default());
                    calls.insert(call["id"].to_string(), format!("{name}({arguments})"));
                }
                plain.push(Message::assistant("I will use the tools."));
            }
            Role::Tool => {
                let call = calls.get(&parsed()["tool_call_id"].to_string()).map_or("a tool", String::as_str);
                // Joined, because many chat templates refuse two user messages in a row.
                let earlier = plain
                    .pop_if(|last| last.role == Role::User)
                    .map(|last| format!("{}\n\n", last.text()))
                    .unwrap_or_default();
                plain.push(Message::user(&format!("{earlier}Result of {call}:\n{}", message.text())));
            }
            _ => plain.push(message.clone()),
        }
    }
    *request.messages_mut() = plain;
    request
}
