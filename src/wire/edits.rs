//! What the gateway changes in a request. The changes are only noted here, because each attempt writes them in the
//! protocol of its own backend.

use serde_json::{Map, Value};

use pointsman_base::error::ApiError;

use super::{
    Json, Message, Request, Role, Tool, Turn, json::shape::reads_as, message::Source, neutral::Format,
    parsing::ambiguous,
};

impl Request {
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        self.edits.changes_messages = true;
        &mut self.messages
    }

    /// Replaces all but the top-level instructions.
    pub fn set_turns(&mut self, turns: Vec<Turn>) {
        self.messages_mut().retain(|message| matches!(message.source, Source::Field));
        self.messages.extend(turns.into_iter().map(Message::from));
    }

    pub fn set_model(&mut self, model: &str) {
        self.fields.set("model", model);
    }

    /// For the backends that name no model of their own. Rules still read the client's name.
    pub fn ask_backends_for(&mut self, model: String) {
        self.edits.model = Some(model);
    }

    pub fn set_streaming(&mut self, streams: bool) {
        if streams {
            self.fields.set("stream", true);
        } else {
            self.fields.remove_all(&["stream", "stream_options"]);
        }
    }

    /// It is merged into the first system message, because many chat templates refuse a second one.
    pub fn add_system_prompt(&mut self, prompt: &str) {
        self.edits.prompt = paragraphs(prompt, &self.edits.prompt);
    }

    /// For text that differs from one request to the next, such as passages.
    pub fn add_context(&mut self, text: &str) {
        self.edits.context = paragraphs(&self.edits.context, text);
    }

    /// The user message in front of which the context goes. With no history to keep cached, it ends the instructions.
    pub(super) fn context_position(&self) -> Option<usize> {
        let latest = self.latest_user_position().filter(|_| !self.edits.context.is_empty())?;
        self.messages[..latest].iter().any(|message| message.role == Role::Assistant).then_some(latest)
    }

    pub fn set_params(&mut self, params: &Map<String, Value>) {
        for (key, value) in params {
            // One limit under two names: an earlier one must not outlive this.
            if matches!(key.as_str(), "max_tokens" | "max_completion_tokens") {
                self.edits.params.remove_all(&["max_tokens", "max_completion_tokens"]);
            }
            self.edits.params.set(key, value);
        }
    }

    /// Sets those of `defaults` of which the request has no value yet.
    pub fn set_defaults(&mut self, defaults: &Map<String, Value>) {
        for (key, value) in defaults {
            if !self.has_setting(key) {
                self.edits.params.set(key, value);
            }
        }
    }

    /// `key` is a name of Chat Completions. The client's protocol may have another for the same thing.
    fn has_setting(&self, key: &str) -> bool {
        let is_set = |key: &str| self.fields[key].exists() || self.edits.params[key].exists();
        let is_set_otherwise = match key {
            "max_tokens" | "max_completion_tokens" => self.output_limit().or(self.edits.wishes.output_limit).is_some(),
            "reasoning_effort" | "reasoning" | "thinking" => self.effort().is_some() || is_set("thinking"),
            "response_format" => {
                self.fields["text"].get("format").exists() || self.is_formatted() || self.edits.wishes.format.is_some()
            }
            "stop" => is_set("stop_sequences"),
            "parallel_tool_calls" => self.fields["tool_choice"].get("disable_parallel_tool_use").exists(),
            "user" => self.user().exists(),
            _ => false,
        };
        is_set(key) || is_set_otherwise
    }

    /// Refuses a key of the client's that a backend could take for one that the route sets.
    pub(super) fn check_params(&self) -> Result<(), ApiError> {
        let is_shadowed = |name: &&str| self.fields.iter().any(|(key, _)| key != *name && reads_as(key, name));
        self.edits
            .params
            .iter()
            .map(|(name, _)| name)
            .find(is_shadowed)
            .map_or(Ok(()), |it| Err(ambiguous("model", it)))
    }

    /// In front of the client's own.
    pub fn add_tools(&mut self, tools: &[Tool]) {
        self.edits.tools.extend_from_slice(tools);
    }

    pub fn without_tools(mut self) -> Self {
        self.edits.params.remove_all(super::chat::TOOL_FIELDS);
        self.edits.tools = Vec::new();
        self.edits.withholds_tools = true;
        self
    }

    /// Leaves it to the model whether to call a tool.
    pub fn free_tool_choice(&mut self) {
        self.edits.params.remove("tool_choice");
        self.edits.frees_choice = true;
    }

    /// Removes what would cut the reply short.
    pub fn lift_limits(&mut self) {
        self.edits.params.remove_all(super::chat::LIMIT_FIELDS);
        self.edits.lifts_limits = true;
    }

    /// For a reply of which only the first choice is read.
    pub fn ask_for_one_choice(&mut self) {
        self.edits.params.remove("n");
        self.fields.remove("n");
    }

    pub fn limit_output(&mut self, tokens: u64) {
        self.edits.wishes.output_limit = Some(tokens);
    }

    /// Asks for a temperature of 0, where the model allows one.
    pub fn prefer_repeatable(&mut self) {
        self.edits.wishes.temperature = Json::of(&0);
    }

    /// Not every backend can enforce a schema, so the prompt must describe the reply too. `is_strict` is for schemas
    /// within the subset that OpenAI can enforce.
    pub fn ask_for_json(&mut self, name: &str, schema: &Value, is_strict: bool) {
        self.edits.params.remove("response_format");
        let schema = Json::of(schema);
        let strict = is_strict.then_some(true);
        self.edits.wishes.format = Some(Format::Schema { name: name.into(), schema, strict });
    }

    /// Equal for two requests of the gateway's own only if they ask the same.
    pub fn fingerprint(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.fields.to_json().bytes()).update(format!("{:?}", self.edits).as_bytes());
        for message in &self.messages {
            hasher.update(message.content.bytes());
        }
        hasher.finalize()
    }
}

fn paragraphs(first: &str, second: &str) -> String {
    [first, if first.is_empty() || second.is_empty() { "" } else { "\n\n" }, second].concat()
}
