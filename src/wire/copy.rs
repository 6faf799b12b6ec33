//! A request for a shadow, which must have no effect anywhere.

use pointsman_base::error::ApiError;

use super::{Json, Request, json::Object};

/// Fields with which a provider would run something, or add to what it keeps.
const WITH_EFFECTS: &[&str] =
    &["conversation", "prompt", "background", "container", "mcp_servers", "web_search_options", "plugins", "store"];
/// How the types of the tools begin that only a client can run. Any other may be the provider's own.
const RUN_BY_CLIENTS: &[&str] =
    &["function", "custom", "namespace", "local_shell", "apply_patch", "bash_", "text_editor_", "computer", "memory_"];

fn clients_tools(tools: &Json) -> Vec<Json> {
    let is_clients = |kind: Json| !kind.exists() || RUN_BY_CLIENTS.iter().any(|start| kind.text().starts_with(start));
    tools.items().filter(|tool| is_clients(tool.get("type"))).collect()
}

impl Request {
    /// The client's body with any history that it referred to. It shares no memory with this request.
    pub fn body(&self) -> Json {
        self.fields.to_json()
    }

    pub fn body_size(&self) -> usize {
        self.fields.iter().map(|(key, value)| key.len() + value.bytes().len()).sum()
    }

    /// It shares no memory with this request either.
    pub fn without_effects(&self) -> Result<Self, ApiError> {
        let mut fields: Object = self.fields.clone();
        fields.remove_all(WITH_EFFECTS);
        if self.api == super::ClientApi::Responses {
            fields.set("store", false);
            let offers_tools = |item: &Json| item.get("tools").has_items();
            if self.entries().any(offers_tools) {
                let without = |it: &Json| {
                    if offers_tools(it) { it.with("tools", clients_tools(&it.get("tools"))) } else { it.clone() }
                };
                fields.set("input", self.entries().map(without).collect::<Vec<_>>());
            }
        }
        let tools = clients_tools(&fields["tools"]);
        if tools.len() < fields["tools"].items().count() {
            fields.remove_all(&["tools", "tool_choice", "parallel_tool_calls"]);
            fields.set("tools", Some(tools).filter(|tools| !tools.is_empty()));
        }
        let headers = self.headers.iter().filter_map(|(name, it)| Some((name.clone(), it.as_bytes().try_into().ok()?)));
        let mut copy = Self::parse(self.api, fields.to_json().bytes())?;
        copy.headers = headers.collect();
        copy.owner = self.owner.clone();
        copy.edits.model = self.edits.model.clone();
        Ok(copy)
    }
}
