//! Small requests in each client's protocol, with which `check --live` tries a backend.

use serde_json::json;

use pointsman_base::error::ApiError;

use super::{ClientApi, Completion, Concessions, Dialect, Json, Memory, Request, Turn, object_schema};

/// A red square of 32 by 32 pixels. Some providers refuse a smaller one.
const PICTURE: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAIAAAD8GO2jAAAAJ0lEQVR42u3NsQkAAAjAsP\
    7/tF7hIASyp6lTCQQCgUAgEAgEgi/BAjLD/C5w/SM9AAAAAElFTkSuQmCC";

#[derive(Clone, Copy, PartialEq)]
pub enum Sample {
    ToolLoop,
    StructuredOutput,
    Thinking,
    Picture,
}

impl Request {
    /// As a client of `api` would send it, with the model `auto`.
    pub fn sample(api: ClientApi, sample: Sample) -> Result<Self, ApiError> {
        let city = object_schema(json!({"city": {"type": "string"}}));
        let (content, mut body) = match sample {
            Sample::ToolLoop => {
                let function = json!({"name": "get_weather", "description": "Gives the weather.", "parameters": city});
                let tools = json!({"tools": [{"type": "function", "function": function}]});
                (json!("Use the tool to get the weather in Oslo."), tools)
            }
            Sample::StructuredOutput => {
                let format =
                    json!({"type": "json_schema", "json_schema": {"name": "place", "strict": true, "schema": city}});
                (json!("Which city is the capital of Norway?"), json!({"response_format": format}))
            }
            Sample::Thinking => (json!("Is 391 a prime? Answer in one word."), json!({"reasoning_effort": "low"})),
            Sample::Picture => {
                let question = json!({"type": "text", "text": "Which colour is this? Answer in one word."});
                (json!([question, {"type": "image_url", "image_url": {"url": PICTURE}}]), json!({}))
            }
        };
        body["model"] = "auto".into();
        body["messages"] = json!([{"role": "user", "content": content}]);
        // Room for a model that thinks first. Claude's smallest budget for that is 1,024 tokens.
        body["max_tokens"] = if sample == Sample::Thinking { 2048 } else { 1024 }.into();
        body["stream"] = (sample == Sample::ToolLoop).into();
        let chat = Self::parse(ClientApi::Chat, Json::of(&body).bytes())?;
        let own = chat.outgoing(&Dialect::plain(api.protocol()), Concessions::default(), &Memory::default(), true)?;
        Self::parse(api, &own.call.body.concat().into())
    }

    /// The next turn of a tool loop: the reply, and `result` for each of its calls.
    pub fn add_results(&mut self, reply: &Completion, result: &str) {
        let results = reply.calls().map(|call| Turn::result(&call.id, result));
        self.messages_mut().extend([reply.to_turn()].into_iter().chain(results).map(Into::into));
    }
}
