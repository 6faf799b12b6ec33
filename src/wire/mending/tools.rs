//! Fits the tools, and the choice among them, to what the model takes.

use super::schema;
use crate::{
    ClientApi, Json, ToolChoice,
    json::Object,
    protocol::for_client,
    tables::{refusals::Feature, schemas::Schemas},
    writing::Writing,
};

/// The provider's own tools, by how their types begin.
const HOSTED: [(Feature, &str); 2] = [(Feature::ImageTool, "image_generation"), (Feature::SearchTool, "web_search")];

pub fn mend(api: ClientApi, fields: &mut Object, writing: &mut Writing) {
    if writing.refuses(Feature::ForcedTool)
        && writing.owns(fields, "tool_choice")
        && for_client!(api, it => it::tool_choice(fields)).as_ref().is_some_and(ToolChoice::is_forced)
    {
        fields.remove("tool_choice");
        writing.dropped.add("tool_choice");
    }
    if !fields["tools"].has_items() || !writing.owns(fields, "tools") {
        return;
    }
    for (_, kind) in HOSTED.iter().filter(|(feature, _)| writing.refused.has(*feature)) {
        let is_hosted = |tool: &Json| tool.get("type").text().starts_with(kind);
        if fields["tools"].mentions(kind) && fields["tools"].items().any(|tool| is_hosted(&tool)) {
            fields.set("tools", Json::list(fields["tools"].items().filter(|tool| !is_hosted(tool))));
            writing.dropped.add(kind);
        }
    }
    if !fields["tools"].has_items() {
        return fields.remove_all(for_client!(api, it => it::TOOL_FIELDS));
    }
    if let Some(fitted) = writing.schemas().and_then(|rules| fitted_list(&fields["tools"], rules)) {
        fields.set("tools", fitted);
        writing.dropped.add("tools.schema");
    }
}

/// `None` if all of them can go as they are.
fn fitted_list(tools: &Json, rules: &Schemas) -> Option<Json> {
    let fitted: Vec<Option<Json>> = tools.items().map(|tool| fitted(&tool, rules)).collect();
    let has_changed = fitted.iter().any(Option::is_some);
    has_changed.then(|| Json::list(fitted.into_iter().zip(tools.items()).map(|(new, old)| new.unwrap_or(old))))
}

/// Takes a tool of any protocol, or a namespace of them.
fn fitted(tool: &Json, rules: &Schemas) -> Option<Json> {
    tool.entries().find_map(|(key, value)| {
        let new = match &*key {
            "function" => fitted(&value, rules),
            "tools" => fitted_list(&value, rules),
            "parameters" | "input_schema" => schema::for_tool(&value, rules),
            _ => None,
        };
        let tool = tool.with(&key, new?);
        // What is rewritten leaves something open, which a strict schema may not.
        Some(if tool.get("strict").is_true() { tool.with("strict", false) } else { tool })
    })
}
