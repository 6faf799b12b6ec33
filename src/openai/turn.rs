//! What a model said, for replies that the gateway reads and does not only relay.

use serde_json::{Value, json};

#[derive(Debug, Clone, Default)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    index: Option<u64>,
}

impl ToolCall {
    pub fn new(name: &str, arguments: String) -> Self {
        Self { id: Self::fresh_id(), name: name.into(), arguments, index: None }
    }

    /// Nine letters and digits, which is all that Mistral's models accept.
    fn fresh_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }

    pub fn to_json(&self) -> Value {
        json!({"id": self.id, "type": "function", "function": {"name": self.name, "arguments": self.arguments}})
    }
}

#[derive(Debug, Default)]
pub struct Turn {
    pub content: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    pub finish_reason: Option<String>,
    pub model: Option<String>,
    /// The bytes taken in so far.
    pub size: usize,
}

impl Turn {
    /// Takes in a whole completion or one chunk, and returns the text that it adds.
    pub fn absorb(&mut self, json: &[u8]) -> &str {
        let reply: Value = serde_json::from_slice(json).unwrap_or_default();
        let (choice, known) = (&reply["choices"][0], self.content.len());
        let whole = choice.get("message");
        let said = whole.unwrap_or(&choice["delta"]);
        self.size += json.len();
        match &said["content"] {
            Value::Array(parts) => self.content.extend(parts.iter().filter_map(|part| part["text"].as_str())),
            text => self.content += text.as_str().or(said["refusal"].as_str()).unwrap_or_default(),
        }
        self.reasoning += said["reasoning_content"].as_str().unwrap_or_default();
        for call in said["tool_calls"].as_array().into_iter().flatten() {
            self.absorb_call(call, whole.is_some());
        }
        self.finish_reason = filled(&choice["finish_reason"]).or(self.finish_reason.take());
        self.model = self.model.take().or_else(|| filled(&reply["model"]));
        &self.content[known..]
    }

    /// An id tells calls apart where there is one: some servers give every call the index 0.
    fn absorb_call(&mut self, part: &Value, is_whole: bool) {
        let (id, index, name) = (filled(&part["id"]), part["index"].as_u64(), filled(&part["function"]["name"]));
        let is_same = |call: &ToolCall| match &id {
            Some(id) => call.id == *id && (index.is_none() || call.index == index),
            None => index.is_none() || call.index == index,
        };
        let is_another = |call: &ToolCall| {
            name.is_some() && !call.name.is_empty() && serde_json::from_str::<Value>(&call.arguments).is_ok()
        };
        let known = self.calls.iter().rposition(is_same).filter(|known| !is_whole && !is_another(&self.calls[*known]));
        let position = known.unwrap_or_else(|| {
            let id = id.clone().filter(|id| self.calls.iter().all(|call| call.id != *id));
            self.calls.push(ToolCall { id: id.unwrap_or_else(ToolCall::fresh_id), index, ..Default::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        call.name = name.unwrap_or(std::mem::take(&mut call.name));
        match &part["function"]["arguments"] {
            Value::String(text) => call.arguments += text,
            Value::Null => {}
            object => call.arguments = object.to_string(),
        }
    }

    /// As a message of the conversation.
    pub fn to_json(&self) -> Value {
        let content = Some(&self.content).filter(|content| !content.is_empty() || self.calls.is_empty());
        let mut message = json!({"role": "assistant", "content": content});
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.iter().map(ToolCall::to_json).collect();
        }
        // Some reasoning models refuse a tool's result unless their reasoning comes back with the call.
        if !self.reasoning.is_empty() {
            message["reasoning_content"] = self.reasoning.as_str().into();
        }
        message
    }
}

fn filled(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}

/// The JSON object in a model's text, which may come after its thinking or inside a code fence.
pub fn json_within(text: &str) -> Option<Value> {
    let first_object =
        |text: &str| serde_json::Deserializer::from_str(&text[text.find('{')?..]).into_iter().next()?.ok();
    if text.trim_start().starts_with('{') {
        return first_object(text);
    }
    match text.split_once("</think>") {
        Some((_, after)) => first_object(after),
        None => first_object(text).filter(|_| !text.contains("<think>")),
    }
}
