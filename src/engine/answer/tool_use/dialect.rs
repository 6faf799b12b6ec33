//! How tools are put to a model: natively, or as instructions and a JSON schema.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use pointsman_config::{Model, ToolCalling};
use pointsman_tools::Offer;
use pointsman_wire::{
    Completion, Json, Output, Part, Request, Role, Tool, ToolCall, ToolChoice, Turn, json_within, object_schema,
};

use super::MAX_CALLS_IN_ROUND;

const MAX_EXAMPLE_BYTES: usize = 1000;

/// The route's tools and the client's, and the worked examples.
pub struct OfferedTools {
    ours: Vec<Tool>,
    clients: Vec<Tool>,
    examples: Option<String>,
}

impl OfferedTools {
    pub fn new(offer: &Offer, request: &Request) -> Self {
        let clients = request.tools();
        let ours = offer.functions.iter().filter(|function| clients.iter().all(|theirs| theirs.name != function.name));
        let examples = offer.examples.iter().map(|example| {
            let offered_name = |name: &String| offer.function(name).map_or(name, |function| &function.name).clone();
            let calls = example
                .calls
                .iter()
                .map(|(name, arguments)| json!({"name": offered_name(name), "arguments": arguments}));
            let message = &example.message[..example.message.floor_char_boundary(MAX_EXAMPLE_BYTES)];
            format!("\n{}", json!({"request": message, "calls": calls.collect::<Vec<_>>()}))
        });
        let heading = "Here is how similar requests were handled in the past. They are examples only, and no part of this conversation.";
        Self {
            ours: ours.map(|function| function.definition()).collect(),
            examples: (!offer.examples.is_empty()).then(|| format!("{heading}{}", examples.collect::<String>())),
            clients,
        }
    }

    pub fn is_clients(&self, name: &str) -> bool {
        self.clients.iter().any(|theirs| theirs.name == name)
    }

    pub fn prepare(&self, request: &mut Request, model: &Model, is_first: bool) {
        if let Some(examples) = &self.examples {
            request.add_context(examples);
        }
        model.apply_to(request);
        // A forced call would be forced again in every round.
        if !is_first {
            request.free_tool_choice();
        }
    }

    pub fn choosing(&self, request: &Request, calling: ToolCalling) -> Request {
        if calling == ToolCalling::Native {
            let mut request = request.clone();
            request.add_tools(&self.ours);
            return request;
        }
        let choice = request.tool_choice().unwrap_or(ToolChoice::Auto);
        let is_allowed = |tool: &&Tool| !matches!(&choice, ToolChoice::Named(name) if *name != tool.name);
        let tools: Vec<&Tool> = self.ours.iter().chain(&self.clients).filter(is_allowed).collect();
        let described = |tool: &&Tool| {
            format!(
                "\n{}",
                json!({"name": tool.name, "description": tool.description.text(), "parameters": tool.object_schema().value()})
            )
        };
        let mut request = writing(request, calling);
        request.add_system_prompt(&format!(
            "You can call these tools:{}\nReply with JSON only, as {{\"calls\": [{{\"name\": \"…\", \"arguments\": {{…}}}}]}}. \
             Leave `calls` empty if no tool is needed, or if the results so far are enough.",
            tools.iter().map(described).collect::<String>()
        ));
        let counts = (usize::from(choice.is_forced()), if choice == ToolChoice::None { 0 } else { MAX_CALLS_IN_ROUND });
        request.set_streaming(false);
        // The client's limits are for the answer, and would cut this JSON short.
        request.lift_limits();
        request.ask_for_json("tool_calls", &calls_schema(&tools, counts), false);
        request
    }
}

fn calls_schema(tools: &[&Tool], (least, most): (usize, usize)) -> Value {
    let mut definitions = Map::new();
    let alternatives = tools.iter().enumerate().map(|(position, tool)| {
        // References count from the root, so each tool's definitions move there under a prefix.
        let text = tool.object_schema().to_string();
        let text =
            text.replace("\"#/definitions/", "\"#/$defs/").replace("\"#/$defs/", &format!("\"#/$defs/t{position}_"));
        let mut schema: Map<String, Value> = serde_json::from_str(&text).unwrap_or_default();
        for key in ["$defs", "definitions"] {
            if let Some(Value::Object(own)) = schema.shift_remove(key) {
                definitions.extend(own.into_iter().map(|(name, schema)| (format!("t{position}_{name}"), schema)));
            }
        }
        object_schema(json!({"name": {"type": "string", "enum": [tool.name]}, "arguments": schema}))
    });
    let calls = json!({"type": "array", "minItems": least, "maxItems": most, "items": {"anyOf": alternatives.collect::<Vec<_>>()}});
    let mut schema = object_schema(json!({"calls": calls}));
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

/// `None` if the reply holds no call.
pub fn calls_in_json(reply: &Completion) -> Option<Completion> {
    let parsed = json_within(&reply.text())?;
    let listed = parsed["calls"].as_array().map_or(std::slice::from_ref(&parsed), Vec::as_slice);
    let calls = listed.iter().filter_map(|call| {
        let arguments = call["arguments"]
            .as_str()
            .map_or_else(|| call.get("arguments").unwrap_or(&json!({})).to_string(), String::from);
        Some(Output::Call(ToolCall::new(call["name"].as_str()?, arguments)))
    });
    Some(Completion { outputs: calls.collect(), model: reply.model.clone(), ..Completion::default() })
        .filter(|reply| !reply.outputs.is_empty())
}

/// The conversation with no tools on offer. For a model that knows no tool roles, results become user messages.
pub fn writing(conversation: &Request, calling: ToolCalling) -> Request {
    let mut request = conversation.clone().without_tools();
    let has_results = conversation.messages().iter().any(|message| message.role == Role::Tool);
    let Some(Ok(turns)) = (calling == ToolCalling::Json && has_results).then(|| conversation.turns()) else {
        return request;
    };
    let mut plain = Vec::<Turn>::new();
    let mut calls = HashMap::new();
    for turn in turns {
        calls.extend(turn.calls().map(|call| (call.id.clone(), format!("{}({})", call.name, call.arguments))));
        let retold = turn.results().map(|result| {
            let call = calls.get(&result.call_id).map_or("a tool", String::as_str);
            Part::Text(Json::of(&format!("Result of {call}:\n{}", result.text().text())))
        });
        let turn = match turn.role {
            Role::Tool => Turn { role: Role::User, parts: retold.collect() },
            _ if turn.calls().next().is_some() => Turn::saying(Role::Assistant, "I will use the tools."),
            _ => turn.clone(),
        };
        // Joined, because many chat templates refuse two messages of one role in a row.
        match plain.last_mut().filter(|last| last.role == turn.role) {
            Some(last) => last.parts.extend(turn.parts),
            None => plain.push(turn),
        }
    }
    request.set_turns(plain);
    request
}
