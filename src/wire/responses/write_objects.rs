//! The objects that a response is made of, whether it is streamed or whole.

use super::{
    OWN_ID,
    declared::{Declared, Kind, custom_input, declared},
};
use crate::{Json, Output, Request, ToolCall, Usage, dropped::Dropped, neutral::State, object};

/// Writes each output as an item. A call's item depends on how the request declared its tool.
pub struct ItemWriter {
    tools: Vec<Declared>,
}

impl ItemWriter {
    pub fn new(request: &Request) -> Self {
        let tools = declared(request, &mut Dropped::default()).unwrap_or_default();
        Self { tools: tools.into_iter().map(|(declared, _)| declared).collect() }
    }

    pub fn id_for(&self, output: &Output) -> String {
        fresh_id(match output {
            Output::Text(_) => "msg",
            Output::Reasoning(..) => "rs",
            Output::Call(call) => match self.tool(call).map(|tool| tool.kind) {
                Some(Kind::Custom) => "ctc",
                Some(Kind::Search) => "tsc",
                _ => "fc",
            },
        })
    }

    fn tool(&self, call: &ToolCall) -> Option<&Declared> {
        self.tools.iter().find(|tool| tool.flat_name == call.name)
    }

    pub fn write(&self, id: &str, output: &Output, status: &str) -> Json {
        let is_done = status == "completed";
        let call = match output {
            Output::Text(text) => {
                let content = [is_done.then(|| text_part(text))];
                return object! {"id": id, "type": "message", "role": "assistant", "status": status, "content": content};
            }
            Output::Reasoning(text, state) => {
                let summary = (!text.is_empty()).then(|| summary_part(text));
                let sealed = state.as_ref().map(State::sealed);
                return object! {"id": id, "type": "reasoning", "summary": [summary], "encrypted_content": sealed};
            }
            Output::Call(call) => call,
        };
        let tool = self.tool(call);
        let shown = |text: String| if is_done { text } else { String::new() };
        let item = object! {
            "id": id, "status": status, "call_id": call.id, "name": tool.map_or(&call.name, |tool| &tool.name),
            "namespace": tool.and_then(|tool| tool.namespace.as_ref()),
        };
        match tool.map_or(Kind::Function, |tool| tool.kind) {
            Kind::Function => item.with("type", "function_call").with("arguments", shown(call.arguments.clone())),
            Kind::Custom => item.with("type", "custom_tool_call").with("input", shown(custom_input(call))),
            Kind::Search => object! {
                "id": id, "type": "tool_search_call", "status": status, "call_id": call.id, "execution": "client",
                "arguments": call.arguments_object(),
            },
        }
    }
}

/// It cannot be guessed, because it is the key to a sealed response.
pub fn fresh_id(prefix: &str) -> String {
    let mut bytes = [0; 16];
    // The library ends the process before it would fail to give them.
    let _ = aws_lc_rs::rand::fill(&mut bytes);
    format!("{prefix}{OWN_ID}{:032x}", u128::from_le_bytes(bytes))
}

/// Every setting is there, because strict clients require even those that are null.
pub fn echo(request: &Request) -> Json {
    let or = |key: &str, usual: &str| request.fields[key].clone().or(Json::from_text(usual).unwrap_or_default());
    let filled =
        |json: Json, keys: &[&str]| keys.iter().fold(json, |json, key| json.with(key, json.get(key).or_null()));
    let tools = request.fields["tools"].items().map(|tool| match tool.get("type").is("function") {
        true => filled(tool, &["description", "parameters", "strict"]),
        false => tool,
    });
    let format = request.fields["text"].get("format").or(object! {"type": "text"});
    object! {
        "instructions": or("instructions", "null"), "previous_response_id": or("previous_response_id", "null"),
        "tools": Json::list(tools), "tool_choice": or("tool_choice", "\"auto\""),
        "parallel_tool_calls": or("parallel_tool_calls", "true"), "truncation": or("truncation", "\"disabled\""),
        "text": request.fields["text"].with("format", format), "reasoning": filled(or("reasoning", "{}"), &["effort", "summary"]),
        "temperature": or("temperature", "1"), "top_p": or("top_p", "1"), "top_logprobs": 0,
        "presence_penalty": or("presence_penalty", "0"), "frequency_penalty": or("frequency_penalty", "0"),
        "max_output_tokens": or("max_output_tokens", "null"), "max_tool_calls": or("max_tool_calls", "null"),
        "store": or("store", "true"), "background": false, "service_tier": "default", "metadata": or("metadata", "{}"),
        "safety_identifier": or("safety_identifier", "null"), "prompt_cache_key": or("prompt_cache_key", "null"),
    }
}

pub fn text_part(text: &str) -> Json {
    object! {"type": "output_text", "text": text, "annotations": Json::list::<Json>([]), "logprobs": Json::list::<Json>([])}
}

pub fn summary_part(text: &str) -> Json {
    object! {"type": "summary_text", "text": text}
}

pub fn write_usage(usage: Usage) -> Json {
    object! {
        "input_tokens": usage.prompt, "output_tokens": usage.completion, "total_tokens": usage.total(),
        "input_tokens_details": object! {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_written},
        "output_tokens_details": object! {"reasoning_tokens": usage.reasoning},
    }
}
